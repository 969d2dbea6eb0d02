#include "Thread.h"

#include "Luminal/Dialect/Tile/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

/// A tile's number as a function of the block's, which is variable 0. Nothing if it depends on
/// more.
static std::optional<Index> readTileNumber(Value number) {
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return *constant;
  Operation *op = number.getDefiningOp();
  if (isa_and_present<BlockOp>(op))
    return Index::variable(0);
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp, arith::RemUIOp>(
          op))
    return std::nullopt;
  std::optional<Index> a = readTileNumber(op->getOperand(0)), b = readTileNumber(op->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return isa<arith::AddIOp>(op) ? *a + *b : *a - *b;
  if (isa<arith::MulIOp>(op))
    return *a * *b;
  if (b->asConstant().value_or(0) <= 0)
    return std::nullopt;
  return isa<arith::DivUIOp>(op) ? Ranges().floorDiv(*a, *b) : Ranges().mod(*a, *b);
}

static int64_t countEarlyBytes(KernelOp kernel) {
  int64_t bytes = 0;
  for (Operation &op : *kernel.getBody()) {
    if (isa<AwaitProducersOp>(op))
      break;
    if (auto write = dyn_cast<WriteOp>(op))
      bytes += sharedLayoutOf(write.getBuffer()).bytes();
  }
  return bytes;
}

plan::TaskAttr describeTask(KernelOp kernel) {
  int rank = kernel.getRank(), indices = 0;
  Schedule schedule = kernel.readSchedule();
  SmallVector<int64_t> extents, spans(rank), operands;
  for (const Index &extent : readMap(kernel.getExtents(), 0))
    extents.push_back(extent.asConstant().value_or(-1));
  std::vector<Index> tiles(rank), offsets;
  std::set<std::pair<int64_t, Index>> seen;
  kernel.walk([&](MappedOp access) {
    if (!isa<LoadOp, StoreOp>(*access))
      return;
    AxisSet axes = axesOf(access.getTensor());
    for (int axis : schedule.grid &axes)
      if (std::optional<Index> tile = readTileNumber(access.getTiles()[axes.positionOf(axis)])) {
        tiles[axis] = *tile;
        spans[axis] = schedule.tile[axis];
      }
    Value buffer = access->getOperand(isa<StoreOp>(*access) ? 1 : 0);
    auto [entry, isNew] =
        seen.emplace(cast<BlockArgument>(buffer).getArgNumber(), readMap(access)[0]);
    if (isNew) {
      operands.push_back(entry->first);
      offsets.push_back(entry->second);
      indices = std::max(indices, static_cast<int>(access.getIndices().size()));
    }
  });

  MLIRContext *context = kernel.getContext();
  auto work = kernel->getAttrOfType<IntegerAttr>(workCyclesAttrName);
  auto list = [&](ArrayRef<int64_t> numbers) { return DenseI64ArrayAttr::get(context, numbers); };
  int sizes = static_cast<int>(kernel.getSizes().size());
  return plan::TaskAttr::get(
      context, work ? static_cast<int64_t>(work.getValue().getLimitedValue(INT64_MAX)) : 0,
      countEarlyBytes(kernel), list(extents), list(spans),
      AffineMapAttr::get(buildMap(context, tiles, 1, 0, 0)), list(operands),
      AffineMapAttr::get(buildMap(context, offsets, rank, indices, sizes)));
}

} // namespace luminal::lowering
