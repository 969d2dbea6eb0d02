// Writes a block plan as attributes of its kernel's ops. TileBase.td describes them.
#ifndef LUMINAL_LIB_FUSION_EXPORTBLOCKPLAN_H
#define LUMINAL_LIB_FUSION_EXPORTBLOCKPLAN_H

#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Kernel/BlockPlan.h"

namespace luminal::search {

/// A map over the kernel's axes, this many operands, and its sizes.
using MapBuilder = llvm::function_ref<mlir::AffineMap(const std::vector<Index> &, size_t operands)>;

/// `ops` has each term's op, and `plan` is the planner's last.
void exportBlockPlan(const Kernel &kernel, const BlockPlanner &planner, const BlockPlan &plan,
                     llvm::ArrayRef<mlir::Operation *> ops, MapBuilder mapOf);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPORTBLOCKPLAN_H
