// Writes a library call as an op on tensors.
#ifndef LUMINAL_LIB_FUSION_EXPORTLIBRARYCALL_H
#define LUMINAL_LIB_FUSION_EXPORTLIBRARYCALL_H

#include "Luminal/Dialect/Plan/Modelled.h"
#include "Luminal/Search/LibraryCall.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace luminal::search {

/// `buffers` and `numbers` are as for `exportLaunch`. The matmuls share the modelled time.
void exportLibraryCall(mlir::ImplicitLocOpBuilder &builder, const LibraryCall &call,
                       plan::Modelled modelled, llvm::MutableArrayRef<mlir::Value> buffers,
                       mlir::ValueRange numbers);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPORTLIBRARYCALL_H
