#include "Decay.h"

#include "Algebra/Variance.h"
#include "Sides.h"

#include "Luminal/Kernel/LiveTiles.h"

#include <cmath>

namespace luminal::search {
namespace {

/// Terms, each with the number that it is multiplied by.
using Linear = std::map<TermId, double>;

constexpr int kDeepest = 12;

void addTo(Linear &sum, const Kernel &kernel, TermId id, double factor, AxisSet both,
           int depth = 0) {
  const Term &term = kernel[id];
  if (term.axes.includes(both) && depth < kDeepest) {
    if (term.op == Op::Add) {
      for (TermId operand : term.operands)
        addTo(sum, kernel, operand, factor, both, depth + 1);
      return;
    }
    for (int i = 0; i < 2 && term.op == Op::Mul; ++i)
      if (std::optional<double> number = numberOf(kernel[term.operands[i]]))
        return addTo(sum, kernel, term.operands[1 - i], factor * *number, both, depth + 1);
  }
  sum[id] += factor;
}

/// An accurate e^x takes a whole number of powers of two apart and puts them back. What is left of
/// it here is no more than the rounding of log2(e).
bool cancels(const Kernel &kernel, TermId id, double factor) {
  const Term &term = kernel[id];
  return factor == 0 ||
         (term.op == Op::Cast && term.type == ElementType::F32 &&
          kernel[term.operands[0]].type == ElementType::I8 && std::abs(factor) < 0x1p-23);
}

} // namespace

TermId Decay::powerOf(Draft &draft, TermId exponent) const {
  return draft.apply(Op::Exp2, draft.apply(Op::Mul, exponent, rate));
}

TermId Decay::weightOf(Draft &draft, TermId exponent, TermId reference) const {
  TermId zero = draft.number(draft[exponent].type, 0);
  TermId distance =
      subtract(draft, exponent, draft.select(isMinusInfinity(draft, reference), zero, reference));
  return draft.select(isMinusInfinity(draft, exponent), zero, powerOf(draft, distance));
}

std::pair<Decay::Total, Decay::Total> Decay::scan(Draft &draft, const Label &kind, int axis,
                                                  Total steps) const {
  Label maximum{Op::Max, draft[steps.reference].type};
  TermId earlier = draft.along(Op::PrefixMax, maximum, axis, {steps.reference});
  TermId later = combine(draft, maximum, earlier, steps.reference);
  auto weightIn = [&](TermId reference) {
    return draft.cast(weightOf(draft, reference, later), kind.type);
  };
  TermId step = draft.apply(Op::Mul, steps.sum, weightIn(steps.reference));
  TermId kept = weightIn(earlier), before = draft.along(Op::PrefixSum, kind, axis, {step, kept});
  return {{before, earlier},
          {draft.apply(Op::Add, draft.apply(Op::Mul, before, kept), step), later}};
}

std::optional<Decay> separateDecay(Draft &draft, const std::vector<TermId> &powers, int own,
                                   int scanned) {
  AxisSet both{own, scanned};
  ElementType type = draft[powers[0]].type;
  auto times = [&](TermId id, double factor) {
    return factor == 1 ? id : draft.multiplyUnfused(id, draft.number(type, factor));
  };
  Linear sum;
  for (TermId power : powers)
    addTo(sum, draft, draft[power].operands[0], 1, both);
  std::erase_if(sum, [&](auto entry) { return cancels(draft, entry.first, entry.second); });

  // One part may be a rate of its own, or a distance of positions, times a sum that does separate.
  std::optional<TermId> rate;
  if (sum.size() == 1 && draft[sum.begin()->first].op == Op::Mul) {
    auto [product, factor] = *sum.begin();
    std::vector<TermId> factors = draft[product].operands;
    int side = (draft[factors[0]].axes & both).empty() ? 0 : 1;
    if (!(draft[factors[side]].axes & both).empty())
      return std::nullopt;
    rate = factors[side];
    sum.clear();
    addTo(sum, draft, factors[1 - side], factor, both);
  }
  if (sum.size() == 1)
    if (std::optional<Index> distance = indexOf(draft, sum.begin()->first, draft.ranges())) {
      Index ofTerms = distance->strideOf(scanned) * Index::variable(scanned);
      double factor = sum.begin()->second;
      sum = {{draft.cast(positionOf(draft, ofTerms), type), factor},
             {draft.cast(positionOf(draft, *distance - ofTerms), type), factor}};
    }

  double unit = sum.empty() ? 0 : std::abs(sum.begin()->second);
  std::array<std::optional<TermId>, 2> parts;
  for (auto [id, factor] : sum) {
    if (draft[id].axes.includes(both) || draft[id].varies != draft[id].axes || !std::isnormal(unit))
      return std::nullopt;
    std::optional<TermId> &part = parts[draft[id].axes.contains(scanned)];
    TermId scaled = times(id, factor / unit);
    part = part ? draft.apply(Op::Add, *part, scaled) : scaled;
  }
  if (!parts[0] || !parts[1])
    return std::nullopt;
  if (!rate)
    return Decay{draft.number(type, unit), *parts[0], *parts[1]};
  TermId sign = draft.select(draft.apply(Op::LessThan, *rate, draft.number(type, 0)),
                             draft.number(type, -1), draft.number(type, 1));
  auto withSign = [&](TermId id) { return draft.multiplyUnfused(id, sign); };
  return Decay{times(withSign(*rate), unit), withSign(*parts[0]), withSign(*parts[1])};
}

} // namespace luminal::search
