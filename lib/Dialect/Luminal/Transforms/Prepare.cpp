// --luminal-prepare: from a program as it was written to flat, checked, canonical graphs.
#include "Prepare.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Dialect/Luminal/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALPREPARE
#include "Luminal/Dialect/Luminal/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace {

struct LuminalPrepare : luminal::impl::LuminalPrepareBase<LuminalPrepare> {
  void runOnOperation() override {
    if (failed(prepare(getOperation())))
      signalPassFailure();
  }

  static LogicalResult flattenProgram(ModuleOp module) {
    auto entries = llvm::filter_to_vector(
        module.getOps<func::FuncOp>(), [](func::FuncOp function) { return function.isPublic(); });
    if (failed(luminal::checkLanguage(module)) ||
        failed(luminal::detail::inlineCalls(module, entries)))
      return failure();
    for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (!function.isPublic())
        function.erase();
    return success();
  }

  /// Those of a mixed module are flat already.
  static LogicalResult checkGraph(func::FuncOp function) {
    if (!function.getBody().hasOneBlock() || !function.getOps<func::CallOp>().empty())
      return emitError(function.getLoc())
             << "a function with " << luminal::graphAttrName << " needs one block, without calls";
    return luminal::detail::checkFunction(function);
  }

  LogicalResult prepare(ModuleOp module) {
    bool isMixed = module->hasAttr(luminal::mixedAttrName);
    if (!isMixed && failed(flattenProgram(module)))
      return failure();
    // Once equal sizes are one value, more views fold and more checks are seen to hold.
    OpPassManager cleanUp(func::FuncOp::getOperationName());
    GreedyRewriteConfig ofOneBlock = GreedyRewriteConfig().setUseTopDownTraversal();
    ofOneBlock.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
    for (int round = 0; round < 2; ++round) {
      cleanUp.addPass(createCanonicalizerPass(ofOneBlock));
      cleanUp.addPass(createCSEPass());
    }
    for (func::FuncOp function : luminal::graphsOf(module)) {
      if ((isMixed && failed(checkGraph(function))) ||
          failed(luminal::detail::insertSizeChecks(function)) ||
          failed(runPipeline(cleanUp, function)))
        return failure();
      eraseRepeatedChecks(function);
    }
    return success();
  }

  /// Of the checks of one condition, only the first can fail.
  static void eraseRepeatedChecks(func::FuncOp function) {
    DenseSet<Value> checked;
    for (Operation &op : llvm::make_early_inc_range(function.getOps()))
      if (isa<cf::AssertOp, luminal::CheckOp>(op) && !checked.insert(op.getOperand(0)).second)
        op.erase();
  }
};

} // namespace
