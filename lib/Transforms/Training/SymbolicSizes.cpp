#include "SymbolicSizes.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "Luminal/Kernel/Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace luminal {

/// A chain of products would grow without bound.
static bool isSmall(const Index &size) {
  constexpr size_t kMostTerms = 4, kMostFactors = 6;
  return size.terms().size() <= kMostTerms && llvm::all_of(size.terms(), [](const auto &term) {
           const auto &[product, coefficient] = term;
           return product.size() <= kMostFactors && coefficient >= -kMaxSize &&
                  coefficient <= kMaxSize;
         });
}

SymbolicSizes::SymbolicSizes(Block &block, Location location) {
  // An argument's size that is checked before any other use is what it is checked to be.
  for (auto check : block.getOps<cf::AssertOp>())
    if (auto same = check.getArg().getDefiningOp<arith::CmpIOp>();
        same && same.getPredicate() == arith::CmpIPredicate::eq)
      if (auto dim = same.getLhs().getDefiningOp<tensor::DimOp>()) {
        Index wanted = convert(same.getRhs());
        dimensions.try_emplace({dim.getSource(), dim.getConstantIndex().value_or(0)}, wanted);
      }
  ImplicitLocOpBuilder builder(location, location.getContext());
  SizeResolver resolver(builder);
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (isa<RankedTensorType>(value.getType()))
        shapes[value] =
            mapToVector(resolver.getSizes(value), [&](OpFoldResult size) { return convert(size); });
  };
  builder.setInsertionPointToStart(&block);
  add(block.getArguments());
  walkWithSizes(block, builder, resolver, [&](Operation &op) { add(op.getResults()); });
}

Index SymbolicSizes::convert(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  auto value = cast<Value>(size);
  if (auto known = numbers.find(value); known != numbers.end())
    return known->second;
  Operation *op = value.getDefiningOp();
  Index result = Index::variable(kFirstSize + variables++);
  if (auto dim = dyn_cast_if_present<tensor::DimOp>(op)) {
    std::pair key(Value(dim.getSource()), dim.getConstantIndex().value_or(0));
    result = dimensions.try_emplace(key, result).first->second;
  } else if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) {
    Index a = convert(op->getOperand(0)), b = convert(op->getOperand(1));
    if (isSmall(a) && isSmall(b))
      result = isa<arith::AddIOp>(op) ? a + b : isa<arith::SubIOp>(op) ? a - b : a * b;
  }
  return numbers[value] = result;
}

double SymbolicSizes::estimateElements(Value tensor) const {
  double elements = 1;
  for (const Index &size : shapeOf(tensor))
    // The difference of two unknown sizes is not known to be small.
    if (double guess = Kernel().estimate(size); guess > 0 || size.asConstant())
      elements *= guess;
    else
      elements *= Kernel::kTypicalSize;
  return elements;
}

double SymbolicSizes::estimateBytes(Value tensor) const {
  return estimateElements(tensor) * bytesOf(elementOf(tensor.getType()));
}

} // namespace luminal
