// Reductions that ask how values compare with their own maximum, as an argmax does.
//
//   r = max(x)      t = max(select(x < r, lowest, g))
//
// Both fit in one pass: compare with the maximum so far, and forget t whenever that moves. Programs
// spell the mask in many ways, with NaN in mind or not. But comparisons see only the order of x, r
// and some constants, so trying every order tells what any of them means.
#include "Constants.h"
#include "Rules.h"

#include "Luminal/Kernel/LiveTiles.h"

namespace luminal::search {
namespace {

/// The comparisons in some terms that have only ±x, ±max(x) and constants on their sides.
class Comparisons {
public:
  Comparisons(Algebra &algebra, TermId terms, TermId maximum)
      : algebra(algebra), kernel(algebra.kernel), terms(terms), maximum(maximum),
        values(kernel[maximum].operands[0]) {
    std::set<TermId> seen{terms};
    for (std::vector<TermId> pending{terms}; !pending.empty();) {
      TermId id = pending.back();
      pending.pop_back();
      const Term &term = kernel[id];
      if (term.op == Op::LessThan && sideOf(term.operands[0]) && sideOf(term.operands[1]))
        found.push_back(id);
      else if (isPointwise(term))
        for (TermId operand : term.operands)
          if (seen.insert(operand).second)
            pending.push_back(operand);
    }
  }

  /// In rising order, with two numbers between any constants, and NaN last.
  std::vector<double> listSamples() const {
    std::set<double> constants{0}, samples{-INFINITY, INFINITY};
    for (TermId comparison : found)
      for (TermId operand : kernel[comparison].operands)
        if (double number = sideOf(operand).value_or(Side()).constant; std::isfinite(number))
          constants.insert({number, -number});
    double last = 2 * *constants.begin() - 3;
    for (double number : constants) {
      samples.insert({std::lerp(last, number, 0.25), std::lerp(last, number, 0.75), number});
      last = number;
    }
    samples.insert({1.5 * last + 1, 2 * last + 2});
    std::vector<double> all(samples.begin(), samples.end());
    if (isFloat(kernel[values].type))
      all.push_back(NAN);
    return all;
  }

  /// What the terms are where x and its maximum have these values.
  TermId termsAt(double value, double top) {
    Replacements known;
    for (TermId comparison : found) {
      auto side = [&](int i) {
        Side own = sideOf(kernel[comparison].operands[i]).value_or(Side());
        return own.ofValues != 0    ? own.ofValues * value
               : own.ofMaximum != 0 ? own.ofMaximum * top
                                    : own.constant;
      };
      known[comparison] = kernel.number(ElementType::I1, side(0) < side(1));
    }
    return simplified(kernel, terms, known);
  }

  /// The terms with the maximum in the place of x.
  TermId termsOfMaximum() {
    Replacements known;
    for (TermId comparison : found) {
      std::vector<TermId> sides = kernel[comparison].operands;
      for (TermId &side : sides)
        if (double sign = sideOf(side).value_or(Side()).ofValues; sign != 0)
          side = kernel.cast(
              sign > 0 ? maximum
                       : kernel.apply(Op::Mul, maximum, kernel.number(kernel[maximum].type, -1)),
              kernel[side].type);
      known[comparison] = kernel.apply(Op::LessThan, sides[0], sides[1]);
    }
    return simplified(kernel, terms, known);
  }

  bool isWorthTrying() const { return !found.empty() && found.size() <= kMostComparisons; }

private:
  static constexpr size_t kMostComparisons = 12;

  struct Side {
    double ofValues = 0, ofMaximum = 0, constant = 0;
  };

  /// 1 or -1 if `id` is that times `base`, and else 0.
  double signOf(TermId id, TermId base) const {
    auto multiplesOf = [&](TermId term) {
      std::map<TermId, double> multiples{{algebra.leaderOf(term), 1}};
      for (const Multiple &multiple : algebra.factsOf(term).multiples)
        if (std::abs(multiple.factor) == 1)
          multiples.emplace(algebra.leaderOfClass(multiple.base), multiple.factor);
      return multiples;
    };
    std::map<TermId, double> own = multiplesOf(id);
    for (auto [common, sign] : multiplesOf(base))
      if (own.contains(common))
        return own[common] * sign;
    return 0;
  }

  std::optional<Side> sideOf(TermId id) const {
    if (std::optional<double> number = numberOf(kernel[id]))
      return Side{.constant = *number};
    Side side{signOf(id, values), signOf(id, maximum)};
    return side.ofValues != 0 || side.ofMaximum != 0 ? std::optional(side) : std::nullopt;
  }

