// The sizes of a block's tensors, as polynomials in those of its arguments.
#ifndef LUMINAL_LIB_TRANSFORMS_TRAINING_SYMBOLICSIZES_H
#define LUMINAL_LIB_TRANSFORMS_TRAINING_SYMBOLICSIZES_H

#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Kernel/Index.h"

namespace luminal {

/// Unlike types, these show that [b, t, n] and [b * t, n] are of one size.
class SymbolicSizes {
public:
  /// Adds the ops that compute the sizes. It knows only the tensors that the block has now.
  SymbolicSizes(mlir::Block &block, mlir::Location location);

  const std::vector<Index> &shapeOf(mlir::Value tensor) const { return shapes.at(tensor); }
  Index elementsOf(mlir::Value tensor) const { return product(shapeOf(tensor)); }
  /// A run-time size counts as the search takes it to be.
  double estimateElements(mlir::Value tensor) const;
  double estimateBytes(mlir::Value tensor) const;

private:
  Index convert(mlir::OpFoldResult size);

  llvm::DenseMap<mlir::Value, std::vector<Index>> shapes;
  llvm::DenseMap<mlir::Value, Index> numbers;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, Index> dimensions;
  int variables = 0;
};

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_TRAINING_SYMBOLICSIZES_H
