// Sums over a tensor that was spread out with zeros, as in a strided transposed convolution.
//
// In y[h] = sum_r x[(h + r) / 2] * w[r], where x counts only if h + r is even, every other term is
// zero. With r = 2 r' + phase, and h = 2 h' + whatever makes that even, none is: each phase is a
// plain convolution with half of the taps.
#include "Rules.h"

#include "Luminal/Search/Axes.h"

#include <numeric>

namespace luminal::search {
namespace {

constexpr int64_t kMostPhases = 16;

/// A factor is zero unless `position + dilation * tap + offset` is a multiple of `stride`.
struct Spread {
  int position;
  size_t digit;
  int64_t stride, dilation, offset;
};

/// The conditions without which a term, or a factor of it, is zero.
void addConditions(const Kernel &kernel, TermId id, std::set<Index> &conditions) {
  const Term &term = kernel[id];
  bool isMasked = term.op == Op::Select && numberOf(kernel[term.operands[2]]) == 0.0;
  if ((term.op == Op::Load || term.op == Op::Holds) && term.operands.empty())
    conditions.insert(kernel.accessOf(term).conditions.begin(),
                      kernel.accessOf(term).conditions.end());
  else if (isMasked || term.op == Op::Cast)
    for (TermId operand : std::span(term.operands).first(1 + isMasked))
      addConditions(kernel, operand, conditions);
}

/// Those that ask for a remainder of 0.
std::set<Index> findDivisibilities(const Kernel &kernel, const Term &sum) {
  std::set<Index> conditions;
  auto factors = factorsOf(kernel, sum);
  addConditions(kernel, factors ? factors->first : sum.operands[0], conditions);
  if (factors)
    addConditions(kernel, factors->second, conditions);
  std::erase_if(conditions, [&](const Index &condition) {
    return condition.countQuotients() == 0 || !condition.axes().contains(sum.axis()) ||
           std::ranges::none_of(condition.terms(), [&](const auto &term) {
             const auto &quotient = term.first.size() == 1 ? term.first[0].quotient : nullptr;
             return quotient && quotient->dividend.axes().size() > 1;
           });
  });
  return conditions;
}

std::optional<TermId> findSpreadSum(const Kernel &kernel) {
  for (TermId id = 0; id < kernel.size(); ++id)
    if (kernel[id].op == Op::Sum && kernel[id].depth == 1 &&
        !findDivisibilities(kernel, kernel[id]).empty())
      return id;
  return std::nullopt;
}

class Phaser {
public:
  Phaser(const Kernel &kernel, TermId sum) : kernel(kernel), sum(sum), summed(kernel[sum].axis()) {}

  /// False if there is nothing to split.
  bool findSpreads() {
    std::set<int64_t> divisors;
    for (TermId id = 0; id < kernel.size(); ++id)
      if (hasAccess(kernel[id].op)) {
        divisors.merge(kernel.accessOf(kernel[id]).offset.divisorsOf(summed));
        for (const Index &condition : kernel.accessOf(kernel[id]).conditions)
          divisors.merge(condition.divisorsOf(summed));
      } else if (hasAxis(kernel[id].op) && id != sum) {
        return false;
      }
    std::optional<Digits> found = Digits::of(kernel.axes()[summed].extent, divisors);
    if (!found || kernel.axes()[summed].limit != 0)
      return false;
    digits = *found;
    for (const Index &condition : findDivisibilities(kernel, kernel[sum]))
      if (std::optional<Spread> spread = match(apart(condition));
          spread && slidesAlone(*spread) && std::ranges::none_of(spreads, [&](const Spread &other) {
            return other.position == spread->position || other.digit == spread->digit;
          }))
        spreads.push_back(*spread);
    return !spreads.empty();
  }

  Offers offer() const {
    int64_t phases = 1;
    bool isEven = true;
    for (const Spread &spread : spreads) {
      phases = std::min(phases * spread.stride, kMostPhases + 1);
      isEven &= digits.extents[spread.digit].isMultipleOf(spread.stride);
    }
    Offers offers;
    // Phases with equally many taps are an axis of one launch.
    for (bool shiftsResults : {false, true})
      if (isEven)
        offers.push_back({build({}, shiftsResults)});
    if (isEven || phases > kMostPhases)
      return offers;
    std::vector<Kernel> &launches = offers.emplace_back();
    for (int64_t phase = 0; phase < phases; ++phase)
      if (Kernel launch = build(phase, false); !launch.stores.empty())
        launches.push_back(std::move(launch));
    return offers;
  }

private:
  /// `index` with the sum's digits as variables, which come after the axes.
  Index apart(const Index &index) const {
    Ranges ranges = kernel.ranges();
    std::vector<Index> names;
    for (const Index &extent : digits.extents) {
      int name = kernel.rank() + static_cast<int>(names.size());
      ranges.setExtent(name, extent);
      names.push_back(Index::variable(name));
    }
    return ranges.substitute(index, summed, digits.join(names));
  }

