// Reductions: within a thread, and across threads.
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

/// Whether each element is NaN or has its sign bit clear, going by its last `depth` ops.
static bool hasNoSign(Value value, int depth = 6) {
  value = stripExpand(value);
  if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number)))
    return !number.isNegative();
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return false;
  if (isa<Exp2Op>(op) || (isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1)))
    return true;
  return isa<AddOp, MulOp, RecipOp, SqrtOp, SelectOp>(op) &&
         llvm::all_of(op->getOperands().drop_front(isa<SelectOp>(op)),
                      [&](Value operand) { return hasNoSign(operand, depth - 1); });
}

/// Such floats are ordered as their bits are, and a NaN of either sign is above them all.
void Thread::emitUnsignedMaximum(ReduceOp reduce, ArrayRef<Point> steps) {
  int axis = reducedAxis(reduce.getInput(), reduce);
  Values accumulators = elements(reduce.getAccumulator());
  for (auto [point, accumulator] : llvm::zip(pointsOf(reduce), accumulators)) {
    Value largest;
    for (const Point &step : steps) {
      point[axis] = step[axis];
      Value bits = arith::BitcastOp::create(builder, builder.getI32Type(),
                                            element(reduce.getInput(), point));
      largest = largest ? arith::MaxUIOp::create(builder, largest, bits) : bits;
    }
    accumulator = emitReduction(builder, Reduction::Max, accumulator,
                                arith::BitcastOp::create(builder, accumulator.getType(), largest));
  }
  setElements(reduce, accumulators);
}

void Thread::emit(ReduceOp reduce) {
  Value input = reduce.getInput();
  int axis = reducedAxis(input, reduce);
  std::vector<Point> steps = layoutOf(input).registerPoints({axis}, schedule.tile);
  if (chip.has(kMaximumOfThree) && reduce.getKind() == Reduction::Max &&
      getElementTypeOrSelf(input).isF32() && hasNoSign(input))
    return emitUnsignedMaximum(reduce, steps);
  std::vector<Point> points = pointsOf(reduce);
  Values accumulators = elements(reduce.getAccumulator());
  // The reduced axis is outermost, so that a product's factors are each read once and then die.
  for (const Point &step : steps)
    for (auto [point, accumulator] : llvm::zip(points, accumulators)) {
      point[axis] = step[axis];
      accumulator =
          reduce.getKind() == Reduction::Sum
              ? multiplyAdd(input, accumulator, point)
              : emitReduction(builder, Reduction::Max, accumulator, element(input, point));
    }
  setElements(reduce, accumulators);
}

/// `value` as the lane that differs from this one in `laneMask` has it.
Value Thread::shuffle(Value value, int laneMask) {
  Type type = value.getType(), word = builder.getI32Type();
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 32 && isPortable)
    return gpu::ShuffleOp::create(builder, value, laneMask, kWarpSize, gpu::ShuffleMode::XOR)
        .getShuffleResult();
  if (width == 32) {
    Value everyLane = integer(builder, -1), offset = integer(builder, laneMask);
    return NVVM::ShflOp::create(builder, type, everyLane, value, offset,
                                integer(builder, kLaneMask), NVVM::ShflKind::bfly, UnitAttr());
  }
  Type bits = builder.getIntegerType(width);
  value = builder.createOrFold<arith::BitcastOp>(bits, value);
  if (width < 32) {
    Value wide = shuffle(arith::ExtUIOp::create(builder, word, value), laneMask);
    value = arith::TruncIOp::create(builder, bits, wide);
  } else {
    auto shuffleLowHalf = [&](Value whole) -> Value {
      Value half = shuffle(arith::TruncIOp::create(builder, word, whole), laneMask);
      return arith::ExtUIOp::create(builder, bits, half);
    };
    Value shift = integer(builder, 32, 64), low = shuffleLowHalf(value);
    Value high = shuffleLowHalf(arith::ShRUIOp::create(builder, value, shift));
    value = arith::OrIOp::create(builder, low, arith::ShLIOp::create(builder, high, shift));
  }
  return builder.createOrFold<arith::BitcastOp>(type, value);
}

void Thread::shuffleAccumulators(Reduction kind, unsigned lanes, Values &accumulators) {
  for (int lane = 1; lane < kWarpSize; lane *= 2)
    if (lanes & lane)
      for (Value &accumulator : accumulators)
        accumulator = emitReduction(builder, kind, accumulator, shuffle(accumulator, lane));
}

