// Follows one mask's value through a kernel's graph, to see if it silences a loop's reductions.
#include "Masks.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace luminal::tile {
namespace {

/// A float, or an integer that is 0 or 1. Empty where it is not known.
using Number = std::optional<double>;

/// Whether every type holds it exactly, so that no rounding changes it.
bool isExactEverywhere(Number number) { return number == 0.0 || number == 1.0; }

class Propagation {
public:
  Propagation(Value comparison, bool value) { numbers[comparison] = value ? 1.0 : 0.0; }

  Number numberOf(Value value) {
    value = stripExpand(value);
    if (auto found = numbers.find(value); found != numbers.end())
      return found->second;
    Number number = value.getDefiningOp() ? compute(value.getDefiningOp()) : std::nullopt;
    return numbers[value] = number;
  }

  /// The dialect lets a contraction drop a term that a mask made zero, whatever its other factor.
  bool isZeroTerm(Value term) {
    auto product = term.getDefiningOp<MulOp>();
    if (!product || product.getExact())
      return numberOf(term) == 0.0;
    return numberOf(product.getLhs()) == 0.0 || numberOf(product.getRhs()) == 0.0;
  }

private:
  Number compute(Operation *op) {
    Type type = getElementTypeOrSelf(op->getResult(0));
    if (APFloat real(0.0); matchPattern(op, m_ConstantFloat(&real)))
      return real.convertToDouble();
    if (APInt whole; matchPattern(op, m_ConstantInt(&whole)))
      return whole.ule(1) ? Number(static_cast<double>(whole.getZExtValue())) : std::nullopt;
    return llvm::TypeSwitch<Operation *, Number>(op)
        .Case([&](SelectOp choice) {
          Number mask = numberOf(choice.getMask()), onTrue = numberOf(choice.getOnTrue()),
                 onFalse = numberOf(choice.getOnFalse());
          return mask == 1.0 || onTrue == onFalse ? onTrue : mask == 0.0 ? onFalse : std::nullopt;
        })
        .Case([&](CastOp cast) {
          Number input = numberOf(cast.getInput());
          bool keeps = isExactEverywhere(input) || (type.isFloat() && input == -INFINITY);
          return keeps && !cast.getBits() ? input : std::nullopt;
        })
        .Case([&](Exp2Op power) {
          return numberOf(power.getInput()) == -INFINITY ? Number(0) : std::nullopt;
        })
        .Case([&](LessThanOp less) {
          Number lhs = numberOf(less.getLhs()), rhs = numberOf(less.getRhs());
          return lhs && rhs ? Number(*lhs < *rhs) : std::nullopt;
        })
        .Case([&](AddOp sum) { return add(sum, type); })
        .Case(
            [&](MulOp product) { return product.getExact() ? Number() : multiply(product, type); })
        .Default(Number());
  }

  Number add(AddOp sum, Type type) {
    Number lhs = numberOf(sum.getLhs()), rhs = numberOf(sum.getRhs());
    if (type.isInteger(1))
      return lhs == 1.0 || rhs == 1.0 ? 1.0 : lhs && rhs ? Number(0) : std::nullopt;
    if (lhs == -INFINITY && (rhs.value_or(NAN) < INFINITY || isRunningOffset(sum.getRhs())))
      return lhs;
    return rhs == -INFINITY && lhs.value_or(NAN) < INFINITY ? rhs : std::nullopt;
  }

  Number multiply(MulOp product, Type type) {
    Number lhs = numberOf(product.getLhs()), rhs = numberOf(product.getRhs());
    if (!type.isFloat() && (lhs == 0.0 || rhs == 0.0))
      return 0;
    Number exact = lhs && rhs ? Number(*lhs * *rhs) : std::nullopt;
    bool isCertain = exact && (lhs == 0.0 || rhs == 0.0 || std::isinf(*lhs) || std::isinf(*rhs) ||
                               (lhs == 1.0 && rhs == 1.0));
    return isCertain ? exact : std::nullopt;
  }

  /// What an online sum subtracts: the maximum so far, or 0 while that is -inf. It is never +inf,
  /// and where it is NaN the total is so already.
  static bool isRunningOffset(Value value) {
    auto choice = stripExpand(value).getDefiningOp<SelectOp>();
    auto negation = choice ? choice.getOnFalse().getDefiningOp<MulOp>() : MulOp();
    return negation && negation.getLhs().getDefiningOp<RunningMaxOp>();
  }

  DenseMap<Value, Number> numbers;
};

} // namespace

bool leavesTotals(ArrayRef<Operation *> reductions, Value comparison, bool value) {
  Propagation propagation(comparison, value);
  auto isLowest = [&](Value input) {
    return propagation.numberOf(input) ==
           (getElementTypeOrSelf(input).isInteger(1) ? 0 : -INFINITY);
  };
  auto axisOf = [](Operation *op) { return reducedAxis(op->getOperand(0), op->getResult(0)); };
  return llvm::all_of(reductions, [&](Operation *reduction) {
    if (isa<MaxReduceOp>(reduction))
      return isLowest(reduction->getOperand(0));
    // A fold's repair changes nothing while its maximum stands still.
    if (isa<FoldOp>(reduction))
      for (RunningMaxOp running : reduction->getBlock()->getOps<RunningMaxOp>())
        if (axisOf(running) == axisOf(reduction) && !isLowest(running.getInput()))
          return false;
    return propagation.isZeroTerm(reduction->getOperand(0));
  });
}

} // namespace luminal::tile
