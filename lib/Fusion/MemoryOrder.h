// The order in which a reduction over several axes walks them.
#ifndef LUMINAL_LIB_FUSION_MEMORYORDER_H
#define LUMINAL_LIB_FUSION_MEMORYORDER_H

#include "mlir/IR/Value.h"

namespace luminal::search {

/// `axes` of `input`, innermost last. If what `input` reads is contiguous along another of them and
/// not along the last, that one moves to the end. It depends on the graph alone, so every kernel
/// that computes a sum takes its terms in one order.
llvm::SmallVector<int64_t> inMemoryOrder(mlir::Value input, llvm::ArrayRef<int64_t> axes);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_MEMORYORDER_H
