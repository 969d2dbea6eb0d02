// Writes a block op as a function of a `gpu.module`, and a launch of it on tensors.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_EXPORTBLOCKOP_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_EXPORTBLOCKOP_H

#include "BlockSites.h"
#include "PlanWriter.h"

namespace luminal::search {

/// `plan` is one of the site's two. `buffers` has a tensor for each input and then the result,
/// which is given back written.
mlir::Value exportBlockOp(mlir::ImplicitLocOpBuilder &builder, PlanWriter &sizes,
                          const BlockSite &site, const Plan &plan, mlir::ValueRange buffers);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_EXPORTBLOCKOP_H
