// Scores that are computed again must meet their first maximum with the bits that it was taken of.
#ifndef LUMINAL_LIB_TRANSFORMS_SOFTMAX_SCORES_H
#define LUMINAL_LIB_TRANSFORMS_SOFTMAX_SCORES_H

#include "Luminal/Dialect/Luminal/Utils.h"

namespace luminal {

using OpSet = llvm::SetVector<mlir::Operation *>;

/// As they stand in their block.
llvm::SmallVector<mlir::Operation *> inOrder(OpSet ops);

/// A run-time size counts as the search takes it to be.
double estimateElements(mlir::Value tensor);

/// The product whose sum this is, if it repeats a factor as a matmul or a convolution does.
MulOp termsOfContraction(mlir::Operation *op);
inline bool areTerms(mlir::Operation *op) {
  return op->hasOneUse() && termsOfContraction(*op->user_begin());
}

/// Whether its op only converts it without need to round, or chooses between it and 0.
bool keepsOrZeroes(mlir::OpOperand &operand);

/// The additions of the maximum's operand and its negation, in either order.
llvm::SmallVector<AddOp> findDifferences(MaxReduceOp maximum);
/// Gives a copy of one of those `luminal.less_maximum`, and its scores as the first operand. The
/// weights that come of it need not round again.
void markDifference(AddOp copy, bool areScoresFirst);

/// The ops for which `isTaken` holds that lead to `scores`, from the nearest sums on, in order.
llvm::SmallVector<mlir::Operation *>
findScoreOps(mlir::Value scores, llvm::function_ref<bool(mlir::Operation *)> isTaken);

/// Whether a matmul is among the nearest sums that lead to it.
bool comesFromMatmul(mlir::Value scores);

/// A kernel may keep a 16-bit value wide or round it, and two kernels may differ in that. So this
/// moves the ops' 16-bit arithmetic to f32. The ops that it replaces are left without uses.
void widenScores(llvm::ArrayRef<mlir::Operation *> ops);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_SOFTMAX_SCORES_H
