#include "Dependences.h"

using namespace mlir;

namespace luminal::tile {

bool isReduction(Operation *op) {
  return isa_and_nonnull<SumReduceOp, MaxReduceOp, FoldOp, FoldMaxOp>(op);
}

bool isExactProduct(Operation *op) { return isa<MulOp>(op) && cast<MulOp>(op).getExact(); }

int axisOfReduction(Operation *op) { return reducedAxis(op->getOperand(0), op->getResult(0)); }

LogicalResult findDependences(ArrayRef<Operation *> graph, const Schedule &schedule,
                              DenseMap<Value, Dependences> &facts,
                              SmallVector<Operation *> &reductions) {
  for (Operation *op : graph) {
    Dependences own;
    for (Value operand : op->getOperands()) {
      own.varies |= facts.lookup(operand).varies;
      own.depth = std::max(own.depth, facts.lookup(operand).depth);
    }
    if (auto mapped = dyn_cast<MappedOp>(op))
      own.varies |= axesOf(mapped.getTensor());
    // The two ops of an exact division stay together.
    if (isa<RecipOp>(op) && llvm::any_of(op->getUsers(), isExactProduct))
      own.varies |= axesOf(op->getResult(0));
    if (isReduction(op) || isa<RunningMaxOp, RunningMeanOp>(op)) {
      AxisSet dropped = axesOf(op->getOperand(0)) - axesOf(op->getResult(0));
      if (dropped.size() != 1 ||
          (schedule.grid.contains(dropped.first()) &&
           !(schedule.reducesInCluster(dropped.first()) && isa<SumReduceOp, MaxReduceOp>(op))))
        return op->emitOpError("must reduce one axis, which is not on the grid");
      own.varies = own.varies.with(dropped.first());
    }
    if (auto prefix = dyn_cast<PrefixOp>(op)) {
      auto axis = static_cast<int>(prefix.getAxis());
      if (schedule.grid.contains(axis))
        return op->emitOpError("must run along an axis that is not on the grid");
      own.varies.insert(axis);
    }
    if (isa<StoreOp>(op) && !axesOf(op->getOperand(0)).includes(own.varies))
      return op->emitOpError("depends on a running maximum outside a fold over its axis");
    if (isReduction(op)) {
      own = {own.varies.without(axisOfReduction(op)), own.depth + 1};
      reductions.push_back(op);
    }
    for (Value result : op->getResults())
      facts[result] = own;
  }
  // Reductions with few axes go first, so that their terms are dead when a large matmul starts.
  std::ranges::sort(reductions, [](Operation *a, Operation *b) {
    int more = axesOf(a->getResult(0)).size() - axesOf(b->getResult(0)).size();
    return more < 0 || (more == 0 && a != b && a->isBeforeInBlock(b));
  });
  return success();
}

} // namespace luminal::tile
