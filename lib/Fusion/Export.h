// Writes a plan as ops: a launch as a luminal_tile.kernel, whose attributes hold its block plan
// (see TileBase.td), and a library call as an op on tensors.
#ifndef LUMINAL_LIB_FUSION_EXPORT_H
#define LUMINAL_LIB_FUSION_EXPORT_H

#include "Partition.h"
#include "PlanWriter.h"

#include "Luminal/Dialect/Plan/Modelled.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Kernel/BlockPlan.h"
#include "Luminal/Search/LibraryCall.h"
#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// `buffers` has a tensor for each of the kernel's buffers; those that it stores to are replaced by
/// the kernel's results. `numbers` has an `index` for each size variable.
tile::KernelOp exportLaunch(mlir::ImplicitLocOpBuilder &builder, const Launch &launch,
                            const Options &options, llvm::MutableArrayRef<mlir::Value> buffers,
                            mlir::ValueRange numbers, mlir::Value guard,
                            const Overwrites &overwrites);

/// A map over the kernel's axes, this many operands, and its sizes.
using MapBuilder = llvm::function_ref<mlir::AffineMap(const std::vector<Index> &, size_t operands)>;

/// `ops` has each term's op, and `plan` is the planner's last.
void exportBlockPlan(const Kernel &kernel, const BlockPlanner &planner, const BlockPlan &plan,
                     llvm::ArrayRef<mlir::Operation *> ops, MapBuilder mapOf);

/// `buffers` and `numbers` are as for `exportLaunch`. The matmuls share the modelled time.
void exportLibraryCall(mlir::ImplicitLocOpBuilder &builder, const LibraryCall &call,
                       plan::Modelled modelled, llvm::MutableArrayRef<mlir::Value> buffers,
                       mlir::ValueRange numbers);

/// The rules keep no trace of where a term came from. So an op moves from its kernel's place only
/// if its group has one place for that kind of op.
void placeOps(tile::KernelOp kernel, const Group &group);

/// Notes, in a launch's location, the lines of all that its group computes.
void noteLines(mlir::Operation *launch, const Group &group);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPORT_H
