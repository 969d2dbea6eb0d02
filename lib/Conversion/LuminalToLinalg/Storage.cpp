#include "Storage.h"

#include "Elements.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace luminal::cpu {

/// Reading through these costs next to nothing, so what lies beneath them is stored instead.
static bool isView(Operation *op) { return isa<PermuteOp, ReshapeOp, SliceOp, ContiguousOp>(op); }

Storage::Storage(ArrayRef<Operation *> ops) {
  findShared(ops);
  for (Operation *op : ops) {
    Value result = op->getResult(0);
    if (makesBroadcast(op))
      broadcasts.insert(result);
    inlineCosts[result] = inlineCost(op);
    if (shouldStore(op)) {
      stored.insert(op);
      broadcasts.erase(result);
      inlineCosts.erase(result);
    }
  }
}

/// Pointwise ops that lead to one place share their operands' elements. So a polynomial is one
/// loop, however often it uses its variable.
void Storage::findShared(ArrayRef<Operation *> ops) {
  using Place = PointerUnion<Operation *, OpOperand *>;
  DenseMap<Operation *, Place> places;
  for (Operation *op : llvm::reverse(ops)) {
    Place place;
    for (OpOperand &use : op->getUses()) {
      Operation *user = use.getOwner();
      Place here = isPointwise(user) && places.contains(user) ? places.at(user) : Place(&use);
      if (isa<ExpandOp, WindowOp>(user) || (isView(user) && repeated.contains(user)))
        repeated.insert(op);
      if (repeated.contains(op) || (isView(user) && shared.contains(user)) ||
          (place && place != here))
        shared.insert(op);
      place = here;
    }
    places[op] = place && !shared.contains(op) ? place : Place(op);
  }
}

bool Storage::isBroadcast(Value tensor) const {
  SplatElementsAttr splat;
  return broadcasts.contains(tensor) ||
         (matchPattern(tensor, m_Constant(&splat)) && splat.getType().getRank() > 0);
}

bool Storage::makesBroadcast(Operation *op) const {
  auto isOne = [&](Value operand) { return isBroadcast(operand); };
  if (isPointwise(op))
    return llvm::all_of(op->getOperands(), isOne);
  return isa<IotaOp, ExpandOp, WindowOp>(op) || llvm::any_of(op->getOperands(), isOne);
}

/// The number of ops behind one element. Pointwise ops share what they compute, views do not.
int64_t Storage::inlineCost(Operation *root) const {
  int64_t cost = 0;
  SetVector<Operation *> together(llvm::from_range, ArrayRef(root));
  for (size_t next = 0; next < together.size(); ++next, ++cost) {
    Operation *op = together[next];
    // Along a chain the rest is counted already.
    if (next == 1 && together.size() == 2)
      return cost + inlineCosts.at(op->getResult(0));
    cost += isa<ConcatOp>(op) ? op->getNumOperands() : 0;
    for (Value operand : op->getOperands())
      if (inlineCosts.contains(operand) && isPointwise(op))
        together.insert(operand.getDefiningOp());
      else
        cost += inlineCosts.lookup(operand);
  }
  return cost;
}

bool Storage::shouldStore(Operation *op) const {
  // These bound the code of one loop body, which a chain of views could double at every step.
  // A broadcast may be too large to store, so it is given more room.
  constexpr int64_t maxCost = 192, maxBroadcastCost = 512, maxRepeatedCost = 32;
  Value result = op->getResult(0);
  int64_t room = repeated.contains(op) ? maxRepeatedCost
                 : isBroadcast(result) ? maxBroadcastCost
                                       : maxCost;
  if (isa<SumReduceOp, MaxReduceOp, ScatterOp>(op) || inlineCosts.at(result) > room)
    return true;
  return shared.contains(op) && !isBroadcast(result) && !isView(op);
}

} // namespace luminal::cpu
