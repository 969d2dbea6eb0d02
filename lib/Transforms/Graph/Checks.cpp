#include "Checks.h"

#include "IntegerFacts.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Dialect/Plan/Plan.h"

using namespace mlir;

namespace luminal {
namespace {

/// Looks at one position of each axis along which the check's operands only repeat.
void skipRepeats(ImplicitLocOpBuilder &builder, SizeResolver &sizes, CheckOp check,
                 const IntegerFacts &facts) {
  RankedTensorType type = check.getHolds().getType();
  unsigned repeating = ~0U;
  for (Value operand : check->getOperands())
    repeating &= facts.repeatingAxesOf(operand);
  SmallVector<int64_t> shape(type.getShape()), starts(shape.size(), 0), steps(shape.size(), 1);
  for (auto [axis, size] : llvm::enumerate(shape))
    if (size > 1 && (repeating >> axis & 1) != 0)
      size = 1;
  if (ArrayRef(shape) == type.getShape())
    return;
  SmallVector<Value> dynamic = dynamicSizes(builder, sizes, check.getHolds());
  for (OpOperand &operand : check->getOpOperands())
    operand.set(SliceOp::create(builder, type.clone(shape, getElementTypeOrSelf(operand.get())),
                                operand.get(), ValueRange(), starts, steps, dynamic));
}

void simplifyChecks(Block &body) {
  IntegerFacts facts(body);
  ImplicitLocOpBuilder builder(body.front().getLoc(), &body.front());
  SizeResolver sizes(builder);
  walkWithSizes(body, builder, sizes, [&](Operation &op) {
    auto check = dyn_cast<CheckOp>(op);
    if (!check)
      return;
    if (isEmpty(check.getHolds()) || facts.rangeOf(check.getHolds()) == APInt(1, 1))
      check.erase();
    else
      skipRepeats(builder, sizes, check, facts);
  });
}

/// A scatter into a donated argument skips its rows. Any other new value gives way to the old one.
void holdBackWrites(func::FuncOp function, ArrayRef<CheckOutcome> outcomes) {
  Operation *end = function.front().getTerminator();
  DenseSet<Operation *> inPlace;
  SmallVector<std::pair<BlockArgument, OpOperand *>> replaced;
  for (BlockArgument argument : function.getArguments()) {
    auto number =
        function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), donatedToAttrName);
    if (!number)
      continue;
    OpOperand &result = end->getOpOperand(number.getInt());
    SmallVector<Operation *> scatters;
    Value target = stripReshapes(result.get());
    while (auto scatter = target.getDefiningOp<ScatterOp>()) {
      scatters.push_back(scatter);
      target = stripReshapes(scatter.getInput());
    }
    if (target == argument)
      inPlace.insert_range(scatters);
    else
      replaced.emplace_back(argument, &result);
  }

  ImplicitLocOpBuilder builder(end->getLoc(), end);
  SizeResolver sizes(builder);
  Value failed;
  auto unlessFailed = [&](Value value, Value otherwise) {
    return SelectOp::create(builder, expandLike(builder, sizes, failed, value), otherwise, value);
  };
  walkWithSizes(function.front(), builder, sizes, [&](Operation &op) {
    if (auto scatter = dyn_cast<ScatterOp>(op); failed && inPlace.contains(&op)) {
      Value indices = scatter.getIndices();
      scatter.getIndicesMutable().assign(
          unlessFailed(indices, integerLike(builder, sizes, -1, indices)));
    } else if (!outcomes.empty() && outcomes.front().failed.getDefiningOp() == &op) {
      builder.setInsertionPointAfter(&op);
      Value own = outcomes.consume_front().failed;
      failed = failed ? AddOp::create(builder, failed, own) : own;
    }
  });
  for (auto [argument, result] : replaced) {
    Value written = result->get();
    Value old = ReshapeOp::create(builder, written.getType(), argument,
                                  dynamicSizes(builder, sizes, written));
    result->set(unlessFailed(written, old));
  }
}

} // namespace

void lowerChecks(func::FuncOp function) {
  Block &body = function.front();
  if (body.getOps<CheckOp>().empty())
    return;
  simplifyChecks(body);
  SmallVector<CheckOutcome> outcomes = reduceChecks(body);
  if (!outcomes.empty())
    holdBackWrites(function, outcomes);
  OpBuilder builder(body.getTerminator());
  for (auto [failed, value, message] : outcomes)
    plan::CheckOp::create(builder, failed.getLoc(), failed, message, value);
}

} // namespace luminal
