// A block's number has these digits, fastest first: its place in its cluster, its place in its
// group, and then the grid axes from the last to the first.
//
// Where loops differ in length along an axis, the chip ends evenly only if its last waves hold
// nothing but short blocks. So a share of the axes before that one comes ahead of it: just enough
// for two waves, since blocks that lie further apart share less in the L2 cache.
#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;

namespace luminal::tile {

/// Two waves of the largest chips, and what a run-time number of tiles is taken to be.
constexpr int64_t kTwoWaves = 256, kTypicalTiles = 16;

SmallVector<Value> locateBlock(ImplicitLocOpBuilder &builder, const Schedule &schedule,
                               SmallVector<Value> counts) {
  auto number = [&](int64_t value) { return arith::ConstantIntOp::create(builder, value, 32); };
  SmallVector<Value> tiles(counts.size(), number(0)), weights(counts.size(), number(1));
  SmallVector<Value> left = counts;
  Value rest = BlockOp::create(builder, builder.getI32Type());
  auto place = [&](int axis, Value digit) {
    tiles[axis] = builder.createOrFold<arith::AddIOp>(
        builder.createOrFold<arith::MulIOp>(digit, weights[axis]), tiles[axis]);
  };
  auto take = [&](int axis, Value radix) {
    place(axis, builder.createOrFold<arith::RemUIOp>(rest, radix));
    rest = builder.createOrFold<arith::DivUIOp>(rest, radix);
    left[axis] = builder.createOrFold<arith::DivUIOp>(left[axis], radix);
    weights[axis] = builder.createOrFold<arith::MulIOp>(weights[axis], radix);
  };
  if (int axis = schedule.clusterAxis; axis >= 0)
    take(axis, schedule.reducesInCluster(axis) ? counts[axis] : number(kClusterBlocks));
  auto takeAheadOf = [&](AxisSet outer) {
    int64_t blocks = 1;
    for (int axis : schedule.grid - outer)
      blocks =
          std::min(kTwoWaves, blocks * getConstantIntValue(counts[axis]).value_or(kTypicalTiles));
    for (; blocks < kTwoWaves && !outer.empty(); outer = outer.without(outer.last())) {
      std::optional<int64_t> count = getConstantIntValue(left[outer.last()]);
      int64_t share = std::min(divideUp(kTwoWaves, std::max<int64_t>(blocks, 1)),
                               count.value_or(kTypicalTiles));
      if (count > 0)
        while (*count % share != 0)
          share = share < kTwoWaves ? share + 1 : *count;
      take(outer.last(), count > 0 ? number(share) : left[outer.last()]);
      blocks *= share;
    }
  };
  if (schedule.grid.size() > 1) {
    int last = schedule.grid.last(), grouped = schedule.grid.without(last).last();
    if (getConstantIntValue(counts[last]) != 1)
      take(grouped, number(std::gcd(getConstantIntValue(left[grouped]).value_or(1),
                                    int64_t{schedule.group})));
  }
  for (AxisSet axes = schedule.grid; !axes.empty(); axes = axes.without(axes.last())) {
    if (!schedule.uneven.empty() && axes.last() == schedule.uneven.first())
      takeAheadOf(axes.without(axes.last()));
    if (axes.size() == 1)
      place(axes.last(), rest);
    else
      take(axes.last(), left[axes.last()]);
  }
  for (int axis : schedule.reversed)
    tiles[axis] = builder.createOrFold<arith::SubIOp>(
        builder.createOrFold<arith::SubIOp>(counts[axis], number(1)), tiles[axis]);
  return tiles;
}

} // namespace luminal::tile
