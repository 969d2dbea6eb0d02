// Gathers the numbers that scale one value, so that each element is multiplied once.
#ifndef LUMINAL_LIB_SEARCH_SCALES_H
#define LUMINAL_LIB_SEARCH_SCALES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace luminal::search {

/// It leaves the `fixed` ops as they are.
void gatherScales(mlir::func::FuncOp function, const llvm::DenseSet<mlir::Operation *> &fixed = {});

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_SCALES_H
