// The gradient of a bias from a table is a scatter of the scores' gradient. Where layers share the
// bias, each gets a scatter of its own, so that their squares are never added up:
//
//   scatter(x, a + b)  =  scatter(scatter(x, a), b)
#include "Simplify.h"

using namespace mlir;

namespace luminal {
namespace {

/// The operand whose elements each go into one element of the result, linearly. Else null.
OpOperand *findPassedOn(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (keepsOrZeroes(operand))
      return &operand;
  bool passes = isa<PermuteOp, ReshapeOp, SumReduceOp>(op) && !termsOfContraction(op);
  return passes ? &op->getOpOperand(0) : nullptr;
}

class Scatterer {
public:
  /// Follows each softmax's weights through the work on their elements, and sums of that.
  explicit Scatterer(func::FuncOp function) {
    for (MaxReduceOp maximum : function.getOps<MaxReduceOp>())
      for (AddOp difference : findDifferences(maximum))
        if (comesFromMatmul(maximum.getInput()))
          origins[difference] = maximum;
    for (Operation &op : function.front())
      if (!origins.contains(&op) && (isPointwise(&op) || findPassedOn(&op)))
        for (Value operand : op.getOperands())
          if (Operation *origin = originOf(operand))
            origins[&op] = origins.lookup_or(&op, origin) == origin ? origin : &op;
  }

  void run(ScatterOp scatter) {
    if (!scatter.getAccumulate() || !originOf(scatter.getUpdates()))
      return;
    scatter.replaceAllUsesWith(addEach(scatter, scatter.getInput(), scatter.getUpdates(), {}));
  }

private:
  Operation *originOf(Value value) const { return origins.lookup(value.getDefiningOp()); }

  /// `path` leads from the scatter's updates to `value`.
  Value addEach(ScatterOp scatter, Value table, Value value, SmallVector<OpOperand *> path) {
    Operation *op = value.getDefiningOp();
    Operation *origin = originOf(value);
    bool isMixed = origin && !isa<MaxReduceOp>(origin) && value.hasOneUse();
    if (isMixed && isa<AddOp>(op))
      return addEach(scatter, addEach(scatter, table, op->getOperand(0), path), op->getOperand(1),
                     path);
    if (OpOperand *step = isMixed ? findPassedOn(op) : nullptr) {
      path.push_back(step);
      return addEach(scatter, table, step->get(), path);
    }
    ImplicitLocOpBuilder builder(scatter.getLoc(), scatter);
    for (OpOperand *step : llvm::reverse(path)) {
      Operation *copy = builder.clone(*step->getOwner());
      copy->setOperand(step->getOperandNumber(), value);
      value = copy->getResult(0);
    }
    auto own = ScatterOp::create(builder, table.getType(), table, scatter.getIndices(), value,
                                 scatter.getAxis(), true);
    own->setDiscardableAttr(inOrderAttrName, builder.getUnitAttr());
    return own;
  }

  /// The maximum of the softmax that an op's result comes from, or the op where several meet.
  DenseMap<Operation *, Operation *> origins;
};

} // namespace

void orderTableGradients(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  auto scatters = llvm::to_vector(function.getOps<ScatterOp>());
  if (scatters.empty())
    return;
  Scatterer scatterer(function);
  for (ScatterOp scatter : scatters)
    if (!fixed.contains(scatter) && !scatter->hasAttr(inOrderAttrName))
      scatterer.run(scatter);
  eraseDeadOps(function.front());
}

} // namespace luminal
