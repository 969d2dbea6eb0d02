// The rules of --convert-linalg-to-luminal. Each gives no results for an op that is not its own.
#ifndef LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H
#define LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H

#include "Luminal/Frontend/Importer.h"

namespace luminal::frontend {

Results convertLinalgOp(mlir::Operation *op, Importer &importer);
Results convertTensorOp(mlir::Operation *op, Importer &importer);

// The `arith` and `math` ops mean the same on a scalar and on each element of a tensor.
/// Whether this is an `arith` or `math` op that computes one result from its operands.
bool isElementwise(mlir::Operation *op);
/// The result of such an op, for operands that broadcast together.
Tensor computeElementwise(mlir::Operation *op, llvm::ArrayRef<Tensor> operands, Shares &shares);

/// The size that an op computes from other sizes, if a formula can say it.
std::optional<Size> computeSize(mlir::Operation *op, Importer &importer);

/// The value of an affine expression. `operands` has the dimensions and then the symbols.
Tensor computeAffine(mlir::AffineExpr expression, llvm::ArrayRef<Tensor> operands,
                     unsigned dimensions);

} // namespace luminal::frontend

#endif // LUMINAL_CONVERSION_LINALGTOLUMINAL_CONVERSIONS_H