Value Thread::addSlot(Value offset, unsigned mask, int64_t stride) {
  for (; mask; mask &= mask - 1, stride *= 2) {
    Value shifted = arith::ShRUIOp::create(builder, indices.threadId(),
                                           integer(builder, std::countr_zero(mask)));
    Value set = arith::AndIOp::create(builder, shifted, integer(builder, 1));
    offset = builder.createOrFold<arith::AddIOp>(
        arith::MulIOp::create(builder, set, integer(builder, stride)), offset);
  }
  return offset;
}

/// Every block reads the parts in the same order, so all get the same bits.
void Thread::combineCluster(CombineOp combine) {
  Layout layout = layoutOf(combine);
  SharedCursor cursor = openCursor(combine.getScratch(), {}, layout);
  std::vector<Point> points = pointsOf(combine);
  auto places =
      llvm::map_to_vector(points, [&](const Point &point) { return addressAt(cursor, point); });
  Values parts = elements(combine.getPartial());
  emitIf(builder, indices.isFirstCopy(layout.usedThreadBits()), [&] {
    for (auto [place, part] : llvm::zip(places, parts))
      storeShared(place, toStored(part));
  });
  auto meet = [&] {
    NVVM::ClusterArriveOp::create(builder, UnitAttr());
    NVVM::ClusterWaitOp::create(builder, UnitAttr());
  };
  finishReads();
  meet();
  Type type = combine.getType().getElementType();
  Type remote = LLVM::LLVMPointerType::get(
      builder.getContext(), static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  for (auto [point, place] : llvm::zip(points, places)) {
    Value whole;
    for (int block = 0; block < countClusterBlocks(kernel); ++block) {
      Value address = NVVM::MapaOp::create(builder, remote, place, integer(builder, block));
      Value part = loadShared(cursor.layout, address, type, 1)[0];
      whole = whole ? emitReduction(builder, combine.getKind(), whole, part) : part;
    }
    registerOf(combine, point) = whole;
  }
  // No block may end, or write there again, while another still reads.
  meet();
}

void Thread::emit(CombineOp combine) {
  if (combine.getCluster())
    return combineCluster(combine);
  Reduction kind = combine.getKind();
  unsigned threads = combine.getThreads(), warps = threads & ~kLaneMask;
  Values accumulators = elements(combine.getPartial());
  shuffleAccumulators(kind, threads, accumulators);
  setElements(combine, accumulators);
  Value scratch = combine.getScratch();
  if (!scratch)
    return;

  // Each warp writes its own slot. Then all threads reduce the slots in the same order.
  unsigned helpers = threads & kLaneMask;
  while (std::popcount(helpers) > countHelperLanes(threads))
    helpers &= helpers - 1;
  Layout layout = layoutOf(combine);
  SharedCursor reader = openCursor(scratch, {}, layout), writer = reader;
  int axis = reader.layout.inner, width = reader.layout.vectorWidth(layout);
  auto slotBytes = static_cast<int>(reader.layout.bytes());
  writer.offset = addSlot(writer.offset, warps, slotBytes);
  reader.offset = addSlot(reader.offset, helpers, slotBytes);
  auto starts = llvm::filter_to_vector(pointsOf(combine), [&](const Point &point) {
    return width == 1 || point[axis] % width == 0;
  });
  emitIf(builder, indices.isFirstCopy(layout.usedThreadBits() | warps), [&] {
    for (const Point &point : starts) {
      Values stored = toStored(run(combine, point, axis, width));
      storeShared(addressAt(writer, point), stored);
    }
  });
  emitBarrier();
  Type type = combine.getType().getElementType();
  int slots = 1 << std::popcount(warps), step = 1 << std::popcount(helpers);
  for (const Point &point : starts) {
    auto readSlot = [&](int number) {
      return loadShared(reader.layout, addressAt(reader, point, number * slotBytes), type, width);
    };
    Values whole = readSlot(0);
    for (int number = step; number < slots; number += step)
      for (auto [accumulator, part] : llvm::zip(whole, readSlot(number)))
        accumulator = emitReduction(builder, kind, accumulator, part);
    shuffleAccumulators(kind, helpers, whole);
    setRun(combine, point, axis, whole);
  }
}

} // namespace luminal::lowering
