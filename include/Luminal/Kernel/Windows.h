// Loads whose positions overlap, as `x[i + k]` does in a depthwise convolution or a pool. Internal.
//
// A thread that has 8 neighbours along `i` and all 7 taps `k` needs 14 elements and not 56. It
// loads those once, in aligned vectors: its part of the tile with a halo.
#ifndef LUMINAL_KERNEL_WINDOWS_H
#define LUMINAL_KERNEL_WINDOWS_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal {

struct Window {
  /// The reduced axis, and the others that it slides along.
  int taps;
  AxisSet sliding;
  /// Along each of those: the elements from one result to the next, and those that one reaches.
  Point steps{}, reaches{};

  /// Whether each thread has all taps.
  bool isHeld(const Kernel &kernel, const Schedule &schedule) const {
    return kernel.axes()[taps].extent == schedule.tile[taps] && schedule.claims[taps] == Layout();
  }
};

/// Nothing unless `load` has one reduced axis, a short one, along which it meets its own elements
/// again.
std::optional<Window> findWindow(const Kernel &kernel, TermId load);

/// What one thread fetches of such a load.
struct Halo {
  double elements = 0, accesses = 0;
  /// The elements of those accesses, used or not.
  double fetched = 0;
};
Halo countHalo(const Kernel &kernel, TermId load, const Window &window, const Layout &layout,
               const Point &tile);
/// Roughly, the elements that a whole block needs.
double countBlockHalo(const Kernel &kernel, TermId load, const Window &window, const Point &tile);

} // namespace luminal

#endif // LUMINAL_KERNEL_WINDOWS_H
