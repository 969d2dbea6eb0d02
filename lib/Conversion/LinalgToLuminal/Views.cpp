// The tensor dialect.
#include "Body.h"
#include "Conversions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace luminal::frontend {
namespace {

Shape shapeOf(RankedTensorType type, ValueRange dynamicSizes, Importer &importer) {
  return importer.sizesOf(getMixedValues(type.getShape(), dynamicSizes, type.getContext()));
}

/// The box that a slice reads or writes.
struct Box {
  Box(OffsetSizeAndStrideOpInterface op, Importer &importer)
      : starts(importer.sizesOf(op.getMixedOffsets())),
        counts(importer.sizesOf(op.getMixedSizes())) {
    for (const Size &step : importer.sizesOf(op.getMixedStrides())) {
      if (!step.isStatic())
        throw Error("a stride is not constant");
      steps.push_back(step.constantTerm());
    }
  }

  Tensor along(const Tensor &x, int axis) const {
    return narrow(x, axis, starts[axis], counts[axis], steps[axis]);
  }

  /// `x` with the box replaced. It is cut to the box along the axes before `axis` already.
  Tensor replace(const Tensor &x, const Tensor &values, int axis = 0) const {
    if (axis == x.rank())
      return values;
    return putSlice(x, replace(along(x, axis), values, axis + 1), axis, starts[axis], steps[axis]);
  }

  Shape starts, counts;
  Numbers steps;
};

Tensor convert(tensor::ExtractSliceOp op, Importer &importer) {
  Box box(op, importer);
  Tensor x = importer.tensorOf(op.getSource());
  Axes dropped;
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = box.along(x, axis);
    if (op.getDroppedDims()[axis])
      dropped.push_back(axis);
  }
  return squeeze(x, dropped);
}

Tensor convert(tensor::InsertSliceOp op, Importer &importer) {
  Box box(op, importer);
  Tensor x = importer.tensorOf(op.getDest());
  Tensor values = reshape(importer.tensorOf(op.getSource()), box.counts);
  if (!uniformValue(x) || !llvm::all_of(box.steps, [](int64_t step) { return step == 1; }))
    return box.replace(x, values);
  Shape high;
  for (auto [size, start, count] : llvm::zip_equal(x.shape(), box.starts, box.counts))
    high.push_back(size - start - count);
  return resize(pad(values, box.starts, high, asScalarIfUniform(x)), x.shape());
}

Tensor convert(tensor::InsertOp op, Importer &importer) {
  Tensor x = importer.tensorOf(op.getDest()), value = importer.tensorOf(op.getScalar());
  std::vector<Tensor> indices = importer.tensorsOf(op.getIndices());
  return indices.empty() ? value : put(x, indices, value, 0);
}

/// What a region yields at each position of `shape`, or with rank 0 if that is one value.
Tensor generated(Region &region, const Shape &shape, Importer &importer) {
  Body body(importer, region.front(), shape);
  for (BlockArgument argument : region.getArguments())
    body.bind(argument, body.position(argument.getArgNumber()));
  Tensor x = body.checked(body.valueOf(body.run().front()));
  OptionalTensor repeated = operandOf(Op::Expand, x);
  return repeated && repeated->rank() == 0 ? *repeated : x;
}

Tensor convert(tensor::GenerateOp op, Importer &importer) {
  Shape shape = shapeOf(op.getType(), op.getDynamicExtents(), importer);
  return broadcastTo(generated(op.getBody(), shape, importer), shape);
}

Tensor convert(tensor::PadOp op, Importer &importer) {
  Tensor x = importer.tensorOf(op.getSource());
  Shape low = importer.sizesOf(op.getMixedLowPad()), high = importer.sizesOf(op.getMixedHighPad());
  Tensor padded = pad(x, low, high, 0);
  Tensor border = generated(op.getRegion(), padded.shape(), importer);
  if (border.rank() == 0)
    return pad(x, low, high, border);
  return where(pad(full(x.shape(), true, ElementType::I1), low, high, false), padded, border);
}

