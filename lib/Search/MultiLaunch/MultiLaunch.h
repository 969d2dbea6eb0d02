// Rules that turn one kernel into others, which run one after another.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_MULTILAUNCH_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_MULTILAUNCH_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal::search {

struct MultiLaunch {
  std::string rule;
  /// All have the same buffers: the original's, and then new ones. Each is searched by itself.
  std::vector<Kernel> kernels;
};

/// The ways to take apart one form of a kernel whose axes are chosen. `source` is that kernel as it
/// was before the algebra.
std::vector<MultiLaunch> findMultiLaunches(const Kernel &form, const Kernel &source);

/// Whether it has a scan in the quadratic form, with unbounded axes on both sides of the mask.
bool hasUnboundedScan(const Kernel &form);

/// Whether its work grows with the square of a run-time size, where launches could make it linear.
/// The model's guess of that size cannot price this.
bool hidesQuadraticWork(const Kernel &form);

/// Whether it adds atomically for an ordered scatter, where launches could add in a fixed order.
bool addsOutOfOrder(const Kernel &form);

/// Whether a plan should have it only if there is no other.
inline bool isLastResort(const Kernel &form) {
  return hidesQuadraticWork(form) || addsOutOfOrder(form);
}

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_MULTILAUNCH_H
