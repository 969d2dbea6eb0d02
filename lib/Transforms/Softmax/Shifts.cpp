// With m = max(x), and M the larger of m and something else,
//
//   (x - m) - max(x - m)  =  x - m
//   widen(x) - widen(m)   =  widen(x) - max(widen(x))
//   2^(x - M)             =  2^(x - m) * 2^(m - M)
#include "Simplify.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace luminal {
namespace {

/// Scores less a value for each row, which comes from their maximum.
struct Shift {
  AddOp difference;
  MaxReduceOp maximum;
  /// It repeats that value along the rows.
  ExpandOp spread;
  /// M, or null where the maximum itself is subtracted.
  Value larger;
};

Value underCasts(Value value) {
  for (Operation *op = value.getDefiningOp();
       op && (isWidening(op) || op->hasAttr(mayStayWideAttrName)); op = value.getDefiningOp())
    value = op->getOperand(0);
  return value;
}

bool isNegation(Operation *op) {
  std::optional<WithNumber> scaled = asScaled(op);
  return scaled && scaled->number == -1;
}

/// Whether it picks the larger of its two values. The mask's other part is a test for NaN.
bool picksLarger(SelectOp choice) {
  auto either = choice.getMask().getDefiningOp<AddOp>();
  auto less = (either ? either.getLhs() : choice.getMask()).getDefiningOp<LessThanOp>();
  return less && less.getLhs() == choice.getOnFalse() && less.getRhs() == choice.getOnTrue();
}

/// The maximum of `scores`, if `value` is that, or the larger of it and others.
MaxReduceOp findMaximum(Value value, Value scores) {
  SetVector<Value> sources(llvm::from_range, ArrayRef(value));
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (auto maximum = dyn_cast_if_present<MaxReduceOp>(op);
        maximum && underCasts(maximum.getInput()) == underCasts(scores))
      return maximum;
    if (auto choice = dyn_cast_if_present<SelectOp>(op); choice && picksLarger(choice))
      sources.insert_range(std::array<Value, 2>{choice.getOnTrue(), choice.getOnFalse()});
    else if (op && (isWidening(op) || keepsSpanningAxes(op)))
      sources.insert(op->getOperand(0));
  }
  return {};
}

std::optional<Shift> findShift(AddOp difference, Value scores, Value offset) {
  Shift shift{difference};
  int negations = 0;
  for (Operation *op = offset.getDefiningOp(); op; op = offset.getDefiningOp()) {
    if (isa<ExpandOp>(op) && !shift.spread)
      shift.spread = cast<ExpandOp>(op);
    else if (isNegation(op))
      ++negations;
    else if (!isWidening(op) && !(shift.spread && keepsSpanningAxes(op)))
      break;
    offset = isNegation(op) ? asScaled(op)->tensor : op->getOperand(0);
  }
  shift.maximum = negations == 1 && shift.spread ? findMaximum(offset, scores) : MaxReduceOp();
  if (!shift.maximum || llvm::any_of(spanningAxes(scores), [&](int64_t axis) {
        return llvm::is_contained(shift.spread.getAxes(), axis) ==
               llvm::is_contained(shift.maximum.getAxes(), axis);
      }))
    return std::nullopt;
  shift.larger = offset == shift.maximum ? Value() : offset;
  return shift;
}

std::optional<Shift> findShift(Value value) {
  auto sum = value.getDefiningOp<AddOp>();
  if (!sum || !getElementTypeOrSelf(value).isFloat())
    return std::nullopt;
  std::optional<Shift> shift = findShift(sum, sum.getLhs(), sum.getRhs());
  return shift ? shift : findShift(sum, sum.getRhs(), sum.getLhs());
}

bool isOnlySubtracted(Shift shift) {
  for (SmallVector<Operation *> pending(shift.maximum->getUsers()); !pending.empty();)
    if (Operation *op = pending.pop_back_val(); rearranges(op) || isWidening(op) || isNegation(op))
      llvm::append_range(pending, op->getUsers());
    else if (op != shift.difference && !isa<tensor::DimOp>(op))
      return false;
  return true;
}

/// Writes arithmetic on a shift's scores, and on values for their rows.
class Rewriter {
public:
  explicit Rewriter(const Shift &shift)
      : shift(shift), builder(this->shift.difference.getLoc(), shift.difference) {}

  /// The difference becomes that of `scores` and their maximum.
  void subtractMaximumOf(Value scores) {
    scores = castTo(builder, scores, getElementTypeOrSelf(shift.difference));
    Value maximum = MaxReduceOp::create(builder, scores, shift.maximum.getAxes());
    shift.difference.replaceAllUsesWith(less(scores, maximum));
  }

