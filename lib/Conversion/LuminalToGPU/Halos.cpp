// Loads of overlapping windows. A thread's positions are sorted by the aligned vector that holds
// their element, and each such vector is fetched once.
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {
namespace {

/// The positions that one access serves.
struct Fetch {
  /// Each with its place in the vector.
  SmallVector<std::pair<Point, int>> points;
  /// It is needed where all conditions of one of these hold: some position is before the axes'
  /// ends.
  SmallVector<std::vector<Index>> edges;

  void addEdges(const std::vector<Index> &own) {
    auto implies = [](const std::vector<Index> &a, const std::vector<Index> &b) {
      return llvm::all_of(llvm::zip(a, b), [](auto pair) {
        return (std::get<1>(pair) - std::get<0>(pair)).asConstant() >= 0;
      });
    };
    if (llvm::any_of(edges, [&](const auto &other) { return implies(own, other); }))
      return;
    llvm::erase_if(edges, [&](const auto &other) { return implies(other, own); });
    edges.push_back(own);
  }
};

/// A vector that holds one element of the buffer must lie wholly within it.
int widestVector(LoadOp load) {
  int64_t elements = 1;
  for (int64_t size : load.getBuffer().getType().getShape())
    elements *= ShapedType::isDynamic(size) ? 1 : size;
  return static_cast<int>(
      std::gcd<int64_t>(elements, kVectorBytes / storageBytes(load.getType().getElementType())));
}

} // namespace

void Thread::emitHalo(LoadOp load) {
  std::vector<Index> map = readMap(load);
  std::vector<Axis> axes = readAxes(kernel);
  auto isEdge = mapToVector(map, [&](const Index &condition) -> int {
    int axis = condition.axes().first();
    return condition.axes().size() == 1 &&
           condition == axes[axis].extent - 1 - Index::variable(axis);
  });

  // By where the vector starts, its width, and the conditions of its elements.
  std::map<std::tuple<Index, int, std::vector<Index>>, Fetch> fetches;
  SmallVector<decltype(fetches)::iterator> inOrder;
  for (const Point &point : pointsOf(load)) {
    std::vector<Index> results = evaluate(load, point), conditions, edges;
    for (size_t i = 1; i < results.size(); ++i)
      (isEdge[i] ? edges : conditions).push_back(inLowestTerms(results[i]));
    int64_t number = results[0].constantTerm();
    int width = widestVector(load);
    while (!(results[0] - number).isMultipleOf(width))
      width /= 2;
    auto place = static_cast<int>(number & (width - 1));
    auto [entry, isNew] = fetches.try_emplace({results[0] - place, width, conditions});
    if (isNew)
      inOrder.push_back(entry);
    entry->second.points.emplace_back(point, place);
    entry->second.addEdges(edges);
  }

  for (auto entry : inOrder) {
    const auto &[start, widest, conditions] = entry->first;
    const Fetch &fetch = entry->second;
    auto [low, high] = std::ranges::minmax(llvm::to_vector(llvm::make_second_range(fetch.points)));
    auto width = static_cast<int>(std::bit_ceil<unsigned>((low ^ high) + 1));
    int first = low & -width;
    Value isNeeded;
    for (const std::vector<Index> &edges : fetch.edges) {
      Value holds = indices.emitHolds(edges);
      holds = holds ? holds : integer(builder, 1, 1);
      isNeeded = isNeeded ? builder.createOrFold<arith::OrIOp>(isNeeded, holds) : holds;
    }
    if (getConstantIntValue(isNeeded).value_or(0) != 0)
      isNeeded = {};
    Value address = indices.emitAddress(scalars.lookup(load.getBuffer()), start + first,
                                        storageBytes(load.getType().getElementType()));
    Values values =
        loadRun(load, address, both(builder, isNeeded, indices.emitHolds(conditions)), width);
    for (const auto &[point, place] : fetch.points)
      registerOf(load, point) = values[place - first];
  }
}

} // namespace luminal::lowering
