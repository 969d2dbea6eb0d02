// The rewrite rules. docs/search.md says why each is allowed.
#include "Rules.h"

#include "Variance.h"

namespace luminal::search {
namespace {

//===--- Where a rule holds, and could pay ---===//

bool isConstantInSum(Match &match) { return !match.variesIn("c") && match.variesIn("x"); }

/// Whether `x` and `y` share an axis that `c` lacks, so that a sum over it could do without `c`.
bool isConstantInProduct(Match &match) {
  return !((match.termOf("x").axes & match.termOf("y").axes) - match.termOf("c").varies).empty();
}

bool isConstantInRounding(Match &match) {
  return match.termOf("x").type == ElementType::F32 && isConstantInProduct(match);
}

bool isConstantInSquare(Match &match) {
  return match.find("sum")->type != ElementType::I1 && isConstantInSum(match);
}

/// The square of a sum pays to expand where its middle term is a contraction, or loses a factor.
/// That makes three sums of one, so it must not be one whose bits a maximum needs. Binds `two`.
bool hasCheaperTerms(Match &match) {
  Label sum = *match.find("sum");
  AxisSet first = match.termOf("x").axes, second = match.termOf("c").axes;
  bool isContraction = !first.includes(second) && !second.includes(first);
  if (sum.type == ElementType::I1 || sum.exclusiveId || !match.variesIn("x") ||
      (match.variesIn("c") && !isContraction))
    return false;
  match.terms.emplace_back("two", match.algebra.kernel.number(sum.type, 2));
  return true;
}

bool waitsForReduction(Match &match) { return match.termOf("terms").depth > 0; }

/// Short rows are in registers for a second pass.
bool isLongMaximum(Match &match) {
  constexpr double kShortRow = 64;
  return waitsForReduction(match) &&
         volumeOf(match.algebra.kernel, {match.find("max")->axis()}) > kShortRow;
}

bool isAny(Match &match) { return match.find("max")->type == ElementType::I1; }

/// Only a mask that waits for a reduction is in the way of a pass.
bool masksWholeRows(Match &match) {
  return match.termOf("c").depth > 0 && match.termOf("c").axes != match.termOf("x").axes;
}

/// Whether the other factor is a mask too, or a choice between numbers, as a dropout's is.
bool masksBesideNumbers(Match &match) {
  const Kernel &kernel = match.algebra.kernel;
  const Term &y = match.termOf("y");
  auto isNumber = [&](TermId id) { return kernel[id].op == Op::Constant; };
  bool isChoice = y.op == Op::Select ? isNumber(y.operands[1]) && isNumber(y.operands[2])
                  : y.op == Op::Cast ? kernel[y.operands[0]].type == ElementType::I1
                                     : isNumber(match["y"]);
  return masksWholeRows(match) && isChoice && match.factsOf("y").range.low >= 0 &&
         std::isfinite(match.factsOf("y").range.high);
}

bool masksWholeSum(Match &match) { return masksWholeRows(match) && !match.variesIn("c"); }

bool dividesWeights(Match &match) {
  return isConstantInSum(match) && match.factsOf("x").comesFromMaximum;
}

/// Whether weights in f32 keep tensor cores from a matmul with a 16-bit factor.
bool hasWideWeights(Match &match) {
  AxisSet weights = match.termOf("x").axes, other = match.termOf("y").axes;
  return isHalf(match.termOf("y").type) &&
         match.algebra.kernel.narrowed(match["x"]) == match["x"] && match.factsOf("x").fitsHalf() &&
         !match.find("sum")->exclusiveId && match.variesIn("y") && !weights.includes(other) &&
         !other.includes(weights);
}

/// The same for weights whose maximum is known already, or their gradient. Two parts of bf16 have
/// the range of f32. Binds `parts`.
bool splitsKnownWeights(Match &match) {
  Kernel &kernel = match.algebra.kernel;
  Label sum = *match.find("sum");
  TermId whole = match["x"];
  AxisSet weights = kernel[whole].axes, other = match.termOf("y").axes;
  if (match.termOf("y").type != ElementType::BF16 || kernel.narrowed(whole) != whole ||
      sum.exclusiveId || !match.variesIn("x") || !match.variesIn("y") || weights.includes(other) ||
      other.includes(weights) || !meetsKnownMaximum(kernel, {whole}))
    return false;
  auto rounded = [&](TermId id) {
    return kernel.cast(kernel.cast(id, ElementType::BF16), sum.type);
  };
  auto sumOf = [&](TermId part) {
    return kernel.add(sum, {kernel.apply(Op::Mul, part, kernel.cast(match["y"], sum.type))});
  };
  TermId high = rounded(whole), low = rounded(subtract(kernel, whole, high)), first = sumOf(high);
  match.terms.emplace_back("parts", kernel.apply(Op::Add, first, sumOf(low)));
  return true;
}

/// The weights that `id` is a sum of multiples of, each with its factors. A rounding of weights
/// that were rounded already is left out.
std::vector<std::vector<TermId>> addendsOf(const Kernel &kernel, TermId id, int axis) {
  const Term &term = kernel[id];
  if (const Term &narrow = kernel[kernel.narrowed(id)];
      narrow.op == Op::Cast && isHalf(narrow.type)) {
    auto addends = addendsOf(kernel, narrow.operands[0], axis);
    bool isNeedless =
        narrow.rounding != Rounding::Fixed && std::ranges::all_of(addends, [&](auto &each) {
          return kernel.narrowed(each[0]) != each[0];
        });
    return isNeedless ? addends : std::vector<std::vector<TermId>>{{id}};
  }
  constexpr size_t kMostAddends = 4;
  if (term.op == Op::Add && term.operands[0] != term.operands[1] &&
      kernel[term.operands[0]].depth > 0 && kernel[term.operands[1]].depth > 0) {
    auto addends = addendsOf(kernel, term.operands[0], axis);
    if (addends.size() < kMostAddends) {
      std::ranges::move(addendsOf(kernel, term.operands[1], axis), std::back_inserter(addends));
      return addends;
    }
  }
  for (int i = 0; i < 2 && term.op == Op::Mul; ++i)
    if (TermId factor = term.operands[i];
        kernel[factor].depth == 0 && !kernel[factor].varies.contains(axis)) {
      auto addends = addendsOf(kernel, term.operands[1 - i], axis);
      for (auto &each : addends)
        each.push_back(factor);
      return addends;
    }
  return {{id}};
}

/// Whether `id` is a power along `axis`, but for roundings and factors.
bool isWeight(const Kernel &kernel, TermId id, int axis) {
  const Term &term = kernel[id];
  bool scales = term.op == Op::Cast || term.op == Op::Mul || term.op == Op::Divide;
  auto varies = [&](TermId operand) { return kernel[operand].varies.contains(axis); };
  if (!scales || std::ranges::count_if(term.operands, varies) != 1)
    return term.op == Op::Exp2 && varies(id);
  return isWeight(kernel, *std::ranges::find_if(term.operands, varies), axis);
}

/// Binds `apart` to a sum for each of several softmaxes, which can then be online.
bool sumsSeveralWeights(Match &match) {
  Kernel &kernel = match.algebra.kernel;
  Label sum = *match.find("sum");
  if (!match.factsOf("x").comesFromMaximum || sum.exclusiveId || match.termOf("y").depth > 0 ||
      !match.variesIn("y"))
    return false;
  auto addends = addendsOf(kernel, match["x"], sum.axis());
  bool isRoundedAgain = kernel.narrowed(match["x"]) != match["x"] && addends[0][0] != match["x"];
  if ((addends.size() == 1 && !isRoundedAgain) || !std::ranges::all_of(addends, [&](auto &each) {
        return match.algebra.factsOf(each[0]).comesFromMaximum &&
               isWeight(kernel, each[0], sum.axis());
      }))
    return false;
  TermId total = kNoTerm;
  for (const std::vector<TermId> &each : addends) {
    TermId part = kernel.add(sum, {kernel.apply(Op::Mul, each[0], match["y"])});
    for (TermId factor : std::span(each).subspan(1))
      part = kernel.multiplyUnfused(part, factor);
    total = total == kNoTerm ? part : kernel.apply(Op::Add, total, part);
  }
  match.terms.emplace_back("apart", total);
  return true;
}

/// Rows that fit in registers are read once in any case.
bool isLongAndWaits(Match &match) {
  constexpr double kLongRow = 1024;
  return match.termOf("x").depth > 0 &&
         volumeOf(match.algebra.kernel, {match.find("sum")->axis()}) > kLongRow;
}

/// Whether the inner sum can go outside with `a`. It then takes over the `exclusiveId` of the outer
/// one.
bool swapsSums(Match &match) {
  Label &outer = *match.find("sum"), &inner = *match.find("inner");
  const std::vector<Axis> &axes = match.algebra.kernel.axes();
  if (inner.exclusiveId || outer.axis() == inner.axis() || axes[outer.axis()].limit != 0 ||
      axes[inner.axis()].limit != 0 || match.variesIn("a") || !match.variesIn("b") ||
      !match.variesIn("a", "inner"))
    return false;
  std::swap(outer.exclusiveId, inner.exclusiveId);
  outer.mayUseTf32 = inner.mayUseTf32 = outer.mayUseTf32 && inner.mayUseTf32;
  return true;
}

bool isChain(Match &match) { return !match.variesIn("c", "inner") && swapsSums(match); }

/// Whether `c * y` is no larger than `y`, which is smaller than the terms, in a chain of sums.
bool scalesOneFactor(Match &match) {
  const Term &x = match.termOf("x"), &y = match.termOf("y"), &c = match.termOf("c");
  return y.axes.includes(c.varies) && !y.axes.includes(x.axes) && match.variesIn("y") &&
         (x.depth > 0 || std::ranges::any_of(match.algebra.kernel.stores, [&](TermId store) {
            return match.algebra.kernel[store].depth > 1;
          }));
}

bool scalesInnerSum(Match &match) { return match.termOf("x").depth > 0 && isConstantInSum(match); }

/// Whether `y` has fewer elements to scale than the sum has, and tensor cores do not need it bare.
bool scalesFewerElements(Match &match) {
  const Kernel &kernel = match.algebra.kernel;
  const Term &x = match.termOf("x"), &y = match.termOf("y"), &c = match.termOf("c");
  const Label &sum = *match.find("sum");
  std::optional<int64_t> terms = kernel.axes()[sum.axis()].extent.asConstant();
  // With more terms than this, the product that it saves is too small a share of the work.
  constexpr int64_t kFewTerms = 16;
  return !sum.exclusiveId && !match.variesIn("c") && c.depth == 0 && y.axes.includes(c.varies) &&
         terms && *terms <= kFewTerms &&
         static_cast<double>(*terms) < volumeOf(kernel, x.axes - y.axes) &&
         kernel.narrowed(match["y"]) == match["y"];
}

//===--- Where its result is stable ---===//

bool keepsNormaliser(Match &match) {
  return !match.factsOf("c").comesFromMaximum ||
         match.refuse("the factor comes from a maximum, which is what keeps the terms in range",
                      match["c"]);
}

bool roundsInRange(Match &match) {
  return keepsNormaliser(match) &&
         (match.factsOf("x").fitsHalf() ||
          match.refuse("without its factor, the value may overflow or vanish in 16 bits",
                       match["x"]));
}

bool squaresInRange(Match &match) {
  const Facts &x = match.factsOf("x");
  bool fits = x.fillsRange && x.range.magnitude() >= 0x1p-20 && x.range.magnitude() <= 0x1p20;
  return !isFloat(match.find("sum")->type) ||
         (keepsNormaliser(match) &&
          (fits || match.refuse("without its factor, the square may overflow or vanish")));
}

bool powersInRange(Match &match) {
  const Label *scale = match.find("scaled");
  double exponent =
      std::max(match.factsOf("x").range.magnitude(), match.factsOf("c").range.magnitude()) *
      (scale ? std::abs(scale->real()) : 1);
  return keepsNormaliser(match) &&
         (exponent <= 16 || match.refuse("apart, the two powers may overflow or vanish"));
}

bool cannotCancel(Match &match) {
  if (!isFloat(match.find("sum")->type))
    return true;
  const Facts &x = match.factsOf("x"), &c = match.factsOf("c");
  if (c.comesFromMaximum || !c.statistics.empty())
    return match.refuse("the offset is a mean or a maximum, so the new sums would cancel");
  if (std::min(x.range.low, c.range.low) < 0 && std::max(x.range.high, c.range.high) > 0)
    return match.refuse("the two parts may differ in sign, so the new sums could cancel");
  return std::max(x.range.magnitude(), c.range.magnitude()) <= 0x1p40 ||
         match.refuse("a part may be infinite where the other is zero");
}

// clang-format off
constexpr std::array kRules = {
  Rule{"factor-out-of-sum", Rule::Factors,
       "(sum (mul x c))", "(scale (sum x) c)", isConstantInSum, keepsNormaliser},
  Rule{"factor-out-of-product", Rule::Factors,
       "(mul (mul x c) y)", "(mul (mul x y) c)", isConstantInProduct, keepsNormaliser},
  Rule{"factor-out-of-rounding", Rule::Factors,
       "(mul (widen (narrow (mul x c))) y)", "(mul (mul (widen (narrow x)) y) c)",
       isConstantInRounding, roundsInRange},
  Rule{"factor-out-of-rounding", Rule::Factors,
       "(sum (mul (widen (narrow (divide x c))) y))",
       "(nonempty (divide (sum (mul (widen (narrow x)) y)) c))", dividesWeights, roundsInRange},
  Rule{"factor-out-of-sum", Rule::Factors,
       "(sum (mul (divide x c) y))", "(nonempty (divide (sum (mul x y)) c))",
       dividesWeights, keepsNormaliser},
  Rule{"mask-out-of-sum", Rule::Factors,
       "(cast (masked c x))", "(masked c (cast x))", masksWholeRows},
  Rule{"mask-out-of-sum", Rule::Factors,
       "(mul (masked c x) y)", "(masked c (mul x y))", masksBesideNumbers},
  Rule{"mask-out-of-sum", Rule::Factors,
       "(sum (mul (masked c x) y))", "(masked c (sum (mul x y)))", masksWholeSum},
  Rule{"distribute-weights", Rule::Factors,
       "(sum (mul x y))", "(nonempty apart)", sumsSeveralWeights},
  Rule{"any-from-maximum", Rule::Factors,
       "(max terms)", "top", isAny, deriveAnyFromMaximum},
  Rule{"factor-out-of-square", Rule::Factors,
       "(sum (square (mul x c)))", "(scale (scale (sum (square x)) c) c)",
       isConstantInSquare, squaresInRange},
  Rule{"factor-out-of-power", Rule::Factors,
       "(sum (exp2 (scaled (add x c))))", "(scale (sum (exp2 (scaled x))) (exp2 (scaled c)))",
       isConstantInSum, powersInRange},
  Rule{"factor-out-of-power", Rule::Factors,
       "(sum (mul (exp2 (scaled (add x c))) y))",
       "(scale (sum (mul (exp2 (scaled x)) y)) (exp2 (scaled c)))", isConstantInSum, powersInRange},
  Rule{"expand-square", Rule::Factors,
       "(sum (square (add x c)))",
       "(add (add (sum (square x)) (sum (square c))) (mul (sum (mul x c)) two))",
       hasCheaperTerms, cannotCancel},

  Rule{"online-sum", Rule::Online,
       "(sum terms)", "folded", waitsForReduction, deriveOnlineSum},
  Rule{"online-variance", Rule::Online,
       "(sum (square (kept x)))", "folded", isLongAndWaits, deriveOnlineMoment},
  Rule{"online-variance", Rule::Online,
       "(sum (mul (kept x) (kept y)))", "folded", isLongAndWaits, deriveOnlineMoment},
  Rule{"online-maximum", Rule::Online,
       "(max terms)", "folded", isLongMaximum, deriveOnlineMaximum},

  Rule{"split-weights", Rule::Parts,
       "(sum (mul x (widen y)))", "folded", hasWideWeights, deriveSplitWeights},
  Rule{"split-weights", Rule::Parts,
       "(sum (mul x (widen y)))", "parts", splitsKnownWeights},

  Rule{"reorder-contractions", Rule::Order,
       "(sum (mul (kept (inner (mul a b))) c))",
       "(nonempty (inner (mul a (kept (sum (mul b c))))))", isChain},
  Rule{"sum-into-contraction", Rule::Order,
       "(sum (inner (mul a b)))", "(nonempty (inner (mul a (sum b))))", swapsSums},
  Rule{"factor-into-product", Rule::Order,
       "(sum (mul (kept (mul x c)) y))", "(sum (mul (kept x) (kept (mul c y))))",
       scalesOneFactor, keepsNormaliser},
  Rule{"factor-out-of-sum", Rule::Order,
       "(sum (mul (kept (mul x c)) y))", "(scale (sum (mul (kept x) y)) c)",
       scalesInnerSum, keepsNormaliser},
  Rule{"factor-into-sum", Rule::Order,
       "(mul (sum (mul x y)) c)", "(sum (mul x (mul y c)))", scalesFewerElements, keepsNormaliser},
};
// clang-format on

} // namespace

std::span<const Rule> allRules() { return kRules; }

} // namespace luminal::search
