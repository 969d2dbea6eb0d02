// A second plan for runs whose sizes are short, such as one token where the usual plan expects
// thousands. Large tiles would then be nearly empty, and leave most of the chip idle.
#ifndef LUMINAL_SEARCH_SHORTSIZES_H
#define LUMINAL_SEARCH_SHORTSIZES_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// The second plan runs where the product of its kernel's `shortSizes` is at most this.
constexpr int kMostShortRows = 16;

/// Gives `usual`, a plan of this kernel, a second one if that is much faster at short sizes.
void specializeForShortSizes(Plan &usual, const Kernel &kernel, const Options &options);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_SHORTSIZES_H
