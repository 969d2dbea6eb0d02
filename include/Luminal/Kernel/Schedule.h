// How one kernel is cut into tiles and spread over threads. Internal.
#ifndef LUMINAL_KERNEL_SCHEDULE_H
#define LUMINAL_KERNEL_SCHEDULE_H

#include "Luminal/Kernel/Layout.h"

#include <algorithm>
#include <optional>

namespace luminal {

struct Schedule {
  Point tile{};
  /// Axes whose tiles are blocks. A block loops over the tiles of the others.
  AxisSet grid;
  /// The thread bits that each axis asks for. Axes that no value has together may ask for the same.
  std::array<Layout, kMaxKernelAxes> claims{};
  int warps = 1;
  /// Slots in the ring that a loop's loads run ahead through.
  int stages = 1;
  /// Consecutive blocks take this many tiles of the last grid axis but one, to share the L2 cache.
  int group = 1;
  /// Operands that a loop's products reuse stay in shared memory and not in registers.
  bool keepInShared = false;
  /// The kernel should have registers, even at the price of fewer resident blocks.
  bool needsAllRegisters = false;
  bool tf32 = false;
  /// Four warps at a time multiply with `wgmma`, and tiles move by bulk tensor copies if they can.
  bool warpgroups = false;
  /// A kernel with a producer has at most this many blocks, which take tile after tile. 0: no
  /// limit.
  int persistentBlocks = 0;
  /// Two neighbours along this grid axis form a cluster, and fetch what they share once.
  int clusterAxis = -1;
  /// Its blocks are tasks of a megakernel. With several stages its loads all go through shared
  /// memory, where they can arrive before the task's turn.
  bool task = false;
  /// Tensor cores work on matrices of f32 whose elements no thread can reach: they are only loaded
  /// from shared memory, multiplied and stored there. Nothing is copied asynchronously.
  bool opaque = false;

  int threads() const { return warps * kWarpSize; }
  int threadBits() const { return log2Of(threads()); }
  /// The layout of a value over `axes`, wherever nothing asks for another.
  Layout home(AxisSet axes) const;
  /// The layout of what is reduced along `axis` into a value over `result`.
  Layout reducing(AxisSet result, int axis) const { return home(result).filledFrom(claims[axis]); }

  bool operator==(const Schedule &) const = default;
};

/// In a reduction over the threads of this mask, how many of its lane bits share the reading of the
/// warps' totals. That takes a shuffle for each, which only pays for many warps.
inline int countHelperLanes(unsigned threads) {
  return std::min(std::popcount(threads & kLaneMask),
                  std::max(std::popcount(threads >> kLaneBits) - 2, 0));
}

/// Rows and depth of one `mma.sync` on 16-bit operands. Warps take whole squares of this side.
constexpr int kMmaSide = 16;
/// The side of an opaque matrix. Each warp has room for one in shared memory, to take it apart.
constexpr int kOpaqueSide = 8, kOpaqueBytes = kOpaqueSide * kOpaqueSide * 4;
/// A warpgroup's threads, and the rows and the most columns of its `wgmma`.
constexpr int kGroupThreads = 128, kGroupRows = 64, kMaxGroupColumns = 256;
constexpr int kClusterBlocks = 2;
/// Whether an axis's tiles are sure to pair up.
inline bool hasEvenTiles(std::optional<int64_t> extent, int tile) {
  return extent && divideUp(*extent, tile) % kClusterBlocks == 0;
}
/// A thread's registers where two warpgroups compute beside a producer.
constexpr int kProducerRegisters = 40, kConsumerRegisters = 232;

/// The lanes of a fragment: eight along the rows, and four that hold pairs along the columns.
Layout fragmentRows(int axis);
Layout fragmentColumns(int axis);
/// Whether the lanes form a fragment, and the warps stay outside its square.
bool isFragment(const Layout &layout);

/// A sum over `k` of `lhs(m, k) * rhs(n, k)` on tensor cores.
struct Fragments {
  int m, n, k;
  /// The product's second factor is the one with the rows.
  bool swapped;
  Layout lhs, rhs;
};

/// The fragments of a sum over `k` of a product of values over `first` and `second`, if the
/// schedule puts its result where tensor cores leave it.
std::optional<Fragments> matchFragments(const Schedule &schedule, AxisSet first, AxisSet second,
                                        int k);

/// Whether `wgmma` does this product: the warps lie one under another along its rows.
bool usesWarpgroups(const Schedule &schedule, const Fragments &fragments, int elementBytes);

/// The layout in which threads compute an operand that warpgroups then read from shared memory.
inline Layout spreadOperand(const Schedule &schedule, AxisSet axes, int k) {
  return Layout::coalesced(axes, schedule.tile, k, kVectorBytes / 2, schedule.threadBits());
}

/// A layout that `ldmatrix` can fill from a 16-bit tile, and `stmatrix` can store.
struct MatrixRead {
  bool transposed;
  /// The position bits that tell a matrix's eight rows apart.
  std::array<AxisBit, 3> rows;
  /// The axis along which a register holds two elements.
  int pairAxis;
};
std::optional<MatrixRead> matchMatrixRead(const Layout &layout, const SharedLayout &shared);

} // namespace luminal

#endif // LUMINAL_KERNEL_SCHEDULE_H
