// What every lowering of `luminal.check` starts with. Internal.
#ifndef LUMINAL_DIALECT_LUMINAL_CHECKS_H
#define LUMINAL_DIALECT_LUMINAL_CHECKS_H

#include "Luminal/Dialect/Luminal/Luminal.h"

namespace luminal {

struct CheckOutcome {
  /// A `tensor<i1>`. The op that gives it stands where the check stood, and has its location.
  mlir::Value failed;
  /// A `tensor<i64>` for the end of the message, or null.
  mlir::Value value;
  mlir::StringAttr message;
};

/// Replaces each check of the block by reductions that give its outcome.
llvm::SmallVector<CheckOutcome> reduceChecks(mlir::Block &block);

/// `scalar`, of rank 0, repeated to the shape of `tensor`.
mlir::Value expandLike(mlir::ImplicitLocOpBuilder &builder, SizeResolver &sizes, mlir::Value scalar,
                       mlir::Value tensor);
/// A number with the shape and the integer type of `tensor`.
mlir::Value integerLike(mlir::ImplicitLocOpBuilder &builder, SizeResolver &sizes, int64_t number,
                        mlir::Value tensor);
/// One `index` for each `?` of the tensor's type.
llvm::SmallVector<mlir::Value> dynamicSizes(mlir::ImplicitLocOpBuilder &builder,
                                            SizeResolver &sizes, mlir::Value tensor);
/// Visits the ops in order, with the builder before each. `sizes` then never has to look far back.
void walkWithSizes(mlir::Block &block, mlir::ImplicitLocOpBuilder &builder, SizeResolver &sizes,
                   llvm::function_ref<void(mlir::Operation &)> visit);

} // namespace luminal

#endif // LUMINAL_DIALECT_LUMINAL_CHECKS_H
