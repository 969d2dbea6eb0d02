#include "Luminal/Dialect/Luminal/Checks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal {

LogicalResult CheckOp::verify() {
  if (getValue() && failed(verifyCompatibleShape(getHolds().getType(), getValue().getType())))
    return emitOpError() << "shows " << getValue().getType() << "; expected the shape of its mask, "
                         << getHolds().getType();
  return success();
}

LogicalResult CheckOp::canonicalize(CheckOp check, PatternRewriter &rewriter) {
  if (!matchPattern(check.getHolds(), m_One()))
    return failure();
  rewriter.eraseOp(check);
  return success();
}

SmallVector<Value> dynamicSizes(ImplicitLocOpBuilder &builder, SizeResolver &sizes, Value tensor) {
  SmallVector<Value> dynamic;
  for (auto [axis, size] : llvm::enumerate(sizes.getSizes(tensor)))
    if (cast<ShapedType>(tensor.getType()).isDynamicDim(axis))
      dynamic.push_back(getValueOrCreateConstantIndexOp(builder, builder.getLoc(), size));
  return dynamic;
}

Value expandLike(ImplicitLocOpBuilder &builder, SizeResolver &sizes, Value scalar, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getRank() == 0)
    return scalar;
  return ExpandOp::create(builder, type.clone(getElementTypeOrSelf(scalar)), scalar,
                          ArrayRef<int64_t>(), dynamicSizes(builder, sizes, tensor));
}

Value integerLike(ImplicitLocOpBuilder &builder, SizeResolver &sizes, int64_t number,
                  Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  Attribute attribute = builder.getIntegerAttr(element, number);
  auto scalar = DenseElementsAttr::get(RankedTensorType::get({}, element), attribute);
  return expandLike(builder, sizes, arith::ConstantOp::create(builder, scalar), tensor);
}

void walkWithSizes(Block &block, ImplicitLocOpBuilder &builder, SizeResolver &sizes,
                   function_ref<void(Operation &)> visit) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPoint(&op);
    builder.setLoc(op.getLoc());
    if (isLuminalOp(&op) && op.getNumResults() == 1)
      sizes.getSizes(op.getResult(0));
    visit(op);
  }
}

SmallVector<CheckOutcome> reduceChecks(Block &block) {
  SmallVector<CheckOutcome> outcomes;
  if (block.getOps<CheckOp>().empty())
    return outcomes;
  ImplicitLocOpBuilder builder(block.front().getLoc(), block.front().getContext());
  SizeResolver sizes(builder);
  auto largest = [&](Value tensor) -> Value {
    auto axes = llvm::to_vector(llvm::seq(cast<ShapedType>(tensor.getType()).getRank()));
    return axes.empty() ? tensor : MaxReduceOp::create(builder, tensor, axes);
  };
  walkWithSizes(block, builder, sizes, [&](Operation &op) {
    auto check = dyn_cast<CheckOp>(op);
    if (!check)
      return;
    Value holds = check.getHolds(), value = check.getValue();
    if (value) {
      Value lowest =
          integerLike(builder, sizes,
                      llvm::minIntN(getElementTypeOrSelf(value).getIntOrFloatBitWidth()), value);
      value = largest(SelectOp::create(builder, holds, lowest, value));
      value = builder.createOrFold<CastOp>(RankedTensorType::get({}, builder.getI64Type()), value,
                                           false);
    }
    Value fails = LessThanOp::create(builder, holds, integerLike(builder, sizes, 1, holds));
    outcomes.push_back({largest(fails), value, check.getMessageAttr()});
    check.erase();
  });
  return outcomes;
}

} // namespace luminal
