// The run-time sizes of each op's result.
#include "Luminal/Dialect/Luminal/Luminal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace luminal;

using SizeOfOperand = function_ref<OpFoldResult(Value tensor, int64_t axis)>;

template <typename Op>
static OpFoldResult compute(OpBuilder &builder, Location loc, OpFoldResult a, OpFoldResult b) {
  Value lhs = getValueOrCreateConstantIndexOp(builder, loc, a);
  Value rhs = getValueOrCreateConstantIndexOp(builder, loc, b);
  return builder.createOrFold<Op>(loc, lhs, rhs);
}

/// The size of one axis of an op's result. Where operands must agree on it, the first one speaks.
static OpFoldResult sizeOfResult(OpBuilder &builder, Operation *op, int64_t axis,
                                 SizeOfOperand sizeOf) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!type.isDynamicDim(axis))
    return builder.getIndexAttr(type.getDimSize(axis));

  Location loc = op->getLoc();
  auto add = [&](OpFoldResult a, OpFoldResult b) {
    return compute<arith::AddIOp>(builder, loc, a, b);
  };
  return TypeSwitch<Operation *, OpFoldResult>(op)
      .Case<IotaOp, RandomOp, ExpandOp, ReshapeOp, SliceOp>(
          [&](auto sized) { return sized.getMixedSizes()[axis]; })
      .Case<SumReduceOp, MaxReduceOp>([&](auto reduction) {
        int64_t inputAxis = axis;
        for (int64_t reduced : reduction.getAxes())
          inputAxis += reduced <= inputAxis ? 1 : 0;
        return sizeOf(reduction.getInput(), inputAxis);
      })
      .Case([&](PermuteOp permute) { return sizeOf(permute.getInput(), permute.getAxes()[axis]); })
      .Case([&](PadOp pad) {
        OpFoldResult border = add(pad.getMixedLow()[axis], pad.getMixedHigh()[axis]);
        return add(sizeOf(pad.getInput(), axis), border);
      })
      .Case([&](WindowOp window) {
        OpFoldResult size = sizeOf(window.getInput(), axis);
        if (axis != window.getAxis())
          return size;
        OpFoldResult room = add(size, builder.getIndexAttr(-window.getWindowSize()));
        OpFoldResult step = builder.getIndexAttr(window.getStep());
        return add(compute<arith::DivSIOp>(builder, loc, room, step), builder.getIndexAttr(1));
      })
      .Case([&](ConcatOp concat) {
        OpFoldResult size = sizeOf(concat.getInputs().front(), axis);
        if (axis == concat.getAxis())
          for (Value input : concat.getInputs().drop_front())
            size = add(size, sizeOf(input, axis));
        return size;
      })
      .Case([&](GatherOp gather) {
        int64_t indexRank = gather.getIndices().getType().getRank();
        if (axis < gather.getAxis())
          return sizeOf(gather.getInput(), axis);
        if (axis < gather.getAxis() + indexRank)
          return sizeOf(gather.getIndices(), axis - gather.getAxis());
        return sizeOf(gather.getInput(), axis - indexRank + 1);
      })
      .Default([&](Operation *) { return sizeOf(op->getOperand(0), axis); });
}

SmallVector<OpFoldResult> luminal::detail::reifySizes(OpBuilder &builder, Operation *op) {
  auto sizeOf = [&](Value tensor, int64_t axis) {
    return tensor::getMixedSize(builder, op->getLoc(), tensor, axis);
  };
  int64_t rank = cast<RankedTensorType>(op->getResult(0).getType()).getRank();
  return llvm::map_to_vector(llvm::seq(rank),
                             [&](int64_t axis) { return sizeOfResult(builder, op, axis, sizeOf); });
}

OpFoldResult SizeResolver::getSize(Value tensor, int64_t axis) {
  if (OpFoldResult size = known.lookup({tensor, axis}))
    return size;
  Operation *op = tensor.getDefiningOp();
  OpFoldResult size =
      isLuminalOp(op)
          ? sizeOfResult(builder, op, axis, [&](Value v, int64_t a) { return getSize(v, a); })
          : tensor::getMixedSize(builder, tensor.getLoc(), tensor, axis);
  return known[{tensor, axis}] = size;
}

SmallVector<OpFoldResult> SizeResolver::getSizes(Value tensor) {
  int64_t rank = cast<RankedTensorType>(tensor.getType()).getRank();
  return llvm::map_to_vector(llvm::seq(rank), [&](int64_t axis) { return getSize(tensor, axis); });
}

SmallVector<OpFoldResult> luminal::getSizes(OpBuilder &builder, Value tensor) {
  return SizeResolver(builder).getSizes(tensor);
}
