// --luminal-share-concatenations: keeps a concatenation that grows step by step in one buffer.
//
//   c1 = concat(a, b)                   s1 = pad(c1)
//   c2 = concat(a, b, f(c1))    ==>     s2 = scatter(s1, f(slice(s1)))
//   c3 = concat(a, b, f(c1), g(c2))     s3 = scatter(s2, g(slice(s2)))
//
// A reader of n parts issues n masked loads for each element, and a reader of a slice issues one.

#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALSHARECONCATENATIONS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// Filling the buffer costs a pass, which a shorter series does not win back.
constexpr size_t kFewestSteps = 4;
/// How far the searches through the graph go, which keeps the pass linear.
constexpr size_t kMostReaders = 64, kMostOpsOfStep = 1024, kMostParts = 1024;

/// Each concatenation has the parts of the one before it, and `part` at its end.
struct Step {
  ConcatOp concat;
  Value part;
};
using Series = SmallVector<Step>;

bool joinsAlong(Operation *op, int64_t axis) {
  auto concat = dyn_cast_if_present<ConcatOp>(op);
  return concat && concat.getAxis() == axis;
}

bool comesBefore(Operation *op, Operation *later) {
  return op->getBlock() == later->getBlock() && op->isBeforeInBlock(later);
}

/// Whether the types differ along no other axis. One may leave open a size that another gives.
bool areAlike(Value a, Value b, int64_t axis) {
  auto shape = llvm::to_vector(cast<ShapedType>(a.getType()).getShape());
  shape[axis] = cast<ShapedType>(b.getType()).getDimSize(axis);
  return ArrayRef(shape) == cast<ShapedType>(b.getType()).getShape();
}

/// However the concatenations are nested. Empty if there are too many.
SmallVector<Value> partsOf(ConcatOp concat) {
  SmallVector<Value> parts, pending{concat};
  while (!pending.empty() && parts.size() <= kMostParts)
    if (Value next = pending.pop_back_val(); joinsAlong(next.getDefiningOp(), concat.getAxis()))
      llvm::append_range(pending, llvm::reverse(next.getDefiningOp()->getOperands()));
    else
      parts.push_back(next);
  return parts.size() <= kMostParts ? parts : SmallVector<Value>();
}

/// Whether a reduction of `concat` goes into `part`. Then the step is a launch in any case.
bool isReducedFrom(Value part, ConcatOp concat) {
  SetVector<std::pair<Operation *, int>> seen;
  seen.insert({part.getDefiningOp(), false});
  for (size_t next = 0; next < std::min(seen.size(), kMostOpsOfStep); ++next) {
    auto [op, isReduced] = seen[next];
    if (op == concat && isReduced)
      return true;
    if (op && comesBefore(concat, op))
      for (Value source : sourcesOf(op))
        seen.insert({source.getDefiningOp(), isReduced || isa<SumReduceOp, MaxReduceOp>(op)});
  }
  return false;
}

/// A buffer that is still to be read would be copied before the next part goes in.
bool isDoneBefore(ConcatOp concat, ConcatOp next) {
  return llvm::all_of(concat->getUsers(), [&](Operation *user) {
    return comesBefore(user, next) || joinsAlong(user, concat.getAxis()) ||
           isa<tensor::DimOp>(user);
  });
}

std::vector<Series> findSeries(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  std::vector<Series> all;
  // By the axis and the parts of their last steps.
  DenseMap<int64_t, DenseMap<SmallVector<Value>, size_t>> open;
  for (ConcatOp concat : function.getOps<ConcatOp>()) {
    int64_t axis = concat.getAxis(), length = concat.getType().getDimSize(axis);
    auto isRead = [&](Operation *user) { return !joinsAlong(user, axis); };
    if (ShapedType::isDynamic(length) || isEmpty(concat) || fixed.contains(concat) ||
        llvm::none_of(concat->getUsers(), isRead))
      continue;
    SmallVector<Value> parts = partsOf(concat);
    if (parts.size() < 2)
      continue;
    auto earlier = open[axis].find(SmallVector<Value>(ArrayRef(parts).drop_back()));
    size_t number = all.size();
    if (earlier != open[axis].end()) {
      ConcatOp last = all[earlier->second].back().concat;
      if (areAlike(last, parts.back(), axis) && areAlike(last, concat, axis) &&
          isDoneBefore(last, concat) && isReducedFrom(parts.back(), last)) {
        number = earlier->second;
        open[axis].erase(earlier);
      }
    }
    (number < all.size() ? all[number] : all.emplace_back()).push_back({concat, parts.back()});
    open[axis][parts] = number;
  }
  return all;
}

