// Metal's simdgroup matrices, whose elements no thread can reach.
//
// An operand is loaded from shared memory, and its matrices stand in the registers of their
// corners. An accumulator stays in matrices from one matmul to the next. When other work needs an
// element, the warp stores that matrix in its own scratch in shared memory, and each lane reads the
// pair that a fragment's layout gives it.
#include "../Portable.h"
#include "MatrixLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {
namespace {

constexpr int kSide = 8, kMatrixBytes = kSide * kSide * 4;
/// What a lane holds of each matrix, once that is taken apart.
constexpr int kPair = 2;

Type matrixType(Builder &builder, StringRef role) {
  return gpu::MMAMatrixType::get({kSide, kSide}, builder.getF32Type(), role);
}

Point cornerOf(Value tile, Point point) {
  int columns = layoutOf(tile)[0].axis;
  point[columns] -= point[columns] % kPair;
  return point;
}

class Simdgroup final : public MatrixLowering {
public:
  using MatrixLowering::MatrixLowering;

  void multiply(MmaOp mma) override {
    const MatrixInstruction &instruction = mma.getInstruction();
    assert(instruction.m == kSide && instruction.scratchBytes() == kMatrixBytes);
    Value lhs = mma.getLhs(), rhs = mma.getRhs(), accumulator = mma.getAccumulator();
    Fragments fragments = mma.getFragments();
    int m = fragments.m, n = fragments.n, k = fragments.k;
    Values sums = matricesOf(accumulator);
    Point corner{};
    for (int step : startsAlong(lhs, k, instruction.k))
      for (int column : startsAlong(rhs, n, instruction.n))
        for (int row : startsAlong(lhs, m, instruction.m)) {
          corner[k] = step;
          corner[n] = column;
          corner[m] = row;
          Value a = thread.element(lhs, corner), b = thread.element(rhs, corner);
          Value &sum = sums[placeOfMatrix(mma, corner)];
          sum = gpu::SubgroupMmaComputeOp::create(builder, sum.getType(), a, b, sum, UnitAttr(),
                                                  UnitAttr());
        }
    matrices[mma] = sums;
    if (hasMatrices(accumulator))
      return;
    // Adding an accumulator that is in registers afterwards saves its way into matrices.
    for (const Point &point : thread.pointsOf(mma)) {
      Value matmul = thread.element(mma, point);
      Value sum =
          emitReduction(builder, Reduction::Sum, thread.element(accumulator, point), matmul);
      thread.registerOf(mma, point) = sum;
    }
    matrices.erase(mma);
  }

  bool fill(Value tile, const Point &point) override {
    if (isOpaqueOperand(tile))
      loadMatrix(tile.getDefiningOp<ReadOp>(), point);
    else if (matrices.contains(tile))
      takeApart(tile, point);
    else
      return false;
    return true;
  }

  Values flatten(scf::ForOp loop, size_t position, Value tile, bool) override {
    return carriesMatrices(loop, position) ? matricesOf(tile) : thread.elements(tile);
  }

  void restore(scf::ForOp loop, size_t position, Value tile, const Values &values) override {
    if (carriesMatrices(loop, position))
      matrices[tile] = values;
    else
      thread.setElements(tile, values);
  }

private:
  void loadMatrix(ReadOp read, const Point &point) {
    SharedCursor &cursor = thread.cursorOf(read);
    int own = layoutOf(read)[2].axis, k = layoutOf(read)[0].axis;
    bool isFirst = read->use_begin()->getOperandNumber() == 0;
    int outer = cursor.layout.inner == k ? own : k;
    int stride = cursor.layout.offsetOf(AxisBit(outer, 0)).row / cursor.layout.elementBytes;
    Point corner = cornerOf(read, point);
    Value matrix = LoadMatrixOp::create(builder, matrixType(builder, isFirst ? "AOp" : "BOp"),
                                        thread.addressAt(cursor, corner), stride,
                                        outer != (isFirst ? own : k));
    thread.setRun(read, corner, k, {matrix, matrix});
  }

  /// Whether an accumulator is in matrices, or is zero.
  bool hasMatrices(Value accumulator) const {
    return matrices.contains(accumulator) || matchPattern(accumulator, m_AnyZeroFloat());
  }

  /// Zeros for an accumulator that has none.
  Values matricesOf(Value accumulator) {
    if (auto found = matrices.find(accumulator); found != matrices.end())
      return found->second;
    Value zero = arith::ConstantOp::create(builder, builder.getF32FloatAttr(0));
    return Values(
        thread.pointsOf(accumulator).size() / kPair,
        gpu::SubgroupMmaConstantMatrixOp::create(builder, matrixType(builder, "COp"), zero));
  }

  bool carriesMatrices(scf::ForOp loop, size_t position) const {
    auto matmul = loop.getYieldedValues()[position].getDefiningOp<MmaOp>();
    return matmul.getAccumulator() == loop.getRegionIterArgs()[position] &&
           hasMatrices(loop.getInitArgs()[position]);
  }

  /// Matrices are listed as their corners are among the thread's points.
  size_t placeOfMatrix(Value accumulator, const Point &corner) const {
    Layout layout = layoutOf(accumulator);
    size_t place = 0;
    for (int axis : axesOf(accumulator)) {
      int step = axis == layout[0].axis ? kPair : 1;
      place = place * (layout.countRegisters({axis}, schedule.tile) / step) +
              layout.registerOf(corner, {axis}, schedule.tile) / step;
    }
    return place;
  }

  /// Fills the registers of the matrix that `point` lies in.
  void takeApart(Value accumulator, const Point &point) {
    Point corner = cornerOf(accumulator, point);
    auto scaled = [&](Value number, int factor) -> Value {
      return arith::MulIOp::create(builder, number, integer(builder, factor));
    };
    Value warp =
        arith::ShRUIOp::create(builder, thread.indices.threadId(), integer(builder, kLaneBits));
    Value lane =
        arith::AndIOp::create(builder, thread.indices.threadId(), integer(builder, kLaneMask));
    Value scratch = advance(
        builder,
        advance(builder, thread.sharedMemory, integer(builder, scratchStartOf(thread.kernel))),
        scaled(warp, kMatrixBytes));
    StoreMatrixOp::create(builder, matrices[accumulator][placeOfMatrix(accumulator, corner)],
                          scratch);
    WarpBarrierOp::create(builder);
    Values pair = portable::load(builder, {},
                                 advance(builder, scratch, scaled(lane, kMatrixBytes / kWarpSize)),
                                 builder.getF32Type(), kPair);
    WarpBarrierOp::create(builder);
    thread.setRun(accumulator, corner, layoutOf(accumulator)[0].axis, pair);
  }

  DenseMap<Value, Values> matrices;
};

} // namespace

std::unique_ptr<MatrixLowering> createSimdgroup(Thread &thread) {
  return std::make_unique<Simdgroup>(thread);
}

} // namespace luminal::lowering
