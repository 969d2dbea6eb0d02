// How the search treats the sizes that are known only at run time.
#ifndef LUMINAL_SEARCH_RUNTIMESIZES_H
#define LUMINAL_SEARCH_RUNTIMESIZES_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// The second plan runs where the product of its kernel's `shortSizes` is at most this.
constexpr int kMostShortRows = 16;

/// Gives `usual`, a plan of this kernel, a second one if that is much faster at short sizes, such
/// as one token where it expects thousands. Large tiles would then leave most of the chip idle.
void specializeForShortSizes(Plan &usual, const Kernel &kernel, const Options &options);

/// Numbers the kernel's size variables from the first, in the order that they had, and keeps its
/// terms' numbers. Gives the place that each had among the function's. So layers that each have a
/// cache of their own length share their kernels.
std::vector<int> renumberSizes(Kernel &kernel);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_RUNTIMESIZES_H
