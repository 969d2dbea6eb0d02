// From a prepared function, through linalg and upstream's passes, to the LLVM dialect.
#include "Executable.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Checks.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace luminal::cpu {

/// No primitive traps, so a run may go on to its end before the host looks at these.
static SmallVector<ValueCheck> returnCheckOutcomes(func::FuncOp function) {
  auto end = cast<func::ReturnOp>(function.front().getTerminator());
  auto append = [&](Value result) {
    end.getOperandsMutable().append(result);
    return size_t{end.getNumOperands()} - 1;
  };
  SmallVector<ValueCheck> checks;
  for (auto [failed, value, message] : reduceChecks(function.front()))
    checks.push_back({failed.getLoc(), message, append(failed),
                      value ? std::optional(append(value)) : std::nullopt});
  function.setType(
      FunctionType::get(function.getContext(), function.getArgumentTypes(), end.getOperandTypes()));
  return checks;
}

/// Gives every result a buffer of its own, even one that is an argument, a constant or another
/// result.
static void copyResults(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  OpBuilder builder(terminator);
  DenseSet<Value> returned;
  for (OpOperand &result : terminator->getOpOperands()) {
    Operation *op = result.get().getDefiningOp();
    if (!isLuminalOp(op) || !returned.insert(result.get()).second)
      result.set(ContiguousOp::create(builder, terminator->getLoc(), result.get()));
  }
}

/// Makes arguments of the tensor constants, so that weights do not pass through LLVM.
static SmallVector<ElementsAttr> extractConstants(func::FuncOp function) {
  SmallVector<ElementsAttr> constants;
  Block &body = function.front();
  for (auto constant : llvm::make_early_inc_range(body.getOps<arith::ConstantOp>())) {
    auto elements = dyn_cast<ElementsAttr>(constant.getValue());
    if (!elements || isa<SplatElementsAttr>(elements))
      continue;
    constants.push_back(elements);
    constant.replaceAllUsesWith(body.addArgument(constant.getType(), constant.getLoc()));
    constant.erase();
  }
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setType(
      FunctionType::get(function.getContext(), body.getArgumentTypes(), function.getResultTypes()));
  return constants;
}

static func::FuncOp declare(ModuleOp module, StringRef name, TypeRange inputs, TypeRange results) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, module.getLoc(), name,
                                       builder.getFunctionType(inputs, results));
  function.setPrivate();
  return function;
}

/// Upstream would lower a `cf.assert` to `abort`. The host's function ends only the run.
static SmallVector<SizeCheck> extractChecks(ModuleOp module, func::FuncOp function) {
  Type i32 = IntegerType::get(module.getContext(), 32);
  func::FuncOp callee = declare(module, checkName, {i32, i32}, {});
  SmallVector<SizeCheck> checks;
  function.walk([&](cf::AssertOp check) {
    ImplicitLocOpBuilder builder(check.getLoc(), check);
    Value holds = arith::ExtUIOp::create(builder, i32, check.getArg());
    Value number = arith::ConstantIntOp::create(builder, i32, std::ssize(checks));
    func::CallOp::create(builder, callee, ValueRange{holds, number});
    checks.push_back({check.getLoc(), check.getMsg()});
    check.erase();
  });
  return checks;
}

/// LLVM's own narrowing to 16 bits rounds twice or flushes to zero on some processors, and on
/// others calls a function that not every system has.
static void callHostToRound(ModuleOp module) {
  Builder types(module.getContext());
  Type f64 = types.getF64Type(), i16 = types.getI16Type();
  func::FuncOp toF16 = declare(module, roundToF16Name, f64, i16);
  func::FuncOp toBF16 = declare(module, roundToBF16Name, f64, i16);
  module.walk([&](arith::TruncFOp narrow) {
    if (narrow.getType().getIntOrFloatBitWidth() != 16)
      return;
    ImplicitLocOpBuilder builder(narrow.getLoc(), narrow);
    Value wide = narrow.getIn();
    if (wide.getType() != f64)
      wide = arith::ExtFOp::create(builder, f64, wide);
    auto bits = func::CallOp::create(builder, narrow.getType().isF16() ? toF16 : toBF16, wide);
    narrow->replaceAllUsesWith(
        arith::BitcastOp::create(builder, narrow.getType(), bits.getResult(0)));
    narrow.erase();
  });
}

FailureOr<Lowered> lowerToRoutines(ModuleOp module, func::FuncOp function,
                                   Interrupt isInterrupted) {
  function.setName("entry");
  SmallVector<ValueCheck> valueChecks = returnCheckOutcomes(function);
  copyResults(function);
  Lowered lowered{.constants = extractConstants(function),
                  .checks = extractChecks(module, function),
                  .valueChecks = std::move(valueChecks)};

  PassManager toLinalg(module.getContext());
  toLinalg.addPass(createConvertLuminalToLinalg());
  if (failed(toLinalg.run(module)) || isInterrupted())
    return failure();
  // Before canonicalisation, which would merge an integer's conversion with its narrowing.
  callHostToRound(module);
  declare(module, pollName, {}, {});
  std::optional<Schedule> schedule = splitIntoStages(function, lowered.routines, isInterrupted);
  if (!schedule)
    return failure();
  lowered.schedule = std::move(*schedule);
  function.erase();
  return lowered;
}

LogicalResult lowerToLLVM(ModuleOp module, bool &hasLongLoops) {
  // The module is verified once, at the end.
  PassManager toLoops(module.getContext());
  toLoops.enableVerifier(false);
  toLoops.addPass(bufferization::createEmptyTensorToAllocTensorPass());
  bufferization::OneShotBufferizePassOptions bufferize;
  bufferize.bufferizeFunctionBoundaries = true;
  // A result must start where its allocation does, for the caller to free it.
  bufferize.bufferAlignment = 0;
  bufferize.functionBoundaryTypeConversion = bufferization::LayoutMapOption::IdentityLayoutMap;
  toLoops.addPass(bufferization::createOneShotBufferizePass(bufferize));
  toLoops.addPass(createConvertLinalgToLoopsPass());
  toLoops.addPass(createCanonicalizerPass());
  toLoops.addPass(createCSEPass());
  if (failed(toLoops.run(module)))
    return failure();
  hasLongLoops = insertPolls(module);

  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(createFinalizeMemRefToLLVMConversionPass({.useGenericFunctions = true}));
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertFuncToLLVMPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  passes.addPass(createUBToLLVMConversionPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
  return failure(failed(passes.run(module)) || failed(verify(module)));
}

} // namespace luminal::cpu
