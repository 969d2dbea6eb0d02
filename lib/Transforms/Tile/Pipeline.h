// The steps of --luminal-pipeline that only kernels with TMA or `wgmma` take.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H
#define LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

/// Moves the kernel's bulk loads to a producer. Its consumers acquire and release their slots.
void assignRoles(KernelOp kernel);
/// Awaits each product of a warpgroup as late as it can, and releases its slots only then.
void overlapProducts(KernelOp kernel);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H
