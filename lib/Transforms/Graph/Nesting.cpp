// --luminal-nest-reductions: a reduction over several axes reduces each row first.

#include "../Softmax/Scores.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALNESTREDUCTIONS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// Keeps the time linear in the graph.
constexpr size_t kMostVisited = 128;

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

/// The axes of a total that `terms` need, if they are some of `all`.
SmallVector<int64_t> findRowAxes(Value terms, ArrayRef<int64_t> all) {
  ArrayRef<int64_t> shape = shapeOf(terms);
  auto isSpanning = [&](int64_t axis) { return shape[axis] != 1; };
  auto isReduced = [&](int64_t axis) { return llvm::is_contained(all, axis); };
  SetVector<Value> sources;
  sources.insert(terms);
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
  if (reduction.getAxes().size() < 2)
    return;
  SmallVector<int64_t> rowAxes = findRowAxes(reduction.getInput(), reduction.getAxes());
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

/// Whether the op has the operand's elements as factors, at their own places.
bool isLinearIn(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (auto product = dyn_cast<MulOp>(op))
    return !product.getExact() || operand.getOperandNumber() == 0;
  return keepsOrZeroes(operand) || (operand.getOperandNumber() == 0 && keepsSpanningAxes(op));
}

/// Σ w·(Σ t) = Σ w·t, where the outer sum runs over rows of t that need a total, and over more.
/// The gradient of a bias's parameter has this form, and its inner sum is as large as the bias.
class SumMerger {
public:
  SumMerger(SumReduceOp outer, const DenseSet<Operation *> &fixed) : outer(outer), fixed(fixed) {}

  void run(ImplicitLocOpBuilder &builder, SizeResolver &resolver) {
    if (!findInner(outer.getInput()))
      return;
    Type own = outer.getType().getElementType(), wide = own.isF64() ? own : builder.getF32Type();
    auto reshape = [&](Value tensor, Value like) {
      auto [shape, dynamic] = decomposeMixedValues(resolver.getSizes(like));
      return builder.createOrFold<ReshapeOp>(
          RankedTensorType::get(shape, getElementTypeOrSelf(tensor)), tensor, dynamic);
    };
    auto spread = [&](Value tensor) {
      return builder.createOrFold<ExpandOp>(
          inner.getInput().getType().clone(getElementTypeOrSelf(tensor)), reshape(tensor, inner),
          keptAxes(), dynamicSizes(builder, resolver, inner.getInput()));
    };
    Value terms = castTo(builder, inner.getInput(), wide);
    for (OpOperand *step : path) {
      if (auto choice = dyn_cast<SelectOp>(step->getOwner())) {
        SmallVector<Value> operands(
            3, expandLike(builder, resolver, scalarOf(builder, wide, 0), terms));
        operands[0] = spread(choice.getMask());
        operands[step->getOperandNumber()] = terms;
        terms = SelectOp::create(builder, terms.getType(), operands);
      }
      auto product = dyn_cast<MulOp>(step->getOwner());
      if (!product)
        continue;
      Value other = spread(castTo(builder, sourcesOf(product)[1 - step->getOperandNumber()], wide));
      if (product.getExact())
        other = RecipOp::create(builder, other.getType(), other);
      terms = MulOp::create(builder, terms.getType(), terms, other, product.getExact());
    }
    llvm::append_range(axes, inner.getAxes());
    llvm::sort(axes);
    auto merged = SumReduceOp::create(builder, terms, axes);
    outer.replaceAllUsesWith(reshape(castTo(builder, merged, own), outer));
  }

private:
  SmallVector<int64_t> keptAxes() {
    return llvm::filter_to_vector(llvm::seq(std::ssize(shapeOf(inner.getInput()))), [&](int64_t a) {
      return !llvm::is_contained(inner.getAxes(), a);
    });
  }

  bool findInner(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isLuminalOp(op) || fixed.contains(op) || ++visited > kMostVisited)
      return false;
    if (auto sum = dyn_cast<SumReduceOp>(op)) {
      inner = sum;
      axes.clear();
      for (auto [mine, theirs] : llvm::zip(spanningAxes(outer.getInput()), spanningAxes(inner)))
        if (llvm::is_contained(outer.getAxes(), mine))
          axes.push_back(keptAxes()[theirs]);
      return !findRowAxes(inner.getInput(), axes).empty();
    }
    for (OpOperand &operand : op->getOpOperands())
      if (isLinearIn(operand) && findInner(operand.get())) {
        path.push_back(&operand);
        return true;
      }
    return false;
  }

  SumReduceOp outer, inner;
  const DenseSet<Operation *> &fixed;
  /// From the inner sum to the outer one's terms.
  SmallVector<OpOperand *> path;
  /// The outer sum's, among those of the inner one's terms.
  SmallVector<int64_t> axes;
  size_t visited = 0;
};

void reduceRowsFirst(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  SizeResolver resolver(builder);
  for (SumReduceOp sum : llvm::to_vector(function.getOps<SumReduceOp>()))
    if (sum.getAxes().size() > 1 && getElementTypeOrSelf(sum).isFloat() && !fixed.contains(sum)) {
      builder.setInsertionPoint(sum);
      builder.setLoc(sum.getLoc());
      SumMerger(sum, fixed).run(builder, resolver);
    }
  eraseDeadOps(function.front());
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
