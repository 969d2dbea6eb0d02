#include "Phases.h"

using namespace mlir;

namespace luminal {

bool hasHint(Operation *op, StringRef hint) {
  for (auto named = dyn_cast<NameLoc>(op->getLoc()); named;
       named = dyn_cast<NameLoc>(named.getChildLoc()))
    if (named.getName() == hint)
      return true;
  return false;
}

static int numberOf(Attribute phase) {
  return phase ? static_cast<int>(cast<IntegerAttr>(phase).getInt()) : 0;
}

int Phases::ofArgument(BlockArgument argument) const {
  return numberOf(func::FuncOp(function).getArgAttr(argument.getArgNumber(), phaseAttrName));
}

int Phases::ofResult(unsigned number) const {
  return numberOf(func::FuncOp(function).getResultAttr(number, phaseAttrName));
}

Phases::Phases(func::FuncOp function) : function(function) {
  Block &body = function.front();
  int last = 0;
  for (BlockArgument argument : body.getArguments())
    last = std::max(last, ofArgument(argument));
  for (unsigned number : llvm::seq(function.getNumResults()))
    last = std::max(last, ofResult(number));
  due.resize(last + 1);
  for (Operation &op : body) {
    int phase = 0;
    for (Value operand : op.getOperands())
      phase = std::max(phase, isa<BlockArgument>(operand) ? ofArgument(cast<BlockArgument>(operand))
                                                          : earliest(operand.getDefiningOp()));
    possible[&op] = phase;
    if (isa<CheckOp>(op))
      for (Value operand : op.getOperands())
        require(operand, phase);
  }
  for (auto [number, result] : llvm::enumerate(body.getTerminator()->getOperands())) {
    require(result, ofResult(number));
    for (Value value = result; function.getResultAttr(number, keptAttrName);) {
      kept.try_emplace(value, number);
      if (!isa_and_present<PermuteOp, ReshapeOp, ContiguousOp>(value.getDefiningOp()))
        break;
      value = value.getDefiningOp()->getOperand(0);
    }
  }
}

int Phases::first(Value value) const {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? ofArgument(argument) : needed.lookup_or(value.getDefiningOp(), count());
}

bool Phases::isOverwritten(Value value, int phase) const {
  auto argument = dyn_cast<BlockArgument>(value);
  Attribute result =
      argument ? func::FuncOp(function).getArgAttr(argument.getArgNumber(), donatedToAttrName)
               : Attribute();
  return result && ofResult(numberOf(result)) < phase;
}

std::optional<unsigned> Phases::findKept(Value value, int phase) const {
  auto found = kept.find(value);
  return found != kept.end() && ofResult(found->second) < phase ? std::optional(found->second)
                                                                : std::nullopt;
}

void Phases::require(Value value, int phase) {
  due[phase].push_back(value);
  for (SmallVector<Value> pending{value}; !pending.empty();)
    if (Value next = pending.pop_back_val(); next.getDefiningOp() && first(next) > phase) {
      needed[next.getDefiningOp()] = phase;
      pending.append(tensorOperandsOf(next));
    }
}

OpSet findOpsFor(ValueRange tensors, const SetVector<Value> &given) {
  OpSet ops;
  for (SmallVector<Value> pending(tensors); !pending.empty();)
    if (Value next = pending.pop_back_val();
        next.getDefiningOp() && !given.contains(next) && ops.insert(next.getDefiningOp()))
      pending.append(tensorOperandsOf(next));
  return OpSet(llvm::from_range, inOrder(std::move(ops)));
}

} // namespace luminal
