// --luminal-gather-scales. With s = x * a + b, perhaps masked by -inf,
//
//   exp2((s - max(s)) * k)  =  exp2((x - max(x)) * (a * k))
//
// The right side keeps s wide, so where s is large the two differ by much. That is why this is no
// rule of a kernel's e-graph: a softmax adds up to 1 only if every kernel takes the same side.

#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALGATHERSCALES
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// With such a factor, a difference that overflows has the same power as one that nearly does.
bool isModest(double number) { return std::abs(number) >= 0x1p-20 && std::abs(number) <= 0x1p20; }

/// Values of 16 bits are rounded before a maximum, and their numbers have too few bits to merge.
bool isWideFloat(Value tensor) {
  return llvm::isa<Float32Type, Float64Type>(getElementTypeOrSelf(tensor));
}

/// What a view or a product with a number takes. Null for any other op.
Value sourceOfMultiple(Operation *op) {
  if (std::optional<WithNumber> scaled = asScaled(op))
    return scaled->tensor;
  return rearranges(op) ? op->getOperand(0) : Value();
}

/// The number that a view of `base` is multiplied by to give `value`, or 0.
double ratio(Value value, Value base) {
  double factor = 1;
  for (; value && value != base; value = sourceOfMultiple(value.getDefiningOp()))
    if (std::optional<WithNumber> scaled = asScaled(value.getDefiningOp()))
      factor *= scaled->number;
  return value ? factor : 0;
}

/// The ops that use `value`, through views and products with numbers.
SetVector<Operation *> usersOfMultiples(Value value) {
  SetVector<Operation *> users;
  for (SmallVector<Value> pending{value}; !pending.empty();)
    for (Operation *user : pending.pop_back_val().getUsers())
      if (sourceOfMultiple(user))
        pending.push_back(user->getResult(0));
      else if (!isa<tensor::DimOp>(user))
        users.insert(user);
  return users;
}

bool isSummed(Operation *op) {
  SetVector<Operation *> users(op->user_begin(), op->user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (isa<SumReduceOp>(user))
      return true;
    if (isa<MulOp, CastOp>(user) || rearranges(user))
      users.insert(user->user_begin(), user->user_end());
  }
  return false;
}

/// What the op passes on where it does not give -inf. Null if it is neither a mask nor a view.
Value sourceOfMask(Operation *op) {
  auto isMinusInfinity = [](Value fill) {
    std::optional<APFloat> number = numberIn(fill);
    return number && number->isNegInfinity();
  };
  if (auto choice = dyn_cast<SelectOp>(op))
    return isMinusInfinity(choice.getOnFalse())  ? choice.getOnTrue()
           : isMinusInfinity(choice.getOnTrue()) ? choice.getOnFalse()
                                                 : Value();
  auto pad = dyn_cast<PadOp>(op);
  return rearranges(op) || (pad && isMinusInfinity(pad.getFill())) ? op->getOperand(0) : Value();
}

Value cloneOn(Operation *op, Value original, Value replacement, Operation *place) {
  IRMapping mapping;
  mapping.map(original, replacement);
  return OpBuilder(place).clone(*op, mapping)->getResult(0);
}

/// `value` is a multiple of a view of `base`. Gives that view of `replacement`.
Value viewLike(Value value, Value base, Value replacement, Operation *place) {
  SmallVector<Operation *> views;
  for (; value != base; value = sourceOfMultiple(value.getDefiningOp()))
    if (rearranges(value.getDefiningOp()))
      views.push_back(value.getDefiningOp());
  for (Operation *view : llvm::reverse(views))
    replacement = cloneOn(view, view->getOperand(0), replacement, place);
  return replacement;
}

class Gatherer {
public:
  Gatherer(func::FuncOp function, const DenseSet<Operation *> &fixed)
      : numbers(function), fixed(fixed) {}

  void gatherInExponents(MaxReduceOp maximum) {
    if (!isWideFloat(maximum) || fixed.contains(maximum))
      return;
    SmallVector<Difference> differences = findDifferences(maximum);
    if (differences.empty())
      return;
    // What else uses the values would need them as they are, and a maximum with their bits.
    bool hasOtherUsers = usersOfMultiples(maximum.getInput()).size() > differences.size() + 1;
    SmallVector<Operation *> steps;
    if (!hasOtherUsers)
      steps = findSteps(maximum.getInput());
    double scale = 1;
    for (Operation *step : steps)
      if (std::optional<WithNumber> scaled = asScaled(step))
        scale *= std::abs(scaled->number);
    bool gains = !steps.empty();
    for (Difference &difference : differences) {
      gains |= std::abs(difference.factor) != 1;
      if (!findPowers(difference, scale))
        return;
    }
    if (gains)
      rewrite(maximum, steps, differences);
  }

