// A tile's prefixes. Going up through the bits of a position, neighbouring runs learn what lies
// before them in their pair and add up their totals: in registers, by shuffles, or through shared
// memory, as the layout has that bit. Coming down, each run adds what lay before its pair.
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

/// `a` and then `b`, either of which may be empty.
static Run join(Builder &builder, Reduction kind, Run a, Run b) {
  if (!a.total || !b.total)
    return a.total ? a : b;
  auto rescaled = [&](Value value) -> Value {
    return value && b.factor ? arith::MulFOp::create(builder, value, b.factor) : value;
  };
  return {emitReduction(builder, kind, rescaled(a.total), b.total), rescaled(a.factor)};
}

/// Without `otherwise`, it is a run that changes no total.
static Run choose(Builder &builder, Reduction kind, Value condition, Run run, Run otherwise = {}) {
  Type type = run.total.getType();
  auto select = [&](Value own, Value other, TypedAttr neutral) -> Value {
    return arith::SelectOp::create(builder, condition, own,
                                   other ? other : arith::ConstantOp::create(builder, neutral));
  };
  return {select(run.total, otherwise.total, identityOf(kind, type)),
          run.factor ? select(run.factor, otherwise.factor, builder.getOneAttr(type)) : Value()};
}

std::vector<Run> Thread::scanWarps(ScanOp scan, std::vector<Run> &runs) {
  int axis = reducedAxis(scan.getInput(), scan.getNext());
  Layout layout = layoutOf(scan.getInput());
  unsigned warps = layout.threadBitsOn(axis) & ~kLaneMask;
  int count = 1 << std::popcount(warps);
  SharedCursor reader = openCursor(scan.getScratch(), {}, layoutOf(scan.getNext())),
               writer = reader;
  auto slotBytes = static_cast<int>(reader.layout.bytes());
  writer.offset = addSlot(writer.offset, warps, slotBytes);
  std::vector<Point> lines = pointsOf(scan.getNext());
  size_t perLine = runs.size() / lines.size();
  // The factors come after all totals.
  auto addressOf = [&](SharedCursor &cursor, size_t run, int warp, bool ofFactor) {
    return addressAt(cursor, lines[run / perLine],
                     (static_cast<int>(run % perLine + ofFactor * perLine) * count + warp) *
                         slotBytes);
  };
  emitIf(builder, indices.isFirstCopy(layoutOf(scan.getNext()).usedThreadBits() | warps), [&] {
    for (auto [number, run] : llvm::enumerate(runs))
      for (bool ofFactor : {false, true})
        if (Value part = ofFactor ? run.factor : run.total) {
          Values stored = toStored(part);
          storeShared(addressOf(writer, number, 0, ofFactor), stored);
        }
  });
  emitBarrier();

  Value own = addSlot(integer(builder, 0), warps, 1);
  std::vector<Run> before(runs.size());
  for (size_t number = 0; number < runs.size(); ++number) {
    Run &all = runs[number];
    Type type = std::exchange(all, {}).total.getType();
    for (int warp = 0; warp < count; ++warp) {
      auto load = [&](bool ofFactor) {
        return loadShared(reader.layout, addressOf(reader, number, warp, ofFactor), type, 1)[0];
      };
      all = join(builder, scan.getKind(), all,
                 {load(false), scan.getRescale() ? load(true) : Value()});
      before[number] =
          choose(builder, scan.getKind(), isEqual(builder, own, warp + 1), all, before[number]);
    }
  }
  return before;
}

/// What lies before each of this thread's runs of `1 << bit` positions, line by line.
std::vector<Run> Thread::scanFrom(ScanOp scan, int bit, const std::vector<Run> &runs) {
  Reduction kind = scan.getKind();
  int axis = reducedAxis(scan.getInput(), scan.getNext());
  Layout layout = layoutOf(scan.getInput());
  unsigned owned = layout.ownedBits(axis) >> bit;
  std::vector<Run> before, wider;
  if (owned == 0) {
    Values accumulators = elements(scan.getAccumulator());
    for (auto [number, run] : llvm::enumerate(runs)) {
      Value &accumulator = accumulators[number * accumulators.size() / runs.size()];
      before.push_back({accumulator});
      accumulator = join(builder, kind, before.back(), run).total;
    }
    setElements(scan.getNext(), accumulators);
    return before;
  }

  int bits = std::countr_zero(owned), threadBit = 0;
  while (bits == 0 && layout[threadBit] != AxisBit(axis, bit))
    ++threadBit;
  if (bits > 0) {
    wider.resize(runs.size() >> bits);
    for (auto [number, run] : llvm::enumerate(runs)) {
      Run &whole = wider[number >> bits];
      before.push_back(std::exchange(whole, join(builder, kind, whole, run)));
    }
  } else if (threadBit < kLaneBits) {
    bits = 1;
    Value isLater = isEqual(builder, addSlot(integer(builder, 0), 1U << threadBit, 1), 1);
    for (Run run : runs) {
      Run other{shuffle(run.total, 1 << threadBit),
                run.factor ? shuffle(run.factor, 1 << threadBit) : Value()};
      before.push_back(choose(builder, kind, isLater, other));
      // Only factors make the order matter.
      if (run.factor)
        std::tie(run, other) = std::pair{choose(builder, kind, isLater, other, run),
                                         choose(builder, kind, isLater, run, other)};
      wider.push_back(join(builder, kind, run, other));
    }
  } else {
    bits = std::countr_one(owned);
    wider = runs;
    before = scanWarps(scan, wider);
  }
  std::vector<Run> outside = scanFrom(scan, bit + bits, wider);
  for (auto [number, own] : llvm::enumerate(before))
    own = join(builder, kind, outside[number * wider.size() / runs.size()], own);
  return before;
}

void Thread::emit(ScanOp scan) {
  int axis = reducedAxis(scan.getInput(), scan.getNext());
  std::vector<Point> points;
  std::vector<Run> terms;
  for (Point point : pointsOf(scan.getNext()))
    for (const Point &step : layoutOf(scan.getInput()).registerPoints({axis}, schedule.tile)) {
      point[axis] = step[axis];
      points.push_back(point);
      terms.push_back({element(scan.getInput(), point),
                       scan.getRescale() ? element(scan.getRescale(), point) : Value()});
    }
  for (auto [point, prefix] : llvm::zip(points, scanFrom(scan, 0, terms)))
    registerOf(scan.getPrefix(), point) = prefix.total;
}

} // namespace luminal::lowering