Tensor convert(tensor::ConcatOp op, Importer &importer) {
  return concat(importer.tensorsOf(op.getInputs()), op.getDim());
}

Tensor convert(tensor::CollapseShapeOp op, Importer &importer) {
  Tensor x = importer.tensorOf(op.getSrc());
  Shape shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(productOf(part(x.shape(), group.front(), group.back() + 1)));
  return reshape(x, shape);
}

Tensor convert(tensor::ExpandShapeOp op, Importer &importer) {
  return reshape(importer.tensorOf(op.getSrc()), importer.sizesOf(op.getMixedOutputShape()));
}

Tensor convert(tensor::ReshapeOp op, Importer &importer) {
  dtypeOf(op.getType());
  auto listed = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  DenseIntElementsAttr constant;
  matchPattern(op.getShape(), m_Constant(&constant));
  Shape shape;
  for (auto [axis, size] : llvm::enumerate(llvm::cast<RankedTensorType>(op.getType()).getShape()))
    if (ShapedType::isStatic(size))
      shape.emplace_back(size);
    else if (listed)
      shape.push_back(importer.sizeOf(listed.getElements()[axis]));
    else if (constant)
      shape.emplace_back(constant.getValues<APInt>()[axis].getSExtValue());
    else
      throw Error("its shape depends on the values of a tensor");
  return reshape(importer.tensorOf(op.getSource()), shape);
}

Tensor convert(tensor::CastOp op, Importer &importer) { return importer.tensorOf(op.getSource()); }

Tensor convert(tensor::BitcastOp op, Importer &importer) {
  return bitcast(importer.tensorOf(op.getSource()), dtypeOf(op.getType()));
}

Tensor convert(tensor::SplatOp op, Importer &importer) {
  return broadcastTo(importer.tensorOf(op.getInput()),
                     shapeOf(op.getType(), op.getDynamicSizes(), importer));
}

Tensor convert(tensor::FromElementsOp op, Importer &importer) {
  std::vector<Tensor> parts = mapToVector(
      op.getElements(), [&](Value element) { return unsqueeze(importer.tensorOf(element), 0); });
  return reshape(concat(parts, 0), shapeOf(op.getType(), {}, importer));
}

/// Its elements may be anything, and zeros need no memory.
Tensor convert(tensor::EmptyOp op, Importer &importer) {
  return full(shapeOf(op.getType(), op.getDynamicSizes(), importer), 0, dtypeOf(op.getType()));
}

} // namespace

Results convertTensorOp(Operation *op, Importer &importer) {
  if (!isa_and_present<tensor::TensorDialect>(op->getDialect()) ||
      llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return {};
  // An op that stays should not have to fill what was only a place for its result.
  if (auto empty = dyn_cast<tensor::EmptyOp>(op);
      empty && llvm::none_of(op->getUsers(), llvm::IsaPred<func::ReturnOp, func::CallOp>)) {
    importer.describe(empty, convert(empty, importer));
    return {};
  }
  // This is how the language itself makes a tensor of a scalar that no op here has described.
  if (auto listed = dyn_cast<tensor::FromElementsOp>(op); listed && listed.getType().getRank() == 0)
    if (Op source = importer.tensorOf(listed.getElements()[0]).node().op;
        source == Op::Input || source == Op::SizeValue)
      return {};
  return TypeSwitch<Operation *, Results>(op)
      .Case<tensor::BitcastOp, tensor::CastOp, tensor::CollapseShapeOp, tensor::ConcatOp,
            tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp, tensor::FromElementsOp,
            tensor::GenerateOp, tensor::InsertOp, tensor::InsertSliceOp, tensor::PadOp,
            tensor::ReshapeOp, tensor::SplatOp>(
          [&](auto typed) -> Results { return {convert(typed, importer)}; })
      .Default([](Operation *) -> Results { throw Error("it has no conversion"); });
}

} // namespace luminal::frontend
