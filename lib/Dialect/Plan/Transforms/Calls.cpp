// Foreign code calls an outlined graph with tensors, and its plan takes buffers on the device.
#include "Placement.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace luminal::plan::detail {

static SmallVector<Value> dynamicSizesOf(ImplicitLocOpBuilder &builder, Value buffer) {
  return decomposeMixedValues(memref::getMixedSizes(builder, builder.getLoc(), buffer)).second;
}

void callOnBuffers(func::CallOp call, func::FuncOp plan, bool tensorsAreOnHost) {
  ImplicitLocOpBuilder builder(call.getLoc(), call);
  SmallVector<Value> operands, toFree;
  auto copy = [&](Value target, Value source) {
    gpu::MemcpyOp::create(builder, TypeRange(), ValueRange(), target, source);
    return target;
  };
  for (auto [operand, type] : llvm::zip(call.getOperands(), plan.getArgumentTypes())) {
    Value given = operand;
    if (isa<MemRefType>(type))
      given = bufferization::ToBufferOp::create(builder, type, operand, /*read_only=*/true);
    if (isa<MemRefType>(type) && tensorsAreOnHost) {
      auto onDevice = gpu::AllocOp::create(builder, type, Type(), ValueRange(),
                                           dynamicSizesOf(builder, given), ValueRange());
      given = toFree.emplace_back(copy(onDevice.getMemref(), given));
    }
    operands.push_back(given);
  }
  SmallVector<Value> results = func::CallOp::create(builder, plan, operands).getResults();
  for (Value &result :
       tensorsAreOnHost ? MutableArrayRef<Value>(results) : MutableArrayRef<Value>()) {
    toFree.push_back(result);
    result = copy(memref::AllocOp::create(builder, cast<MemRefType>(result.getType()),
                                          dynamicSizesOf(builder, result)),
                  result);
  }
  for (Value buffer : toFree)
    gpu::DeallocOp::create(builder, TypeRange(), ValueRange(), buffer);
  for (auto [tensor, buffer] : llvm::zip(call.getResults(), results))
    tensor.replaceAllUsesWith(bufferization::ToTensorOp::create(
        builder, tensor.getType(), buffer, /*restrict=*/true, /*writable=*/true));
  call.erase();
}

} // namespace luminal::plan::detail
