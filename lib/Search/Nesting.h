// A kernel runs a reduction over several axes along one, in which it cannot tell rows apart. So
// where the terms need a total of their row, as a loss over a softmax does, each row is reduced
// first. That reduction shares its pass with the total's.
#ifndef LUMINAL_LIB_SEARCH_NESTING_H
#define LUMINAL_LIB_SEARCH_NESTING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace luminal::search {

/// It leaves the `fixed` ops as they are.
void reduceRowsFirst(mlir::func::FuncOp function, const llvm::DenseSet<mlir::Operation *> &fixed);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_NESTING_H
