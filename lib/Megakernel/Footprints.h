// The bytes of a buffer that each task of a step may touch, from the step's index maps.
//
// A block has a box of positions, and an offset is a sum of terms. Each term is taken to run over
// its bounds by itself, so a footprint may be too large, as under a gather, and is never too small.
#ifndef LUMINAL_LIB_MEGAKERNEL_FOOTPRINTS_H
#define LUMINAL_LIB_MEGAKERNEL_FOOTPRINTS_H

#include "Luminal/Kernel/Index.h"

#include <span>

namespace luminal::megakernel {

/// Stands for the size of a buffer that is only known at run time.
constexpr int64_t kEndless = int64_t{1} << 56;

/// Half-open ranges, ascending and apart.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

/// The tasks of a step that touch the same bytes.
struct Touch {
  Runs bytes;
  std::vector<int> tasks;
};

/// As in `#luminal_plan.task`.
struct Tiling {
  std::vector<int64_t> extents, spans;
  std::vector<Index> tiles;
};

/// A task runs the blocks `first`, `first + stride` and so on, below `end` and the step's count.
struct Share {
  int32_t first, stride, end;
};

/// A few consecutive blocks for each task. Without a known count, the `workers` take turns.
std::vector<Share> shareOut(std::optional<int64_t> blocks, int workers);

std::vector<Touch> findTouches(const Tiling &tiling, std::span<const Share> shares,
                               std::span<const Index> offsets, int64_t elements, int elementBytes);

} // namespace luminal::megakernel

#endif // LUMINAL_LIB_MEGAKERNEL_FOOTPRINTS_H
