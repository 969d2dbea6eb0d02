// The rewrites of --luminal-simplify-softmax. Each leaves the `fixed` ops alone.
#ifndef LUMINAL_LIB_TRANSFORMS_SOFTMAX_SIMPLIFY_H
#define LUMINAL_LIB_TRANSFORMS_SOFTMAX_SIMPLIFY_H

#include "Scores.h"

namespace luminal {

/// Has scores subtract their own maximum, once and in the type of the difference.
void simplifyShifts(mlir::func::FuncOp function, const llvm::DenseSet<mlir::Operation *> &fixed);

/// Does the work on a concatenation of scores for each part by itself.
void splitConcatenatedScores(mlir::func::FuncOp function,
                             const llvm::DenseSet<mlir::Operation *> &fixed);

/// Gives `luminal.in_order` to the scatters that add up a gradient of scores.
void orderTableGradients(mlir::func::FuncOp function,
                         const llvm::DenseSet<mlir::Operation *> &fixed);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_SOFTMAX_SIMPLIFY_H
