// Products on matrices whose elements no thread can reach.
//
// An operand is loaded from shared memory, and its matrices stand in the registers of their
// corners. A total stays in matrices from one product to the next. When other work needs an
// element, the warp stores that matrix in its own room in shared memory, and each lane reads the
// pair that a fragment's layout gives it.
#include "Portable.h"
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

/// What a lane holds of each matrix, once that is taken apart.
constexpr int kPair = 2;

static Type matrixType(Builder &builder, StringRef role) {
  return gpu::MMAMatrixType::get({kOpaqueSide, kOpaqueSide}, builder.getF32Type(), role);
}

static Point cornerOf(Value tile, Point point) {
  int columns = layoutOf(tile).moves[0].axis;
  point[columns] -= point[columns] % kPair;
  return point;
}

static int64_t endOfBuffers(KernelOp kernel) {
  int64_t bytes = 0;
  kernel.walk([&](SharedOp shared) {
    auto offset = static_cast<int64_t>(shared.getOffset().value_or(0));
    bytes = std::max(bytes, offset + countBytes(shared));
  });
  return bytes;
}

static int64_t startOfRooms(KernelOp kernel) {
  return divideUp(endOfBuffers(kernel), kVectorBytes) * kVectorBytes;
}

int64_t countSharedBytes(KernelOp kernel) {
  Schedule schedule = kernel.readSchedule();
  if (schedule.opaque &&
      kernel.walk([](MmaOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return startOfRooms(kernel) + schedule.warps * kOpaqueBytes;
  return endOfBuffers(kernel);
}

void Thread::loadMatrix(ReadOp read, const Point &point) {
  SharedCursor &cursor = pendingReads[read].cursor;
  int own = layoutOf(read).moves[2].axis, k = layoutOf(read).moves[0].axis;
  bool isFirst = read->use_begin()->getOperandNumber() == 0;
  int outer = cursor.layout.inner == k ? own : k;
  int stride = cursor.layout.offsetOf(AxisBit(outer, 0)).row / cursor.layout.elementBytes;
  Point corner = cornerOf(read, point);
  Value matrix =
      LoadMatrixOp::create(builder, matrixType(builder, isFirst ? "AOp" : "BOp"),
                           addressAt(cursor, corner), stride, outer != (isFirst ? own : k));
  setRun(read, corner, k, {matrix, matrix});
}

bool Thread::hasMatrices(Value total) const {
  return matrices.contains(total) || matchPattern(total, m_AnyZeroFloat());
}

Values Thread::matricesOf(Value total) {
  if (auto found = matrices.find(total); found != matrices.end())
    return found->second;
  Value zero = arith::ConstantOp::create(builder, builder.getF32FloatAttr(0));
  return Values(pointsOf(total).size() / kPair, gpu::SubgroupMmaConstantMatrixOp::create(
                                                    builder, matrixType(builder, "COp"), zero));
}

bool Thread::carriesMatrices(scf::ForOp loop, size_t position) const {
  auto product = loop.getYieldedValues()[position].getDefiningOp<MmaOp>();
  return schedule.opaque && product && product.getTotal() == loop.getRegionIterArgs()[position] &&
         hasMatrices(loop.getInitArgs()[position]);
}

/// Matrices are listed as their corners are among the thread's points.
size_t Thread::placeOfMatrix(Value total, const Point &corner) const {
  Layout layout = layoutOf(total);
  size_t place = 0;
  for (int axis : axesOf(total)) {
    int step = axis == layout.moves[0].axis ? kPair : 1;
    place = place * (layout.countRegisters({axis}, schedule.tile) / step) +
            layout.registerOf(corner, {axis}, schedule.tile) / step;
  }
  return place;
}

void Thread::takeApart(Value total, const Point &point) {
  Point corner = cornerOf(total, point);
  auto scaled = [&](Value number, int factor) -> Value {
    return arith::MulIOp::create(builder, number, integer(builder, factor));
  };
  auto advance = [&](Value pointer, Value bytes) -> Value {
    return LLVM::GEPOp::create(builder, pointer.getType(), builder.getI8Type(), pointer, bytes);
  };
  Value warp = arith::ShRUIOp::create(builder, indices.threadId(), integer(builder, kLaneBits));
  Value lane = arith::AndIOp::create(builder, indices.threadId(), integer(builder, kLaneMask));
  Value room = advance(advance(sharedMemory, integer(builder, startOfRooms(kernel))),
                       scaled(warp, kOpaqueBytes));
  StoreMatrixOp::create(builder, matrices[total][placeOfMatrix(total, corner)], room);
  WarpBarrierOp::create(builder);
  Values pair = portable::load(builder, {}, advance(room, scaled(lane, kOpaqueBytes / kWarpSize)),
                               builder.getF32Type(), kPair);
  WarpBarrierOp::create(builder);
  setRun(total, corner, layoutOf(total).moves[0].axis, pair);
}

void Thread::emitOpaque(MmaOp mma) {
  Value lhs = mma.getLhs(), rhs = mma.getRhs(), total = mma.getTotal();
  int m = layoutOf(lhs).moves[2].axis, n = layoutOf(rhs).moves[2].axis, k = reducedAxis(lhs, mma);
  Values sums = matricesOf(total);
  Point corner{};
  for (int step : startsAlong(lhs, k, kOpaqueSide))
    for (int column : startsAlong(rhs, n, kOpaqueSide))
      for (int row : startsAlong(lhs, m, kOpaqueSide)) {
        corner[k] = step;
        corner[n] = column;
        corner[m] = row;
        Value a = element(lhs, corner), b = element(rhs, corner);
        Value &sum = sums[placeOfMatrix(mma, corner)];
        sum = gpu::SubgroupMmaComputeOp::create(builder, sum.getType(), a, b, sum, UnitAttr(),
                                                UnitAttr());
      }
  matrices[mma] = sums;
  if (hasMatrices(total))
    return;
  // Adding a total that is in registers afterwards saves its way into matrices.
  for (const Point &point : pointsOf(mma)) {
    Value product = element(mma, point);
    Value sum = emitReduction(builder, Reduction::Sum, element(total, point), product);
    slot(mma, point) = sum;
  }
  matrices.erase(mma);
}

} // namespace luminal::lowering