  /// (sum * a) * b = sum * (a * b), which errs no more than another order of the sum does.
  void gatherAfterSum(MulOp outer) {
    std::optional<WithNumber> second = asScaled(outer);
    Operation *inner = second ? second->tensor.getDefiningOp() : nullptr;
    std::optional<WithNumber> first = asScaled(inner);
    if (!second || !first || !isWideFloat(outer) || !inner->hasOneUse() || fixed.contains(outer) ||
        fixed.contains(inner) || !isModest(first->number) || !isModest(second->number))
      return;
    Value source = first->tensor;
    while (source.hasOneUse() && rearranges(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    if (!source.hasOneUse() || !source.getDefiningOp<SumReduceOp>())
      return;
    outer.replaceAllUsesWith(numbers.scale(first->tensor, first->number * second->number, outer));
    outer.erase();
    inner->erase();
  }

  /// wide(wide(x * a) * y) * b = (x * y) * (a * b), where `wide` is a rounding that may be left
  /// out. The chain rule leaves many of these.
  void gatherAlongChain(MulOp outer) {
    std::optional<WithNumber> last = asScaled(outer);
    if (!last || !isWideFloat(outer) || outer->use_empty() || fixed.contains(outer))
      return;
    SmallVector<std::pair<Value, Value>> skipped;
    bool hasRounding = false;
    double number = last->number;
    for (SmallVector<Value> pending{last->tensor}; !pending.empty();) {
      Value value = pending.pop_back_val();
      Operation *op = value.getDefiningOp();
      if (!op || !value.hasOneUse() || fixed.contains(op))
        continue;
      std::optional<WithNumber> scaled = asScaled(op);
      Operation *narrowing = isa<CastOp>(op) ? op->getOperand(0).getDefiningOp() : nullptr;
      if (narrowing && narrowing->hasAttr(mayStayWideAttrName) && narrowing->hasOneUse() &&
          narrowing->getOperand(0).getType() == value.getType()) {
        hasRounding = true;
        pending.push_back(skipped.emplace_back(value, narrowing->getOperand(0)).second);
      } else if (scaled && hasRounding && isModest(scaled->number * number)) {
        number *= scaled->number;
        pending.push_back(skipped.emplace_back(value, scaled->tensor).second);
      } else if (!scaled && isa<MulOp>(op) && !cast<MulOp>(op).getExact()) {
        pending.append(sourcesOf(op));
      }
    }
    if (number == last->number)
      return;
    for (auto [value, source] : skipped)
      value.replaceAllUsesWith(source);
    Value bare = outer->getOperand(numberIn(outer.getLhs()) ? 1 : 0);
    outer.replaceAllUsesWith(numbers.scale(bare, number, outer));
  }

  /// sum((x * a) * (y * b)) = sum(x * y) * (a * b), where x and y were 16 bits wide. Tensor cores
  /// can then take them.
  void gatherAroundMatmul(SumReduceOp sum) {
    auto product = sum.getInput().getDefiningOp<MulOp>();
    if (!product || product.getExact() || !product->hasOneUse() || !isWideFloat(sum) ||
        fixed.contains(sum) || !llvm::all_of(product->getOperands(), [](Value factor) {
          return factor.getDefiningOp<ExpandOp>();
        }))
      return;
    SmallVector<Value> bare;
    double scale = 1;
    for (Value factor : product->getOperands()) {
      Value source = factor;
      while (Value next = sourceOfMultiple(source.getDefiningOp()))
        source = next;
      auto widening = source.getDefiningOp<CastOp>();
      if (!widening || !isHalf(elementOf(widening.getInput().getType())))
        return;
      scale *= ratio(factor, source);
      bare.push_back(source);
    }
    if (scale == 1 || !isModest(scale))
      return;
    for (auto [factor, source] : llvm::zip(product->getOpOperands(), bare))
      factor.set(viewLike(factor.get(), source, source, product));
    sum.replaceAllUsesWith(numbers.scale(OpBuilder(sum).clone(*sum)->getResult(0), scale, sum));
  }

private:
  /// `factor` times the values less their maximum.
  struct Difference {
    AddOp op;
    Value values, maximum;
    double factor;
    /// Each with the number that its exponent will be scaled by.
    SmallVector<std::pair<Exp2Op, double>> powers;
  };

  static SmallVector<Difference> findDifferences(MaxReduceOp maximum) {
    SmallVector<Difference> differences;
    for (Operation *user : usersOfMultiples(maximum))
      for (int side = 0; side < 2 && isa<AddOp>(user); ++side) {
        Value values = user->getOperand(side), offset = user->getOperand(1 - side);
        double factor = ratio(values, maximum.getInput());
        if (factor != 0 && factor == -ratio(offset, maximum))
          differences.push_back({cast<AddOp>(user), values, offset, factor});
      }
    return differences;
  }

  /// False unless the difference is only ever the exponent of a sum's terms.
  bool findPowers(Difference &difference, double scale) const {
    SmallVector<std::pair<Operation *, double>> pending{{difference.op, scale * difference.factor}};
    while (!pending.empty()) {
      auto [op, factor] = pending.pop_back_val();
      if (fixed.contains(op))
        return false;
      if (auto power = dyn_cast<Exp2Op>(op)) {
        if (!isModest(factor) || !isSummed(power))
          return false;
        difference.powers.emplace_back(power, factor);
        continue;
      }
      for (Operation *user : op->getUsers())
        if (std::optional<WithNumber> scaled = asScaled(user))
          pending.emplace_back(user, factor * scaled->number);
        else if (isa<Exp2Op>(user))
          pending.emplace_back(user, factor);
        else
          return false;
    }
    return true;
  }

  /// The ops that keep order and lead to `values`, from the first that has a number on.
  SmallVector<Operation *> findSteps(Value values) const {
    SmallVector<Operation *> steps;
    size_t useful = 0;
    for (Operation *op = values.getDefiningOp(); op && !fixed.contains(op);) {
      std::optional<WithNumber> scaled = asScaled(op), offset = asOffset(op);
      std::optional<WithNumber> arithmetic = scaled ? scaled : offset;
      Value source = arithmetic ? arithmetic->tensor : sourceOfMask(op);
      if (!source || (arithmetic && !isModest(arithmetic->number)) ||
          (scaled && scaled->number == -1))
        break;
      steps.push_back(op);
      useful = arithmetic ? steps.size() : useful;
      // A negative factor leaves its sign behind.
      if (!source.hasOneUse() || (scaled && scaled->number < 0))
        break;
      op = source.getDefiningOp();
    }
    steps.truncate(useful);
    std::ranges::reverse(steps);
    return steps;
  }

  void rewrite(MaxReduceOp maximum, ArrayRef<Operation *> steps, ArrayRef<Difference> differences) {
    Value given = maximum.getInput(), values = steps.empty() ? given : withoutNumbers(steps);
    Value top = cloneOn(maximum, given, values, maximum);
    Value negated = numbers.scale(top, -1, maximum);
    negated.setLoc(differences[0].maximum.getLoc());
    for (const Difference &each : differences) {
      Value left = viewLike(each.values, given, values, each.op);
      Value right = viewLike(each.maximum, maximum, negated, each.op);
      OpBuilder builder(each.op);
      Value shifted = AddOp::create(builder, each.op->getLoc(), left.getType(), left, right);
      for (auto [power, factor] : each.powers) {
        Value exponent = numbers.scale(shifted, factor, power);
        exponent.setLoc(power.getInput().getLoc());
        power->setOperand(0, factor == 1 ? shifted : exponent);
      }
    }
    for (Operation *step : steps)
      if (std::optional<WithNumber> scaled = asScaled(step))
        top = numbers.scale(top, std::abs(scaled->number), maximum);
      else if (std::optional<WithNumber> offset = asOffset(step))
        top = numbers.offset(top, offset->number, maximum);
    maximum.replaceAllUsesWith(top);
  }

  /// What `steps` give if only their masks and views are taken.
  Value withoutNumbers(ArrayRef<Operation *> steps) {
    Value values;
    for (Operation *step : steps) {
      std::optional<WithNumber> scaled = asScaled(step);
      std::optional<WithNumber> arithmetic = scaled ? scaled : asOffset(step);
      if (!arithmetic)
        values = cloneOn(step, sourceOfMask(step), values, step);
      else if (!values)
        values = scaled && scaled->number < 0 ? numbers.scale(scaled->tensor, -1, step)
                                              : arithmetic->tensor;
    }
    return values;
  }

  NumberBuilder numbers;
  const DenseSet<Operation *> &fixed;
};

void gatherScales(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  Gatherer aroundMatmuls(function, fixed);
  for (SumReduceOp sum : llvm::to_vector(function.getOps<SumReduceOp>()))
    aroundMatmuls.gatherAroundMatmul(sum);
  eraseDeadOps(function.front());
  Gatherer alongChains(function, fixed);
  auto products = llvm::to_vector(function.getOps<MulOp>());
  for (MulOp product : llvm::reverse(products))
    alongChains.gatherAlongChain(product);
  eraseDeadOps(function.front());
  Gatherer afterSums(function, fixed);
  for (MulOp product : llvm::to_vector(function.getOps<MulOp>()))
    afterSums.gatherAfterSum(product);
  eraseDeadOps(function.front());
  Gatherer inExponents(function, fixed);
  for (MaxReduceOp maximum : llvm::to_vector(function.getOps<MaxReduceOp>()))
    inExponents.gatherInExponents(maximum);
  eraseDeadOps(function.front());
}

struct LuminalGatherScales : luminal::impl::LuminalGatherScalesBase<LuminalGatherScales> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), gatherScales)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
