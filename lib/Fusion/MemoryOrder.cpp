#include "Graph.h"
#include "Import.h"

using namespace mlir;

namespace luminal::search {
namespace {

using Axes = std::set<int64_t>;

/// Of views that are looked through.
constexpr int kMaxDepth = 32;

ArrayRef<int64_t> shapeOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// The axis of `to` whose steps are those of `axis` in `from`, if both are shapes of one buffer.
std::optional<int64_t> matchAxis(ArrayRef<int64_t> from, int64_t axis, ArrayRef<int64_t> to) {
  ArrayRef<int64_t> inner = from.drop_front(axis + 1);
  if (ShapedType::isDynamicShape(inner))
    return std::nullopt;
  int64_t stride = 1;
  for (int64_t other = std::ssize(to) - 1; other >= 0; stride *= to[other--]) {
    if (to[other] != 1 && stride == ShapedType::getNumElements(inner))
      return other;
    if (ShapedType::isDynamic(to[other]))
      break;
  }
  return std::nullopt;
}

/// The axes along which the buffer under the views of `value` is contiguous.
Axes contiguousAxes(Value value, ArrayRef<Value> loaded, int depth = 0) {
  Operation *op = value.getDefiningOp();
  ArrayRef<int64_t> shape = shapeOf(value);
  Axes axes;
  if (depth == kMaxDepth || (Graph::isRelaid(value) && llvm::is_contained(loaded, value)) ||
      !(rearranges(op) || isa_and_present<CastOp, PadOp>(op))) {
    if (std::optional<int64_t> last = matchAxis({1}, 0, shape))
      axes.insert(*last);
    return axes;
  }
  for (int64_t axis : contiguousAxes(op->getOperand(0), loaded, depth + 1)) {
    if (auto permute = dyn_cast<PermuteOp>(op))
      axes.insert(llvm::find(permute.getAxes(), axis) - permute.getAxes().begin());
    else if (auto expand = dyn_cast<ExpandOp>(op))
      axes.insert(expand.getAxes()[axis]);
    else if (auto window = dyn_cast<WindowOp>(op); window && std::cmp_equal(window.getAxis(), axis))
      axes.insert({axis, std::ssize(shape) - 1});
    else if (!isa<ReshapeOp>(op))
      axes.insert(axis);
    else if (std::optional<int64_t> same = matchAxis(shapeOf(op->getOperand(0)), axis, shape))
      axes.insert(*same);
  }
  return axes;
}

} // namespace

SmallVector<int64_t> inMemoryOrder(Value input, ArrayRef<int64_t> axes, ArrayRef<Value> loaded) {
  SmallVector<int64_t> order(axes);
  if (order.size() < 2)
    return order;
  Axes contiguous;
  if (auto product = input.getDefiningOp<MulOp>())
    for (Value factor : sourcesOf(product))
      contiguous.merge(contiguousAxes(factor, loaded));
  else
    contiguous = contiguousAxes(input, loaded);
  // Of an image's channels and its filter's taps, the longer gives the wider vectors.
  auto last = std::ranges::max_element(order.rbegin(), order.rend(), {}, [&](int64_t axis) {
    return contiguous.contains(axis) ? static_cast<uint64_t>(shapeOf(input)[axis]) : 0;
  });
  std::rotate(order.rbegin(), last, last + 1);
  return order;
}

} // namespace luminal::search
