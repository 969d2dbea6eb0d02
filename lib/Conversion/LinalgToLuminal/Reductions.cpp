#include "Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace luminal::frontend {
namespace {

/// The operand beside `one`, if that is among the two of `op`.
Value otherOperand(Operation *op, Value one) {
  if (!op || op->getNumOperands() != 2 || !llvm::is_contained(op->getOperands(), one))
    return nullptr;
  return op->getOperand(op->getOperand(0) == one ? 1 : 0);
}

//===--- total = total ∘ term ---===//

enum class Kind { Sum, Product, Max, Min, MaxNumber, MinNumber };

std::optional<Kind> kindOf(Operation *op) {
  // On i1, a sum is an exclusive or, and the signed order is upside down.
  if (op->getResult(0).getType().isInteger(1)) {
    if (isa<arith::OrIOp, arith::MaxUIOp, arith::MinSIOp>(op))
      return Kind::Max;
    if (isa<arith::AndIOp, arith::MulIOp, arith::MinUIOp, arith::MaxSIOp>(op))
      return Kind::Min;
    return std::nullopt;
  }
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return Kind::Sum;
  if (isa<arith::MulFOp, arith::MulIOp>(op))
    return Kind::Product;
  if (isa<arith::MaximumFOp, arith::MaxSIOp>(op))
    return Kind::Max;
  if (isa<arith::MinimumFOp, arith::MinSIOp>(op))
    return Kind::Min;
  if (auto number = dyn_cast<arith::MaxNumFOp>(op))
    return bitEnumContainsAll(number.getFastmath(), arith::FastMathFlags::nnan) ? Kind::Max
                                                                                : Kind::MaxNumber;
  return isa<arith::MinNumFOp>(op) ? std::optional(Kind::MinNumber) : std::nullopt;
}

Tensor identityOf(Kind kind, ElementType type) {
  if (kind == Kind::Max || kind == Kind::Min)
    return kind == Kind::Max ? lowestOf(type) : mirror(lowestOf(type));
  return cast(kind == Kind::Sum ? 0 : kind == Kind::Product ? Tensor(1) : kNan, type);
}

struct Step {
  Kind kind;
  Tensor term;
};

std::optional<Step> stepOf(Body &body, Value next, Value previous) {
  Operation *op = next.getDefiningOp();
  if (!op || body.isKnown(next))
    return std::nullopt;
  if (auto select = dyn_cast<arith::SelectOp>(op); select && body.isKnown(select.getCondition())) {
    // A term that is skipped might as well be the identity.
    bool skipsIfTrue = select.getTrueValue() == previous;
    if (!skipsIfTrue && select.getFalseValue() != previous)
      return std::nullopt;
    std::optional<Step> step = stepOf(body, op->getOperand(skipsIfTrue ? 2 : 1), previous);
    if (!step)
      return std::nullopt;
    Tensor mask = body.valueOf(select.getCondition());
    return Step{step->kind, where(skipsIfTrue ? !mask : mask, step->term,
                                  identityOf(step->kind, step->term.dtype()))};
  }
  if (auto fma = dyn_cast<math::FmaOp>(op); fma && fma.getC() == previous)
    return Step{Kind::Sum, body.valueOf(fma.getA()) * body.valueOf(fma.getB())};
  if (isa<arith::SubFOp, arith::SubIOp>(op) && op->getOperand(0) == previous)
    return Step{Kind::Sum, -body.valueOf(op->getOperand(1))};
  Value term = otherOperand(op, previous);
  std::optional<Kind> kind = term ? kindOf(op) : std::nullopt;
  return kind ? std::optional(Step{*kind, body.valueOf(term)}) : std::nullopt;
}

Tensor largestOfNumbers(const Tensor &terms, const Axes &axes, const Tensor &initial) {
  if (!std::isnan(uniformValue(initial).value_or(kNan)))
    return ieeeMaximum(max(maximumNumber(terms, -kInfinity), axes), initial);
  return maximumNumber(largestNumber(terms, [&](const Tensor &x) { return max(x, axes); }),
                       initial);
}

Tensor reduce(Kind kind, const Tensor &terms, const Axes &axes, const Tensor &initial,
              Shares &shares) {
  std::optional<double> start = uniformValue(initial);
  switch (kind) {
  case Kind::Sum:
    return start == 0 ? shares.sum(terms, axes) : sum(terms, axes) + initial;
  case Kind::Product:
    return start == 1 ? prod(terms, axes) : prod(terms, axes) * initial;
  case Kind::Max:
    return ieeeMaximum(max(terms, axes), initial);
  case Kind::Min:
    return ieeeMinimum(min(terms, axes), initial);
  case Kind::MaxNumber:
    return largestOfNumbers(terms, axes, initial);
  case Kind::MinNumber:
    return -largestOfNumbers(-terms, axes, -initial);
  }
  llvm_unreachable("every kind has a case");
}

/// Whether no finite number of the type is below where a maximum starts.
bool startsAtTheBottom(Kind kind, const Tensor &initial, Type type) {
  std::optional<double> start = uniformValue(initial);
  auto real = dyn_cast<FloatType>(type);
  if (!real || !start || (kind != Kind::Max && kind != Kind::MaxNumber))
    return false;
  if (std::isnan(*start))
    return kind == Kind::MaxNumber;
  return *start <= APFloat::getLargest(real.getFloatSemantics(), true).convertToDouble();
}

//===--- total = candidate beats the best so far ? payload : total ---===//

/// A search for the first best candidate.
struct Contest {
  Value candidate;
  const Total *best;
  bool seeksLargest;
  /// What a NaN among the candidates does.
  enum { Loses, Wins, EndsSearch } nan;
};

/// The sides of a strict comparison, the larger first.
std::optional<std::pair<Value, Value>> sidesOf(Value comparison, bool isTrueForNan) {
  using Real = arith::CmpFPredicate;
  using Whole = arith::CmpIPredicate;
  auto real = comparison.getDefiningOp<arith::CmpFOp>();
  auto whole = comparison.getDefiningOp<arith::CmpIOp>();
  auto is = [&](Real ordered, Real unordered, Whole integers) {
    return real ? real.getPredicate() == (isTrueForNan ? unordered : ordered)
                : whole && whole.getPredicate() == integers &&
                      !whole.getLhs().getType().isInteger(1);
  };
  Operation *op = comparison.getDefiningOp();
  if (is(Real::OGT, Real::UGT, Whole::sgt))
    return std::pair(op->getOperand(0), op->getOperand(1));
  if (is(Real::OLT, Real::ULT, Whole::slt))
    return std::pair(op->getOperand(1), op->getOperand(0));
  return std::nullopt;
}

/// `beats`, without a condition that `previous` is a number.
Value withoutNanTest(Value beats, Value previous) {
  if (auto both = beats.getDefiningOp<arith::AndIOp>())
    for (Value side : both->getOperands())
      if (auto test = side.getDefiningOp<arith::CmpFOp>();
          test && test.getPredicate() == arith::CmpFPredicate::ORD &&
          otherOperand(test, previous) == previous)
        return otherOperand(both, side);
  return beats;
}

std::optional<Contest> contestOf(Value beats, const Total &best) {
  Value comparison = withoutNanTest(beats, best.previous);
  bool nanWins = comparison != beats;
  auto sides = sidesOf(comparison, nanWins);
  if (!sides || (sides->first != best.previous && sides->second != best.previous))
    return std::nullopt;
  bool seeksLargest = sides->second == best.previous;
  Value candidate = seeksLargest ? sides->first : sides->second;
  Operation *update = best.next.getDefiningOp();
  if (isa_and_present<arith::SelectOp>(update) &&
      llvm::equal(update->getOperands(), std::array{beats, candidate, best.previous}))
    return Contest{candidate, &best, seeksLargest, nanWins ? Contest::Wins : Contest::Loses};
  if (!nanWins && otherOperand(update, best.previous) == candidate &&
      !isa<arith::MaxNumFOp>(update) && kindOf(update) == (seeksLargest ? Kind::Max : Kind::Min))
    return Contest{candidate, &best, seeksLargest, Contest::EndsSearch};
  return std::nullopt;
}

Tensor payloadOfWinner(Body &body, const Contest &contest, Value payload, const Total &total) {
  const Axes &axes = total.axes;
  const Shape &loops = body.loops();
  auto oriented = [&](const Tensor &x) { return contest.seeksLargest ? x : mirror(x); };
  Tensor x = oriented(body.checked(body.valueOf(contest.candidate)));
  Tensor start = oriented(contest.best->initial);
  if (isFloat(x.dtype()) && contest.nan != Contest::Wins) {
    Tensor isOut = isNan(x);
    if (contest.nan == Contest::EndsSearch)
      isOut = any(isOut, axes, true) &&
              body.position(axes[0]) >= argmax(cast(isOut, ElementType::I8), axes[0], true);
    x = where(isOut, -kInfinity, x);
  }
  Tensor top = max(x, axes), winner = argmax(x, axes[0], true);
  Tensor payloads = body.checked(body.valueOf(payload));
  bool isPosition = payloads.node().op == Op::Iota && payloads.node().numbers[0] == axes[0];
  Tensor won = isPosition ? squeeze(winner, axes)
                          : max(where(equal(iota(loops, axes[0], ElementType::I64), winner),
                                      payloads, lowestOf(payloads.dtype())),
                                axes);
  return where(top > start || (isNan(top) && !isNan(start)), won, total.initial);
}

} // namespace

Tensor finalValue(Body &body, const Total &total, ArrayRef<Total> all) {
  std::optional<Step> step = stepOf(body, total.next, total.previous);
  if (step) {
    Tensor terms = body.checked(step->term);
    Tensor result = reduce(step->kind, terms, total.axes, total.initial, body.shares());
    if (startsAtTheBottom(step->kind, total.initial, total.next.getType()))
      body.shares().noteMaximum(result, terms, total.axes);
    return result;
  }
  auto select = total.next.getDefiningOp<arith::SelectOp>();
  if (select && select.getFalseValue() == total.previous && total.axes.size() == 1)
    for (const Total &best : all)
      if (auto contest = contestOf(select.getCondition(), best); contest && best.axes == total.axes)
        return payloadOfWinner(body, *contest, select.getTrueValue(), total);
  throw Error("its body is no sum, product, maximum or minimum along the reduced loops");
}

} // namespace luminal::frontend
