#include "Views.h"

using namespace mlir;

namespace luminal::search {

/// `at` in a tensor of sizes `from`, as coordinates in one of sizes `to`. Last axes that have as
/// many elements on both sides go by themselves, which keeps run-time sizes out of the divisions.
static std::vector<Index> reshaped(const Ranges &ranges, ArrayRef<Index> at, ArrayRef<Index> from,
                                   ArrayRef<Index> to) {
  for (size_t own = 1; own < from.size(); ++own)
    for (size_t other = 1; other < to.size(); ++other)
      if (product(from.take_back(own)) == product(to.take_back(other))) {
        std::vector<Index> first =
            reshaped(ranges, at.drop_back(own), from.drop_back(own), to.drop_back(other));
        llvm::append_range(
            first, reshaped(ranges, at.take_back(own), from.take_back(own), to.take_back(other)));
        return first;
      }
  return ranges.delinearize(linearize(at, from), to);
}

std::vector<Index> sourceOfView(Graph &graph, const Ranges &ranges, Operation *view,
                                const std::vector<Index> &at) {
  const std::vector<Index> &sizes = graph.sizesOf(view->getOperand(0));
  std::vector<Index> source = at;
  source.resize(sizes.size());
  if (auto permute = dyn_cast<PermuteOp>(view)) {
    for (auto [to, from] : llvm::enumerate(permute.getAxes()))
      source[from] = at[to];
  } else if (auto expand = dyn_cast<ExpandOp>(view)) {
    for (auto [from, to] : llvm::enumerate(expand.getAxes()))
      source[from] = at[to];
  } else if (auto slice = dyn_cast<SliceOp>(view)) {
    for (auto [axis, step] : llvm::enumerate(slice.getSteps()))
      source[axis] = graph.startOf(slice, axis) + at[axis] * step;
  } else if (auto window = dyn_cast<WindowOp>(view)) {
    source[window.getAxis()] = at[window.getAxis()] * window.getStep() + at.back();
  } else if (isa<ReshapeOp>(view)) {
    source = reshaped(ranges, at, graph.sizesOf(view->getResult(0)), sizes);
  }
  return source;
}

} // namespace luminal::search
