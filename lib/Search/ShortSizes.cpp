#include "Luminal/Search/Greedy.h"
#include "Luminal/Search/RunTimeSizes.h"
#include "Luminal/Target/Rates.h"

namespace luminal::search {

/// A second plan costs compile time and code, so it must be at least this much faster.
static constexpr double kLeastGain = 2;

/// The run-time sizes of the results. One that is only summed over, as a cache's is, stays long.
static std::set<int> sizesOfResults(const Kernel &kernel) {
  std::set<int> sizes, all = kernel.sizeVariables();
  for (TermId store : kernel.stores)
    for (int axis : kernel[store].axes)
      for (int variable : kernel.axes()[axis].extent.variables())
        if (all.contains(variable))
          sizes.insert(variable);
  return sizes;
}

void specializeForShortSizes(Plan &usual, const Kernel &kernel, const Options &options) {
  std::set<int> sizes = sizesOfResults(kernel);
  if (sizes.empty() || options.randomSeed || !std::isfinite(usual.cycles))
    return;
  double toBeat =
      priceAgain(usual, options, [&](Kernel &each) { each.shortSizes = sizes; }) / kLeastGain;
  if (toBeat < 2 * options.chip.rates->launchCycles)
    return;
  Kernel shortened = kernel;
  shortened.shortSizes = sizes;
  if (Plan plan = planGreedily(shortened, options, toBeat); plan.cycles < toBeat)
    usual.forShortSizes = {std::move(plan)};
}

} // namespace luminal::search
