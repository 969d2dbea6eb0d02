// Finds a kernel's schedule by descending the cost model from a few starting points.
#ifndef LUMINAL_SEARCH_SCHEDULING_SCHEDULER_H
#define LUMINAL_SEARCH_SCHEDULING_SCHEDULER_H

#include "Luminal/Search/Scheduling/ScheduleSpace.h"

#include <random>

namespace luminal::search {

/// The same numbers on every machine, for a `subject` such as a kernel's key.
std::mt19937 randomFor(const std::string &subject, unsigned seed);

/// `Broad` descends in every family, by single moves only.
enum class Effort : uint8_t { Deep, Broad };

/// Less effort goes into schedules that are far slower than `toBeat` cycles.
Scheduled findSchedule(const Kernel &kernel, const Options &options, double toBeat,
                       Effort effort = Effort::Deep);

/// Takes the best single move until none helps, leaving the `held` knobs as they are.
Setting settle(ScheduleSpace &space, Setting setting, const std::set<int> &held = {});

} // namespace luminal::search

#endif // LUMINAL_SEARCH_SCHEDULING_SCHEDULER_H