  Algebra &algebra;
  Kernel &kernel;
  TermId terms, maximum, values;
  std::vector<TermId> found;
};

/// The terms in each of the ways that x can stand to its maximum.
struct Cases {
  TermId below = kNoTerm, equal = kNoTerm;
  /// Where the maximum is NaN: x is so too, or is not.
  TermId atNan = kNoTerm, besideNan = kNoTerm;
};

std::optional<Cases> findCases(Comparisons &comparisons) {
  Cases cases;
  std::vector<double> samples = comparisons.listSamples();
  for (size_t top = 0; top < samples.size(); ++top)
    for (size_t value = 0; value <= top; ++value) {
      TermId &known = std::isnan(samples[top]) ? (value == top ? cases.atNan : cases.besideNan)
                                               : (value == top ? cases.equal : cases.below);
      TermId own = comparisons.termsAt(samples[value], samples[top]);
      if (known != kNoTerm && known != own)
        return std::nullopt;
      known = own;
    }
  return cases;
}

bool isNeverAbove(Kernel &kernel, TermId low, TermId high) {
  std::optional<Index> less = indexOf(kernel, low, kernel.ranges()),
                       more = indexOf(kernel, high, kernel.ranges());
  return low == lowestOf(kernel, kernel[low].type) ||
         (less && more && kernel.ranges().isNonNegative(*more - *less));
}

TermId foldWinners(Kernel &kernel, const Label &outer, TermId maximum, const Cases &cases) {
  Term inner = kernel[maximum];
  auto soFar = [&](Op op) { return kernel.add({op, inner.type, inner.payload}, inner.operands); };
  auto less = [&](TermId a, TermId b) { return kernel.apply(Op::LessThan, a, b); };
  auto number = [&](double value) { return kernel.number(inner.type, value); };
  auto isNumber = [&](TermId id) {
    return kernel.apply(Op::Add, less(id, number(INFINITY)), less(number(0), id));
  };
  TermId running = soFar(Op::RunningMax);
  bool nanWins = cases.atNan != cases.besideNan;
  auto loses = [&](TermId id) {
    if (!nanWins)
      return less(id, running);
    // Beside a NaN these two comparisons ask whether it is a number.
    TermId isOrdinary = isNumber(running), infinity = number(INFINITY);
    return kernel.apply(Op::Add, less(id, kernel.select(isOrdinary, running, infinity)),
                        less(kernel.select(isOrdinary, infinity, number(0)), id));
  };
  TermId terms = kernel.select(loses(inner.operands[0]), lowestOf(kernel, outer.type), cases.equal);
  TermId folded =
      kernel.add({Op::FoldMax, outer.type, outer.payload}, {terms, loses(soFar(Op::PreviousMax))});
  if (nanWins || !isFloat(inner.type))
    return folded;
  TermId all = cases.atNan;
  if (kernel[all].axes.contains(outer.axis()))
    all = kernel.add(outer, {all});
  return kernel.select(isNumber(maximum), folded, all);
}

std::vector<TermId> maximaAlong(const Algebra &algebra, int axis) {
  std::vector<TermId> maxima;
  for (TermId id = 0; id < algebra.countKnownTerms(); ++id)
    if (const Term &term = algebra.kernel[id];
        term.op == Op::Max && term.axis() == axis && term.type != ElementType::I1)
      maxima.push_back(id);
  return maxima;
}

} // namespace

bool deriveOnlineMaximum(Match &match) {
  Kernel &kernel = match.algebra.kernel;
  Label outer = *match.find("max");
  std::vector<bool> needed = neededBy(kernel, {match["terms"]});
  for (TermId maximum : maximaAlong(match.algebra, outer.axis())) {
    if (!needed[maximum])
      continue;
    Comparisons comparisons(match.algebra, match["terms"], maximum);
    std::optional<Cases> cases =
        comparisons.isWorthTrying() ? findCases(comparisons) : std::nullopt;
    if (!cases || cases->below == cases->equal ||
        !isNeverAbove(kernel, cases->below, cases->equal) ||
        (cases->atNan != cases->besideNan &&
         (cases->atNan != cases->equal || cases->besideNan != cases->below)) ||
        kernel[cases->equal].depth >= kernel[maximum].depth ||
        (cases->atNan != kNoTerm && kernel[cases->atNan].depth >= kernel[maximum].depth))
      continue;
    match.terms.emplace_back("folded", foldWinners(kernel, outer, maximum, *cases));
    return true;
  }
  return false;
}

bool deriveAnyFromMaximum(Match &match) {
  const Kernel &kernel = match.algebra.kernel;
  for (TermId maximum : maximaAlong(match.algebra, match.find("max")->axis())) {
    Comparisons comparisons(match.algebra, match["terms"], maximum);
    if (!comparisons.isWorthTrying() || !isFloat(kernel[maximum].type) ||
        neededBy(kernel, {match["terms"]})[maximum])
      continue;
    // The mask must fail at -inf, and hold for good once it holds.
    std::vector<double> holds = mapToVector(comparisons.listSamples(), [&](double value) {
      return numberOf(kernel[comparisons.termsAt(value, value)]).value_or(-1);
    });
    if (holds.front() == 0 && std::ranges::is_sorted(holds)) {
      match.terms.emplace_back("top", comparisons.termsOfMaximum());
      return true;
    }
  }
  return false;
}

} // namespace luminal::search
