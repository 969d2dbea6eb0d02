// Sizes and affine expressions.
#include "Conversions.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace luminal::frontend {

/// Evaluates in sizes or in tensors. `divide` rounds down.
template <typename T, typename Divide>
static T evaluate(AffineExpr expression, ArrayRef<T> operands, unsigned dimensions, Divide divide) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return T(constant.getValue());
  if (auto dimension = dyn_cast<AffineDimExpr>(expression))
    return operands[dimension.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return operands[dimensions + symbol.getPosition()];
  auto binary = llvm::cast<AffineBinaryOpExpr>(expression);
  T a = evaluate(binary.getLHS(), operands, dimensions, divide);
  T b = evaluate(binary.getRHS(), operands, dimensions, divide);
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::FloorDiv:
    return divide(a, b);
  case AffineExprKind::CeilDiv:
    return divide(a * -1, b) * -1;
  default:
    if constexpr (std::same_as<T, Size>)
      return a % b;
    else
      return remainder(a, b);
  }
}

Tensor computeAffine(AffineExpr expression, ArrayRef<Tensor> operands, unsigned dimensions) {
  return cast(evaluate(expression, operands, dimensions, floorDivide), ElementType::I64);
}

std::optional<Size> computeSize(Operation *op, Importer &importer) {
  auto isSize = [](Type type) { return type.isIndex() || type.isSignlessInteger(64); };
  if (!(isElementwise(op) || isa<affine::AffineApplyOp>(op)) ||
      !llvm::all_of(op->getOperandTypes(), isSize) || !isSize(op->getResult(0).getType()))
    return std::nullopt;
  Shape in = importer.sizesOf(getAsOpFoldResult(op->getOperands()));
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return evaluate<Size>(apply.getMap().getResult(0), in, apply.getMap().getNumDims(),
                          std::divides<>());
  // Then it does not matter how an op rounds, or whether it is signed.
  bool isPlain = llvm::all_of(in, std::mem_fn(&Size::isNeverNegative));
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return in[0];
  if (isa<arith::AddIOp>(op))
    return in[0] + in[1];
  if (isa<arith::SubIOp>(op))
    return in[0] - in[1];
  if (isa<arith::MulIOp>(op))
    return in[0] * in[1];
  if (isa<arith::FloorDivSIOp>(op) || (isPlain && isa<arith::DivSIOp, arith::DivUIOp>(op)))
    return in[0] / in[1];
  if (isa<arith::MaxSIOp>(op) || (isPlain && isa<arith::MaxUIOp>(op)))
    return largerOf(in[0], in[1]);
  if (isa<arith::MinSIOp>(op) || (isPlain && isa<arith::MinUIOp>(op)))
    return smallerOf(in[0], in[1]);
  return std::nullopt;
}

} // namespace luminal::frontend
