// Chooses a kernel's axes: which are split, which are one axis, and which are merged.
#ifndef LUMINAL_SEARCH_AXES_H
#define LUMINAL_SEARCH_AXES_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal::search {

/// The kernel with each axis split where that removes a division.
Kernel splitAxes(const Kernel &kernel);

/// The kernel with its reductions' axes apart from its stores' axes, and, where that differs, with
/// them shared, so that a row is read once for both.
std::vector<Kernel> chooseAxes(const Kernel &kernel);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_AXES_H
