// Writes a planned launch as a luminal_tile.kernel, with its block plan.
#ifndef LUMINAL_LIB_FUSION_EXPORT_H
#define LUMINAL_LIB_FUSION_EXPORT_H

#include "Luminal/Dialect/Tile/Tile.h"
#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// `buffers` has a tensor for each of the kernel's buffers; those that it stores to are replaced by
/// the kernel's results. `numbers` has an `index` for each size variable.
tile::KernelOp exportLaunch(mlir::ImplicitLocOpBuilder &builder, const Launch &launch,
                            const Options &options, llvm::MutableArrayRef<mlir::Value> buffers,
                            mlir::ValueRange numbers, mlir::Value guard);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPORT_H
