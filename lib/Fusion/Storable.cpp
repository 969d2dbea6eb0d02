// Which of a graph's values need a buffer, and which might be worth one.
#include "Extensions/BlockSites.h"
#include "Graph.h"

#include "Luminal/Dialect/Plan/Plan.h"

using namespace mlir;

namespace luminal::search {

/// Whether the op pads a copy that has its channels last, which kernels pad as they load it.
static bool padsRelaid(Operation *op) {
  if (!isa<PadOp>(op))
    return false;
  while (op && (isView(op) || isa<PadOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return op && op->hasAttr(relaidAttrName);
}

/// Whether the op rounds a sum, or a multiple of one, to 16 bits.
static bool roundsSum(Operation *op) {
  if (!isa<CastOp>(op) || !isHalf(elementOf(op->getResult(0).getType())))
    return false;
  Value value = op->getOperand(0);
  for (op = value.getDefiningOp(); op && (isView(op) || asScaled(op)); op = value.getDefiningOp())
    value = isView(op) ? op->getOperand(0) : asScaled(op)->tensor;
  return isa_and_present<SumReduceOp>(op);
}

void Graph::findStorable(Block &body, int mostInputs) {
  // Larger expressions are offered cuts, so that a kernel for each storable value always fits.
  // Each reshape can multiply the size of an index.
  constexpr int kLargestExpression = 128, kMostReshapes = 3;
  for (Value result : body.getTerminator()->getOperands())
    required.insert(stripReshapes(result));
  for (auto check : body.getOps<plan::CheckOp>())
    required.insert_range(llvm::map_range(check->getOperands(), stripReshapes));
  for (auto scatter : body.getOps<ScatterOp>())
    required.insert_range(std::array<Value, 2>{scatter, stripReshapes(scatter.getInput())});

  // The ops and buffers between a value and the storable values before it.
  DenseMap<Value, int> expression, reshapes, inputs;
  auto countInputs = [&](ArrayRef<Value> sources) {
    int64_t count = 0;
    for (Value source : sources)
      count += chosen.contains(source) || isGiven(source) ? 1 : inputs.lookup(source);
    return static_cast<int>(std::min<int64_t>(count, INT_MAX));
  };
  auto sizeOf = [&](ArrayRef<Value> sources) {
    int size = 1;
    for (Value source : sources)
      size += chosen.contains(source) ? 1 : std::max(expression.lookup(source), 1);
    return size;
  };
  // Arithmetic on positions uses each value several times, and a buffer would hide that it is such.
  // So its pointwise ops count once, and all of it counts as small for other values.
  constexpr int kLargestOfPositions = 256, kSeenOfPositions = 16;
  DenseMap<Value, int> ofPositions;
  auto countOnce = [&](Value value) {
    SetVector<Value> parts(llvm::from_range, sourcesOf(value.getDefiningOp()));
    int size = 1;
    for (size_t next = 0; next < parts.size() && size <= kLargestOfPositions; ++next) {
      Value part = parts[next];
      bool isOpen = !chosen.contains(part) && isPointwise(part.getDefiningOp());
      size += isOpen || chosen.contains(part) ? 1 : ofPositions.lookup(part);
      if (isOpen)
        parts.insert_range(sourcesOf(part.getDefiningOp()));
    }
    return size;
  };
  for (Operation &op : body) {
    if (op.getNumResults() != 1 || !isa<TensorType>(op.getResult(0).getType()) ||
        isGiven(op.getResult(0)))
      continue;
    Value value = op.getResult(0);
    auto sources = llvm::to_vector(SetVector<Value>(llvm::from_range, sourcesOf(&op)));
    bool reduces = isa<SumReduceOp, MaxReduceOp>(op);
    bool isOfPositions =
        !reduces && llvm::all_of(sources, [&](Value v) { return ofPositions.contains(v); });
    int positions = isOfPositions ? countOnce(value) : 0;
    size_t chosenBefore = chosen.size();
    if (isOfPositions ? positions > kLargestOfPositions : sizeOf(sources) > kLargestExpression)
      for (Value source : sources)
        if (expression.lookup(source) > 3 && !isFree(source))
          chosen.insert(source);
    for (Value source : sources)
      if (inputs.lookup(source) > 1 && !isFree(source) && countInputs(sources) > mostInputs)
        chosen.insert(source);
    inputs[value] = countInputs(sources);
    int deepest = 0;
    for (Value source : sources) {
      if (isa<ReshapeOp>(op) && reshapes.lookup(source) >= kMostReshapes && !isFree(source))
        chosen.insert(source);
      deepest = std::max(deepest, chosen.contains(source) ? 0 : reshapes.lookup(source));
    }
    reshapes[value] = deepest + isa<ReshapeOp>(op);
    expression[value] = std::min(sizeOf(sources), isOfPositions ? kSeenOfPositions : INT_MAX);

    int consumers = 0;
    if (isOfPositions)
      ofPositions.try_emplace(value, chosen.size() == chosenBefore ? positions : countOnce(value));
    else if (!isView(&op) && !padsRelaid(&op))
      forEachConsumer(value, [&](Operation *user, bool repeats) {
        // A sum seldom runs inside a concatenation, and its rounding takes fewer bytes than it
        // does.
        consumers += repeats || (isa<ConcatOp>(user) && roundsSum(&op)) ? 2 : 1;
      });
    if (required.contains(value) ||
        ((reduces || consumers > 1 || isRelaid(value)) && !isFree(value)))
      chosen.insert(value);
  }
  storableValues.assign(chosen.begin(), chosen.end());
  std::ranges::sort(storableValues, {}, [&](Value value) { return positionOf(value); });
}

void Graph::useBlockOps(const BlockOps &sites) {
  SetVector<Value> needed(required.begin(), required.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    const BlockSite *site = sites.lookup(value);
    needed.insert_range(site ? site->inputs : tensorOperandsOf(value));
    if (site) {
      blockOps[value] = site;
      required.insert(value);
      required.insert_range(site->inputs);
    }
  }
  storableValues.clear();
  for (Value value : needed)
    if (chosen.contains(value) || (required.contains(value) && !isGiven(value)))
      storableValues.push_back(value);
  std::ranges::sort(storableValues, {}, [&](Value value) { return positionOf(value); });
  chosen = {storableValues.begin(), storableValues.end()};
}

} // namespace luminal::search
