// --luminal-share-kernels: equal kernels become calls of one function.
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Transforms/Passes.h"
#include "llvm/ADT/MapVector.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALSHAREKERNELS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;
using tile::KernelOp;

namespace {

/// A function that runs a copy of `kernel` on its arguments.
func::FuncOp outline(KernelOp kernel) {
  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel.getContext());
  auto function = func::FuncOp::create(
      builder, "shared_kernel",
      builder.getFunctionType(kernel.getOperandTypes(), kernel.getResultTypes()));
  function.setPrivate();
  builder.setInsertionPointToStart(function.addEntryBlock());
  Operation *copy = builder.clone(*kernel);
  copy->setOperands(function.getArguments());
  func::ReturnOp::create(builder, copy->getResults());
  return function;
}

struct LuminalShareKernels : luminal::impl::LuminalShareKernelsBase<LuminalShareKernels> {
  void runOnOperation() override {
    llvm::MapVector<std::string, SmallVector<KernelOp>, llvm::StringMap<unsigned>> equals;
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (KernelOp kernel : function.getOps<KernelOp>())
        equals[keyOf(kernel)].push_back(kernel);

    SymbolTable symbols(getOperation());
    for (ArrayRef<KernelOp> kernels : llvm::make_second_range(equals)) {
      if (kernels.size() == 1)
        continue;
      func::FuncOp function = outline(kernels[0]);
      symbols.insert(function);
      for (KernelOp kernel : kernels) {
        OpBuilder builder(kernel);
        kernel->replaceAllUsesWith(
            func::CallOp::create(builder, kernel.getLoc(), function, kernel.getOperands()));
        kernel.erase();
      }
    }
  }
};

} // namespace
