// The address spaces of a gpu.module's kernels, and their one array of shared memory.
#ifndef LUMINAL_DIALECT_PLAN_MEMORY_H
#define LUMINAL_DIALECT_PLAN_MEMORY_H

#include "Luminal/Kernel/Layout.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace luminal::plan {

constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// On the module of kernels that the search begins for hand-written ones, until the others join.
inline constexpr llvm::StringLiteral kBlockOpsAttrName = "luminal.block_ops";

/// Declares the array in `kernels` if it is the first to ask.
inline mlir::Value addressOfSharedMemory(mlir::ImplicitLocOpBuilder &builder,
                                         mlir::gpu::GPUModuleOp kernels) {
  using namespace mlir::LLVM;
  constexpr llvm::StringLiteral kName = "shared_memory";
  auto shared = kernels.lookupSymbol<GlobalOp>(kName);
  if (!shared) {
    auto atStart = mlir::ImplicitLocOpBuilder::atBlockBegin(builder.getLoc(), kernels.getBody());
    shared = GlobalOp::create(atStart, LLVMArrayType::get(builder.getI8Type(), 0),
                              /*isConstant=*/false, Linkage::External, kName, mlir::Attribute(),
                              kSwizzleRepeatBytes, kSharedSpace);
  }
  return AddressOfOp::create(builder, shared);
}

} // namespace luminal::plan

#endif // LUMINAL_DIALECT_PLAN_MEMORY_H
