#include "Body.h"

#include "Conversions.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace luminal::frontend {

/// `x` itself, repeated, if each index is a whole loop of its own.
static OptionalTensor asView(const Tensor &x, ArrayRef<Tensor> indices) {
  Axes loops;
  for (const Tensor &index : indices) {
    if (index.node().op != Op::Iota)
      return std::nullopt;
    auto loop = static_cast<int>(index.node().numbers[0]);
    if (index.size(loop) != x.size(static_cast<int>(loops.size())) ||
        llvm::is_contained(loops, loop))
      return std::nullopt;
    loops.push_back(loop);
  }
  if (loops.empty())
    return std::nullopt;
  Axes order = axisRange(0, x.rank());
  llvm::sort(order, [&](int a, int b) { return loops[a] < loops[b]; });
  llvm::sort(loops);
  return expand(permute(x, order), loops, indices[0].shape());
}

Tensor elementsAt(const Tensor &x, ArrayRef<Tensor> indices, Indexing rules,
                  const OptionalTensor &isRead) {
  if (OptionalTensor view = asView(x, indices))
    return *view;
  Tensor rest = x;
  std::vector<Tensor> varying;
  for (const Tensor &index : indices) {
    auto axis = static_cast<int>(varying.size());
    if (index.node().op == Op::Number)
      rest = squeeze(narrow(rest, axis, index.node().integer, 1), {axis});
    else
      varying.push_back(positionsOf(index, rest.size(axis), rules, isRead));
  }
  return varying.empty() ? rest : take(rest, varying, 0, kTrusted);
}

bool Body::isOutside(Value value) const {
  return !block.getParent()->isAncestor(value.getParentRegion());
}

bool Body::isKnown(Value value) const { return known.contains(value) || isOutside(value); }

Tensor Body::valueOf(Value value) {
  if (!isKnown(value))
    throw Error("its body is no sum, product, maximum or minimum along the reduced loops");
  return isOutside(value) ? importer.tensorOf(value) : known.at(value);
}

std::vector<Tensor> Body::valuesOf(ValueRange list) {
  return mapToVector(list, [&](Value value) { return valueOf(value); });
}

Tensor Body::checked(const Tensor &x) const {
  Tensor result = broadcastTo(x, shape);
  for (const auto &[holds, message] : assertions)
    result = frontend::checked(result, holds, message);
  return result;
}

/// `size == 1 ? 0 : i` stretches an axis of one position. Where `i` runs to that very size, it is
/// `i`.
OptionalTensor Body::asUnstretched(Operation *op) {
  auto choice = dyn_cast<arith::SelectOp>(op);
  auto test = choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : arith::CmpIOp();
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !test.getLhs().getType().isIndex() || !matchPattern(test.getRhs(), m_One()) ||
      !matchPattern(choice.getTrueValue(), m_Zero()) || !isKnown(test.getLhs()))
    return std::nullopt;
  Tensor index = valueOf(choice.getFalseValue()), size = valueOf(test.getLhs());
  while (size.node().op == Op::Cast)
    size = size.node().operands[0];
  bool runsToSize = index.node().op == Op::Iota && size.node().op == Op::SizeValue &&
                    size.node().sizes[0] == index.size(static_cast<int>(index.node().numbers[0]));
  return runsToSize ? OptionalTensor(index) : std::nullopt;
}

Tensor Body::compute(Operation *op) {
  if (OptionalTensor index = asUnstretched(op))
    return *index;
  if (Attribute number; matchPattern(op, m_Constant(&number)))
    return numberOf(number);
  if (isElementwise(op))
    return computeElementwise(op, valuesOf(op->getOperands()), shares());
  if (op->getName().getStringRef() == "linalg.index")
    return position(op->getAttrOfType<IntegerAttr>("dim").getInt());
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return computeAffine(apply.getMap().getResult(0), valuesOf(apply.getOperands()),
                         apply.getMap().getNumDims());
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return elementsAt(valueOf(extract.getTensor()), valuesOf(extract.getIndices()), {}, isReached);
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex())
    return cast(valueOf(dim.getSource()).size(*dim.getConstantIndex()), ElementType::I64);
  throw Error("its body holds ", op->getName().getStringRef().str());
}

std::vector<Tensor> Body::runBranch(Block *branch, const Tensor &isTaken) {
  llvm::SaveAndRestore inside(isReached, isReached && isTaken);
  return branch ? valuesOf(run(*branch)) : std::vector<Tensor>();
}

void Body::runKnown(Operation *op) {
  if (auto check = dyn_cast<cf::AssertOp>(op)) {
    assertions.emplace_back(valueOf(check.getArg()) || !isReached, check.getMsg());
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    // No primitive traps, so both sides may run everywhere.
    Tensor condition = valueOf(branch.getCondition());
    std::vector<Tensor> onTrue = runBranch(branch.thenBlock(), condition);
    std::vector<Tensor> onFalse = runBranch(branch.elseBlock(), !condition);
    for (auto [result, a, b] : llvm::zip_equal(op->getResults(), onTrue, onFalse))
      bind(result, where(condition, a, b));
  } else {
    Tensor result = compute(op);
    bind(op->getResult(0), result);
  }
}

ValueRange Body::run(Block &ops) {
  for (Operation &op : ops.without_terminator()) {
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>))
      throw Error("its body computes more than scalars");
    if (!isElementwise(&op) ||
        llvm::all_of(op.getOperands(), [&](Value operand) { return isKnown(operand); }))
      runKnown(&op);
  }
  return ops.getTerminator()->getOperands();
}

} // namespace luminal::frontend
