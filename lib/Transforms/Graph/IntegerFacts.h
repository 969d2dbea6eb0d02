// What is known of a graph's integers and masks without running it.
#ifndef LUMINAL_LIB_TRANSFORMS_GRAPH_INTEGERFACTS_H
#define LUMINAL_LIB_TRANSFORMS_GRAPH_INTEGERFACTS_H

#include "Luminal/Dialect/Luminal/Luminal.h"

#include "llvm/IR/ConstantRange.h"

namespace luminal {

class IntegerFacts {
public:
  explicit IntegerFacts(mlir::Block &body);

  /// It holds every element.
  llvm::ConstantRange rangeOf(mlir::Value tensor) const;
  /// A bit for each axis along which the tensor only repeats itself.
  unsigned repeatingAxesOf(mlir::Value tensor) const { return repeating.lookup(tensor); }

private:
  llvm::ConstantRange computeRange(mlir::Operation *op) const;
  llvm::ConstantRange computeRange(SelectOp choice) const;
  unsigned findRepeatingAxes(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, llvm::ConstantRange> ranges;
  llvm::DenseMap<mlir::Value, unsigned> repeating;
};

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_GRAPH_INTEGERFACTS_H
