// --luminal-nest-reductions: a reduction over several axes reduces each row first.

#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALNESTREDUCTIONS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// Keeps the time linear in the graph.
constexpr size_t kMostVisited = 128;

/// Empty if the op is no reduction.
ArrayRef<int64_t> reducedAxesOf(Operation *op) {
  if (auto sum = dyn_cast<SumReduceOp>(op))
    return sum.getAxes();
  auto maximum = dyn_cast<MaxReduceOp>(op);
  return maximum ? maximum.getAxes() : ArrayRef<int64_t>();
}

ArrayRef<int64_t> shapeOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// Those that the op reduces, or that the maximum which it subtracts was taken over.
SmallVector<int64_t> axesOfTotal(Operation *op) {
  auto maximum =
      op->hasAttr(lessMaximumAttrName) ? op->getOperand(1).getDefiningOp<ExpandOp>() : ExpandOp();
  if (!maximum)
    return llvm::to_vector(reducedAxesOf(op));
  return llvm::filter_to_vector(llvm::seq(maximum.getType().getRank()), [&](int64_t axis) {
    return !llvm::is_contained(maximum.getAxes(), axis) && shapeOf(maximum)[axis] != 1;
  });
}

/// The axes of a total that the terms of `reduction` need, if they are some of its own.
SmallVector<int64_t> findRowAxes(Operation *reduction) {
  ArrayRef<int64_t> all = reducedAxesOf(reduction), shape = shapeOf(reduction->getOperand(0));
  auto isSpanning = [&](int64_t axis) { return shape[axis] != 1; };
  auto isReduced = [&](int64_t axis) { return llvm::is_contained(all, axis); };
  SetVector<Value> sources(llvm::from_range, reduction->getOperands());
  for (size_t next = 0; next < std::min(sources.size(), kMostVisited); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || isa<PermuteOp, SliceOp, WindowOp, GatherOp, ScatterOp>(op))
      continue;
    SmallVector<int64_t> axes = axesOfTotal(op);
    if (axes.empty())
      sources.insert_range(sourcesOf(op));
    else if (shapeOf(op->getOperand(0)) == shape && llvm::all_of(axes, isReduced) &&
             llvm::any_of(axes, isSpanning) &&
             llvm::count_if(axes, isSpanning) < llvm::count_if(all, isSpanning))
      return axes;
  }
  return {};
}

template <typename Reduction>
void nest(Reduction reduction) {
  SmallVector<int64_t> rowAxes =
      reduction.getAxes().size() > 1 ? findRowAxes(reduction) : SmallVector<int64_t>();
  if (rowAxes.empty())
    return;
  SmallVector<int64_t> rest;
  for (int64_t axis : reduction.getAxes())
    if (!llvm::is_contained(rowAxes, axis))
      rest.push_back(axis - (llvm::lower_bound(rowAxes, axis) - rowAxes.begin()));

  ImplicitLocOpBuilder builder(reduction.getLoc(), reduction);
  // The rows' sums are partial sums, which must not round to 16 bits.
  bool widens = std::is_same_v<Reduction, SumReduceOp> && isHalf(elementOf(reduction.getType()));
  Value terms =
      widens ? castTo(builder, reduction.getInput(), builder.getF32Type()) : reduction.getInput();
  Value total = Reduction::create(builder, Reduction::create(builder, terms, rowAxes), rest);
  reduction.replaceAllUsesWith(castTo(builder, total, reduction.getType().getElementType()));
  reduction.erase();
}

void reduceRowsFirst(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (fixed.contains(&op))
      continue;
    if (auto sum = dyn_cast<SumReduceOp>(op))
      nest(sum);
    else if (auto maximum = dyn_cast<MaxReduceOp>(op))
      nest(maximum);
  }
}

struct LuminalNestReductions : luminal::impl::LuminalNestReductionsBase<LuminalNestReductions> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), reduceRowsFirst)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
