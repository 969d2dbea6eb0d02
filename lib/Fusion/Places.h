// Gives a kernel's ops the locations of the user's ops that they come from.
#ifndef LUMINAL_LIB_FUSION_PLACES_H
#define LUMINAL_LIB_FUSION_PLACES_H

#include "Partition.h"

#include "Luminal/Dialect/Tile/Tile.h"

namespace luminal::search {

/// The rules keep no trace of where a term came from. So an op moves from its kernel's place only
/// if its group has one place for that kind of op.
void placeOps(tile::KernelOp kernel, const Group &group);

/// Notes, in a launch's location, the lines of all that its group computes.
void noteLines(mlir::Operation *launch, const Group &group);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_PLACES_H
