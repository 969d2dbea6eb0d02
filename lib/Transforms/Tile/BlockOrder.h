// Which tile of the grid a block's number stands for.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_BLOCKORDER_H
#define LUMINAL_LIB_TRANSFORMS_TILE_BLOCKORDER_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

/// The block's tile along each axis, given how many each has.
llvm::SmallVector<mlir::Value> locateBlock(mlir::ImplicitLocOpBuilder &builder,
                                           const Schedule &schedule,
                                           llvm::SmallVector<mlir::Value> counts);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_BLOCKORDER_H
