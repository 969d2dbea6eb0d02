// Chooses the runs of kernels that become megakernels.
#ifndef LUMINAL_SEARCH_MEGAKERNELS_H
#define LUMINAL_SEARCH_MEGAKERNELS_H

#include "Luminal/Search/Plan.h"

#include <functional>

namespace luminal::search {

/// `plans` run in this order, as launches. Those that the model finds clearly faster inside a
/// megakernel are replaced by `planTasks` of their position.
void preferMegakernels(std::vector<const Plan *> &plans, const Rates &rates,
                       const std::function<const Plan &(size_t)> &planTasks);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_MEGAKERNELS_H
