// Chooses the runs of kernels that become megakernels.
#ifndef LUMINAL_SEARCH_MEGAKERNELS_H
#define LUMINAL_SEARCH_MEGAKERNELS_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// The plans as tasks at the wanted positions, and null at the others.
using PlanTasks = std::function<std::vector<const Plan *>(const std::vector<bool> &wanted)>;

/// `plans` run in this order, as launches. Those that the model finds clearly faster inside a
/// megakernel are replaced by `planTasks` of their position. One `waits` if it needs what the few
/// before it give.
void preferMegakernels(std::vector<const Plan *> &plans, const std::vector<bool> &waits,
                       const Rates &rates, const PlanTasks &planTasks);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_MEGAKERNELS_H
