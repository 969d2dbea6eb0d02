#include "Numbers.h"

#include "Luminal/Dialect/Tile/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal::search {

std::optional<APFloat> numberIn(Value tensor) {
  tensor = tile::stripExpand(tensor);
  APFloat number(0.0);
  if (matchPattern(tensor, m_ConstantFloat(&number)))
    return number;
  auto reciprocal = tensor.getDefiningOp<RecipOp>();
  std::optional<APFloat> divisor = reciprocal ? numberIn(reciprocal.getInput()) : std::nullopt;
  return divisor && divisor->getExactInverse(&number) ? std::optional(number) : std::nullopt;
}

static std::optional<WithNumber> splitOffNumber(Operation *op) {
  std::optional<APFloat> left = numberIn(op->getOperand(0)), right = numberIn(op->getOperand(1));
  if (left && !right)
    return WithNumber{op->getOperand(1), left->convertToDouble()};
  if (right && !left)
    return WithNumber{op->getOperand(0), right->convertToDouble()};
  return std::nullopt;
}

std::optional<WithNumber> asScaled(Operation *op) {
  auto product = dyn_cast_if_present<MulOp>(op);
  return product && !product.getExact() ? splitOffNumber(op) : std::nullopt;
}

std::optional<WithNumber> asOffset(Operation *op) {
  return isa_and_present<AddOp>(op) ? splitOffNumber(op) : std::nullopt;
}

NumberBuilder::NumberBuilder(func::FuncOp function) : builder(function.getContext()) {
  SizeResolver resolver(builder);
  for (Operation &op : function.front()) {
    if (!isa<LuminalDialect>(op.getDialect()))
      continue;
    builder.setInsertionPoint(&op);
    auto type = cast<ShapedType>(op.getResult(0).getType());
    for (int64_t axis : llvm::seq(type.getRank()))
      if (type.isDynamicDim(axis))
        dynamicSizes[&op].push_back(getValueOrCreateConstantIndexOp(
            builder, op.getLoc(), resolver.getSize(op.getResult(0), axis)));
  }
}

Value NumberBuilder::spread(double number, Operation *place) {
  builder.setInsertionPoint(place);
  auto type = cast<RankedTensorType>(place->getResult(0).getType());
  Attribute element = builder.getFloatAttr(type.getElementType(), number);
  // With the place's location, an explanation would take the number for the user's value.
  Location nowhere = builder.getUnknownLoc();
  Value scalar = arith::ConstantOp::create(
      builder, nowhere, DenseElementsAttr::get(type.clone(ArrayRef<int64_t>()), element));
  return ExpandOp::create(builder, nowhere, type, scalar, ArrayRef<int64_t>(),
                          dynamicSizes.lookup(place));
}

Value NumberBuilder::scale(Value tensor, double factor, Operation *place) {
  Value factors = spread(factor, place);
  return MulOp::create(builder, place->getLoc(), factors.getType(), tensor, factors, false);
}

Value NumberBuilder::offset(Value tensor, double offset, Operation *place) {
  Value offsets = spread(offset, place);
  return AddOp::create(builder, place->getLoc(), offsets.getType(), tensor, offsets);
}

} // namespace luminal::search
