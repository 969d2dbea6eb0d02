// The cost model's cycles as time.
#ifndef LUMINAL_TARGET_TIME_H
#define LUMINAL_TARGET_TIME_H

#include "Luminal/Target/Chip.h"

#include <cmath>

namespace luminal {

inline int64_t nanosecondsOf(double cycles, const Chip &chip) {
  return std::llround(std::clamp(cycles / chip.gigahertz, 0.0, 1e18));
}

} // namespace luminal

#endif // LUMINAL_TARGET_TIME_H
