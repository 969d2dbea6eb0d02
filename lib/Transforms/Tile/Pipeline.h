// The steps of --luminal-pipeline that only kernels with TMA or `wgmma` take.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H
#define LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

/// Moves the kernel's TMA loads to a producer. Its consumers acquire and release their stages.
void assignRoles(KernelOp kernel);
/// Awaits each matmul of a warpgroup as late as it can, and releases its stages only then.
void overlapMatmuls(KernelOp kernel);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_PIPELINE_H