  /// Whether the sum's terms know the position only together with its tap.
  bool slidesAlone(const Spread &spread) const {
    int tap = kernel.rank() + static_cast<int>(spread.digit);
    Index moved = Index::variable(spread.position) - Index::variable(tap) * spread.dilation;
    auto hasTap = [&](const Index &index) {
      return Ranges().substitute(apart(index), spread.position, moved).axes().contains(tap);
    };
    std::vector<bool> needed = neededBy(kernel, {sum});
    for (TermId id = 0; id < sum; ++id)
      if (const Term &term = kernel[id];
          needed[id] && hasAccess(term.op) && term.axes.contains(spread.position) &&
          (hasTap(kernel.accessOf(term).offset) ||
           std::ranges::any_of(kernel.accessOf(term).conditions, hasTap)))
        return false;
    return true;
  }

  std::optional<Spread> match(const Index &condition) const {
    for (const auto &[product, stride] : condition.terms()) {
      if (product.size() != 1 || !product[0].quotient || product[0].quotient->divisor != stride)
        continue;
      const Index &dividend = product[0].quotient->dividend;
      AxisSet axes = dividend.axes();
      if (axes.size() != 2 || axes.first() >= kernel.rank() || axes.last() < kernel.rank())
        continue;
      Spread spread{axes.first(), static_cast<size_t>(axes.last() - kernel.rank()), stride,
                    dividend.strideOf(axes.last()).constantTerm(), dividend.constantTerm()};
      bool isPlain = condition == Index(product, stride) - dividend &&
                     dividend == Index::variable(axes.first()) +
                                     Index::variable(axes.last()) * spread.dilation + spread.offset;
      if (isPlain && spread.dilation > 0 && std::gcd(spread.dilation, stride) == 1 &&
          digits.extents[spread.digit].asConstant() &&
          std::ranges::all_of(kernel.stores, [&](TermId store) {
            return kernel[store].axes.contains(spread.position);
          }))
        return spread;
    }
    return std::nullopt;
  }

  /// One phase, or all as further axes. With `shiftsResults` all phases of a position read the same
  /// elements, for which the results start before 0 and end after their axis.
  Kernel build(std::optional<int64_t> only, bool shiftsResults) const {
    Draft draft(kernel);
    Digits fewer = digits;
    std::vector<Index> phases, positions;
    for (const Spread &spread : spreads) {
      Index phase = only ? *only % spread.stride : Index::variable(draft.addAxis({spread.stride}));
      only = only ? std::optional(*only / spread.stride) : only;
      const Ranges &ranges = draft.ranges();
      Index &taps = fewer.extents[spread.digit];
      taps = ranges.ceilDiv(taps - phase.asConstant().value_or(0), spread.stride);
      Index first = Index(-spread.offset) - phase * spread.dilation;
      // The first result of each phase is before `stride`.
      first = shiftsResults ? first - ranges.floorDiv(ranges.bounds(first).high, spread.stride) *
                                          spread.stride
                            : ranges.mod(first, spread.stride);
      Index count = ranges.ceilDiv(kernel.axes()[spread.position].extent - ranges.bounds(first).low,
                                   spread.stride);
      if (count.asConstant().value_or(1) <= 0)
        return {};
      phases.push_back(phase);
      positions.push_back(Index::variable(draft.addAxis({count})) * spread.stride + first);
    }

    Replacements sums{{sum, draft.number(kernel[sum].type, 0)}};
    if (Index count = product(fewer.extents); count != 0) {
      Label label = kernel[sum];
      label.payload = count == 1 ? 0 : draft.addAxis({count});
      std::vector<Index> taps =
          fewer.split(draft.ranges(), count == 1 ? 0 : Index::variable(label.axis()));
      for (size_t i = 0; i < spreads.size(); ++i)
        taps[spreads[i].digit] = taps[spreads[i].digit] * spreads[i].stride + phases[i];
      std::vector<TermId> terms = draft.at(kernel[sum].operands, summed, digits.join(taps));
      // A position outside its axis reads nothing that no other does.
      for (size_t i = 0; i < spreads.size(); ++i) {
        const Spread &spread = spreads[i];
        Index place = positions[i] + taps[spread.digit] * spread.dilation;
        Index last = kernel.axes()[spread.position].extent - 1 +
                     (digits.extents[spread.digit] - 1) * spread.dilation;
        terms = draft.at(terms, spread.position, positions[i], {place, last - place});
      }
      sums[sum] = count == 1 ? terms[0] : draft.add(label, terms);
    }
    draft.replaceInStores(sums);
    for (size_t i = 0; i < spreads.size(); ++i)
      draft.stores =
          draft.at(draft.stores, spreads[i].position, positions[i],
                   {positions[i], kernel.axes()[spreads[i].position].extent - 1 - positions[i]});
    return draft.finish()[0];
  }

  const Kernel &kernel;
  TermId sum;
  int summed;
  Digits digits;
  std::vector<Spread> spreads;
};

} // namespace

Offers splitByPhase(const Kernel &form, const Kernel &) {
  if (!findSpreadSum(form))
    return {};
  Kernel apart = splitAxes(form);
  std::optional<TermId> sum = findSpreadSum(apart);
  if (!sum)
    return {};
  Phaser phaser(apart, *sum);
  return phaser.findSpreads() ? phaser.offer() : Offers();
}

} // namespace luminal::search
