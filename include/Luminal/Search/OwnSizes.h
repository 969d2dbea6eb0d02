// Kernels that differ only in which of the function's run-time sizes they use are the same kernel,
// as those of layers that each have a cache of their own length are.
#ifndef LUMINAL_SEARCH_OWNSIZES_H
#define LUMINAL_SEARCH_OWNSIZES_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal::search {

/// Numbers the kernel's size variables from the first, in the order that they had, and keeps its
/// terms' numbers. Gives the place that each had among the function's.
std::vector<int> renumberSizes(Kernel &kernel);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_OWNSIZES_H