/// The order of axes that --luminal-offer-layouts wants for pointwise work on `tensor`.
SmallVector<int64_t> findOrder(TypedValue<RankedTensorType> tensor) {
  SetVector<Operation *> readers(llvm::from_range, tensor.getUsers());
  for (size_t next = 0; next < std::min(readers.size(), kMostReaders); ++next)
    if (auto relaid = dyn_cast<PermuteOp>(readers[next]);
        relaid && relaid->hasAttr(search::relaidAttrName))
      return llvm::to_vector(relaid.getAxes());
    else if (isPointwise(readers[next]))
      readers.insert_range(readers[next]->getUsers());
  return llvm::to_vector(llvm::seq(tensor.getType().getRank()));
}

Value sliceOf(ImplicitLocOpBuilder &builder, Value tensor, int64_t axis, int64_t start,
              int64_t length, ValueRange dynamicSizes = {}) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> starts(type.getRank()), steps(type.getRank(), 1);
  auto shape = llvm::to_vector(type.getShape());
  starts[axis] = start;
  shape[axis] = length;
  return SliceOp::create(builder, type.clone(shape), tensor, {}, starts, steps, dynamicSizes);
}

void share(Series &series) {
  ConcatOp first = series.front().concat;
  auto lengthOf = [&](ConcatOp concat) { return concat.getType().getDimSize(first.getAxis()); };
  SmallVector<int64_t> order = findOrder(first), back = invertPermutationVector(order);
  int64_t axis = back[first.getAxis()], whole = lengthOf(series.back().concat);

  ImplicitLocOpBuilder builder(first.getLoc(), first);
  auto scalar = RankedTensorType::get({}, first.getType().getElementType());
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(scalar));
  Value start = PermuteOp::create(builder, builder.clone(*first)->getResult(0), order);
  SmallVector<Value> dynamicSizes = llvm::map_to_vector(
      llvm::make_filter_range(getSizes(builder, start), llvm::IsaPred<Value>), llvm::CastTo<Value>);
  SmallVector<int64_t> low(order.size()), high = low;
  int64_t filled = lengthOf(first);
  high[axis] = whole - filled;
  Value buffer = PadOp::create(builder, start, zero, ValueRange(), ValueRange(), low, high);
  Value positions = IotaOp::create(builder, RankedTensorType::get({whole}, builder.getI64Type()), 0,
                                   ValueRange());

  for (auto [concat, part] : series) {
    builder.setInsertionPoint(concat);
    builder.setLoc(concat.getLoc());
    if (int64_t added = lengthOf(concat) - filled; added > 0)
      buffer = ScatterOp::create(builder, buffer.getType(), buffer,
                                 sliceOf(builder, positions, 0, filled, added),
                                 PermuteOp::create(builder, part, order), axis, false);
    filled = lengthOf(concat);
    concat.replaceAllUsesWith(
        PermuteOp::create(builder, sliceOf(builder, buffer, axis, 0, filled, dynamicSizes), back)
            .getResult());
  }
}

void shareConcatenations(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  for (Series &series : findSeries(function, fixed))
    if (series.size() >= kFewestSteps)
      share(series);
  eraseDeadOps(function.front());
}

struct LuminalShareConcatenations
    : luminal::impl::LuminalShareConcatenationsBase<LuminalShareConcatenations> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), shareConcatenations)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
