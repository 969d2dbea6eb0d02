// The search: from a function's graph of primitives to scheduled kernels. Internal.
#ifndef LUMINAL_SEARCH_SEARCH_H
#define LUMINAL_SEARCH_SEARCH_H

#include "Luminal/Search/Explain.h"
#include "Luminal/Search/Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace luminal::search {

/// Replaces the `luminal` ops of a function that `--luminal-prepare` has left by kernels. They are
/// explained if there is a `request`.
llvm::LogicalResult formKernels(mlir::func::FuncOp function, const Options &options,
                                const TunedKernels &tuned, const ExplainRequest *request);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_SEARCH_H
