#include "Export.h"

#include "Luminal/Dialect/Plan/Modelled.h"

using namespace mlir;

namespace luminal::search {

/// Nothing for the kinds that rules and lowerings make up, such as `add`, `mul` and `cast`.
static std::optional<TypeID> kindOf(Operation *op) {
  if (isa<SumReduceOp, tile::FoldOp>(op))
    return TypeID::get<SumReduceOp>();
  if (isa<MaxReduceOp, tile::RunningMaxOp>(op))
    return TypeID::get<MaxReduceOp>();
  if (isa<Exp2Op, Log2Op, SinOp, SqrtOp, RecipOp, ModOp>(op))
    return op->getName().getTypeID();
  return std::nullopt;
}

static SmallVector<Operation *> listOps(const Group &group) {
  SmallVector<Operation *> ops;
  SetVector<Value> computed(llvm::from_range, group.roots);
  for (size_t next = 0; next < computed.size(); ++next) {
    Operation *op = computed[next].getDefiningOp();
    if (!op || llvm::is_contained(group.inputs, computed[next]))
      continue;
    ops.push_back(op);
    computed.insert_range(sourcesOf(op));
  }
  return ops;
}

void noteLines(Operation *launch, const Group &group) {
  plan::SourceLines lines;
  // Equal constants and views are one op, whose line may be that of any of them.
  for (Operation *op : listOps(group))
    if (llvm::is_contained(group.roots, op->getResult(0)) ||
        !(rearranges(op) || sourcesOf(op).empty()))
      plan::collectLines(op->getLoc(), lines);
  launch->setLoc(plan::withLines(launch->getLoc(), lines));
}

void placeOps(tile::KernelOp kernel, const Group &group) {
  DenseMap<TypeID, SetVector<Location>> places;
  for (Operation *op : listOps(group))
    if (std::optional<TypeID> kind = kindOf(op))
      places[*kind].insert(op->getLoc());
  for (Operation &op : *kernel.getBody())
    if (std::optional<TypeID> kind = kindOf(&op); kind && places[*kind].size() == 1)
      op.setLoc(places[*kind][0]);
}

} // namespace luminal::search
