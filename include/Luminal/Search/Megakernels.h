// Chooses the runs of kernels that become megakernels.
#ifndef LUMINAL_SEARCH_MEGAKERNELS_H
#define LUMINAL_SEARCH_MEGAKERNELS_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// The plans as tasks at the wanted positions, and null at the others.
using PlanTasks = std::function<std::vector<const Plan *>(const std::vector<bool> &wanted)>;

/// `plans` run in this order, as launches. Those that the model finds clearly faster inside a
/// megakernel are replaced by `planTasks` of their position.
void preferMegakernels(std::vector<const Plan *> &plans, const Rates &rates,
                       const PlanTasks &planTasks);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_MEGAKERNELS_H
