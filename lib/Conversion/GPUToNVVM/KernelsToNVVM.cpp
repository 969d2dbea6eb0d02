// --convert-luminal-kernels-to-nvvm: upstream's patterns, with libdevice as the last resort.
#include "Lines.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Graphs.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

namespace luminal {
#define GEN_PASS_DEF_CONVERTKERNELSTONVVM
#include "Luminal/Conversion/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace {

struct ByvalParameter {
  StringAttr kernel;
  unsigned index;
  DictionaryAttr attributes;
};

SmallVector<ByvalParameter> findByvalParameters(gpu::GPUModuleOp module) {
  SmallVector<ByvalParameter> found;
  for (auto kernel : module.getOps<gpu::GPUFuncOp>())
    for (unsigned index : llvm::seq(kernel.getNumArguments()))
      if (kernel.isKernel() && kernel.getArgAttr(index, LLVM::LLVMDialect::getByValAttrName()))
        found.push_back({kernel.getNameAttr(), index, kernel.getArgAttrDict(index)});
  return found;
}

/// Upstream's pattern drops `llvm.byval`, and its verifier allows `nvvm.grid_constant` on no
/// gpu.func. Without that attribute a tensor map would be copied to local memory.
void restoreAsGridConstants(gpu::GPUModuleOp module, ArrayRef<ByvalParameter> parameters) {
  SymbolTable symbols(module);
  for (auto [name, index, attributes] : parameters) {
    auto kernel = symbols.lookup<LLVM::LLVMFuncOp>(name);
    kernel.setArgAttrs(index, attributes);
    kernel.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                      UnitAttr::get(module.getContext()));
  }
}

struct ConvertKernelsToNVVM : luminal::impl::ConvertKernelsToNVVMBase<ConvertKernelsToNVVM> {
  void runOnOperation() override {
    if (luminal::isOurs(getOperation()) && failed(convert(getOperation())))
      signalPassFailure();
  }

  static LogicalResult convert(gpu::GPUModuleOp module) {
    MLIRContext *context = module.getContext();
    LLVMTypeConverter converter(context);
    configureGpuToNVVMTypeConverter(converter);

    RewritePatternSet patterns(context);
    populateAffineToStdConversionPatterns(patterns);
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns, /*approximateLog1p=*/false);
    populateVectorToLLVMConversionPatterns(converter, patterns);
    populateNVVMToLLVMConversionPatterns(patterns);
    // These include the calls to libdevice, so the patterns above get the first try.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);

    ConversionTarget target(*context);
    target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
    target.addLegalDialect<LLVM::LLVMDialect>();
    // Some nvvm ops have no intrinsic, and become inline PTX.
    target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto builder = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !builder || builder.hasIntrinsic();
    });
    // LLVM cannot select these for NVPTX, or not accurately.
    target.addIllegalOp<LLVM::ACosOp, LLVM::ASinOp, LLVM::ATan2Op, LLVM::ATanOp, LLVM::CosOp,
                        LLVM::CoshOp, LLVM::Exp2Op, LLVM::ExpOp, LLVM::FRemOp, LLVM::Log10Op,
                        LLVM::Log2Op, LLVM::LogOp, LLVM::PowIOp, LLVM::PowOp, LLVM::SinOp,
                        LLVM::SincosOp, LLVM::SinhOp, LLVM::TanOp, LLVM::TanhOp>();
    SmallVector<ByvalParameter> byval = findByvalParameters(module);
    if (failed(applyFullConversion(module, target, std::move(patterns))))
      return failure();
    restoreAsGridConstants(module, byval);

    SmallVector<UnrealizedConversionCastOp> casts, remaining;
    module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
    reconcileUnrealizedCasts(casts, &remaining);
    if (!remaining.empty())
      return remaining.front().emitError("a kernel holds a value of a type that LLVM lacks");
    luminal::keepLines(module);
    return success();
  }
};

} // namespace
