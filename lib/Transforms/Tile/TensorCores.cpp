// --luminal-tensor-cores: sum(expand(a) * expand(b)) on a tile is one mma.
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Transforms/Passes.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALTENSORCORES
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

/// The 16-bit float that `value` is the widening of, if any.
Value narrowSource(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  Type source = cast ? cast.getInput().getType().getElementType() : Type();
  return source && (source.isF16() || source.isBF16()) ? cast.getInput() : Value();
}

void useTensorCores(ReduceOp sum, const Schedule &schedule) {
  auto product = sum.getInput().getDefiningOp<MulOp>();
  if (sum.getKind() != Reduction::Sum || !product || product.getExact() ||
      !sum.getType().getElementType().isF32())
    return;
  Value lhs = stripExpand(product.getLhs()), rhs = stripExpand(product.getRhs());
  if (Value a = narrowSource(lhs), b = narrowSource(rhs);
      !schedule.opaque && a && b && getElementTypeOrSelf(a) == getElementTypeOrSelf(b))
    std::tie(lhs, rhs) = std::pair(a, b);
  else if (!schedule.tf32 && !schedule.opaque)
    return;
  auto fragments = matchFragments(schedule, axesOf(lhs), axesOf(rhs), reducedAxis(product, sum));
  if (!fragments || (axesOf(lhs) | axesOf(rhs)) != axesOf(product))
    return;
  if (fragments->swapped)
    std::swap(lhs, rhs);
  OpBuilder builder(sum);
  sum->replaceAllUsesWith(
      MmaOp::create(builder, sum.getLoc(), sum.getType(), lhs, rhs, sum.getTotal(), false));
}

struct LuminalTensorCores : luminal::impl::LuminalTensorCoresBase<LuminalTensorCores> {
  void runOnOperation() override {
    auto rewrite = [](KernelOp kernel) {
      kernel.walk([&](ReduceOp sum) { useTensorCores(sum, kernel.readSchedule()); });
      eraseDeadOps(*kernel.getBody());
      return success();
    };
    if (failed(forEachKernel(getOperation(), Form::Tiled, rewrite)))
      signalPassFailure();
  }
};

} // namespace