  void factorOutLarger() {
    Operation *user = shift.difference->hasOneUse() ? *shift.difference->user_begin() : nullptr;
    std::optional<WithNumber> rate = asScaled(user);
    auto power =
        dyn_cast_if_present<Exp2Op>(!rate                                   ? user
                                    : user->hasOneUse() && rate->number > 0 ? *user->user_begin()
                                                                            : nullptr);
    if (!power || isHalf(elementOf(power.getType())))
      return;
    builder.setInsertionPoint(power);
    Type type = power.getType().getElementType();
    auto raise = [&](Value exponent) -> Value {
      if (rate)
        exponent = times(exponent, numberLike(rate->number, exponent));
      return Exp2Op::create(builder, exponent.getType(), exponent);
    };
    Value own = raise(castTo(builder, less(shift.maximum.getInput(), shift.maximum), type));
    Value gap = plus(asRow(castTo(builder, shift.maximum, type)),
                     negated(asRow(castTo(builder, shift.larger, type))));
    Value factor = raise(gap), whole = weigh(own, factor);
    for (Operation *rounding : llvm::to_vector(power->getUsers()))
      for (Operation *wide : rounding->getUsers())
        if (isa<CastOp>(wide) && wide->getResult(0).getType() == power.getType() &&
            underCasts(wide->getResult(0)) == power)
          wide->getResult(0).replaceAllUsesWith(power);
    for (Operation *each : llvm::to_vector(power->getUsers()))
      if (Value simpler = simplify(each, own, factor))
        each->getResult(0).replaceAllUsesWith(simpler);
    power.replaceAllUsesWith(whole);
  }

private:
  /// Takes the factor out of a row's sum, or joins it with another one for each row.
  Value simplify(Operation *user, Value powers, Value factor) {
    builder.setInsertionPoint(user);
    if (auto sum = dyn_cast<SumReduceOp>(user); sum && sum.getAxes() == shift.maximum.getAxes())
      return reshaped(weigh(asRow(SumReduceOp::create(builder, powers, sum.getAxes())), factor),
                      keptAxes());
    auto product = dyn_cast<MulOp>(user);
    auto other = product ? sourcesOf(product)[1].getDefiningOp<ExpandOp>() : ExpandOp();
    if (!other || other.getAxes() != shift.spread.getAxes())
      return {};
    Value row = other.getInput();
    if (product.getExact())
      row = RecipOp::create(builder, row.getType(), row);
    return weigh(powers, MulOp::create(builder, row.getType(), factor, row, product.getExact()));
  }

  /// Where the factor is 0, the row may be all -inf and its own powers NaN.
  Value weigh(Value powers, Value factor) {
    double least = std::numeric_limits<float>::min();
    if (getElementTypeOrSelf(factor).isF64())
      least = std::numeric_limits<double>::min();
    auto isLess = [&](Value a, Value b) -> Value {
      return LessThanOp::create(builder, cast<ShapedType>(a.getType()).clone(builder.getI1Type()),
                                a, b);
    };
    Value isZero = times(isLess(factor, numberLike(least, factor)),
                         isLess(numberLike(-least, factor), factor));
    auto likePowers = [&](Value row) { return isRow(powers) ? row : spread(row); };
    return SelectOp::create(builder, powers.getType(), likePowers(isZero), numberLike(0, powers),
                            times(powers, likePowers(factor)));
  }

  bool isRow(Value value) {
    return cast<ShapedType>(value.getType()).getRank() == std::ssize(shift.spread.getAxes());
  }

  SmallVector<int64_t> keptAxes() {
    return llvm::filter_to_vector(llvm::seq(shift.spread.getType().getRank()), [&](int64_t axis) {
      return !llvm::is_contained(shift.maximum.getAxes(), axis);
    });
  }

  /// The type and the run-time sizes of a tensor that has these of the scores' axes.
  std::pair<RankedTensorType, SmallVector<Value>> describe(ArrayRef<int64_t> axes, Value like) {
    SmallVector<OpFoldResult> all = shift.spread.getMixedSizes();
    auto [shape, dynamic] =
        decomposeMixedValues(llvm::map_to_vector(axes, [&](int64_t axis) { return all[axis]; }));
    return {RankedTensorType::get(shape, getElementTypeOrSelf(like)), dynamic};
  }

  Value reshaped(Value value, ArrayRef<int64_t> axes) {
    auto [type, sizes] = describe(axes, value);
    return type == value.getType() ? value : ReshapeOp::create(builder, type, value, sizes);
  }
  Value asRow(Value value) { return reshaped(value, shift.spread.getAxes()); }

  Value spread(Value row, std::optional<ArrayRef<int64_t>> axes = {}) {
    return ExpandOp::create(builder, shift.spread.getType().clone(getElementTypeOrSelf(row)), row,
                            axes.value_or(shift.spread.getAxes()), shift.spread.getSizes());
  }

  Value numberLike(double number, Value like) {
    Value scalar = scalarOf(builder, getElementTypeOrSelf(like), number);
    if (!isRow(like))
      return spread(scalar, ArrayRef<int64_t>());
    auto [type, sizes] = describe(shift.spread.getAxes(), like);
    return ExpandOp::create(builder, type, scalar, ArrayRef<int64_t>(), sizes);
  }

  Value times(Value a, Value b) { return MulOp::create(builder, a.getType(), a, b, false); }
  Value plus(Value a, Value b) { return AddOp::create(builder, a.getType(), a, b); }
  Value negated(Value value) { return times(value, numberLike(-1, value)); }
  Value less(Value scores, Value maximum) { return plus(scores, spread(negated(asRow(maximum)))); }

  Shift shift;
  ImplicitLocOpBuilder builder;
};

} // namespace

void simplifyShifts(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  for (AddOp sum : llvm::to_vector(function.getOps<AddOp>())) {
    std::optional<Shift> shift = findShift(sum);
    if (!shift || fixed.contains(sum) || fixed.contains(shift->maximum) ||
        std::ssize(shift->spread.getAxes()) == sum.getType().getRank() ||
        !comesFromMatmul(shift->maximum.getInput()))
      continue;
    Value scores = shift->maximum.getInput();
    std::optional<Shift> first = findShift(underCasts(scores));
    if (shift->larger)
      Rewriter(*shift).factorOutLarger();
    else if (!isOnlySubtracted(*shift))
      continue;
    else if (first && !first->larger && first->maximum.getAxes() == shift->maximum.getAxes())
      Rewriter(*shift).subtractMaximumOf(first->maximum.getInput());
    else if (scores.getType() != sum.getType())
      Rewriter(*shift).subtractMaximumOf(scores);
  }
  eraseDeadOps(function.front());
}

} // namespace luminal
