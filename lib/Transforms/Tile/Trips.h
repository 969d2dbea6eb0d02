// The arithmetic by which a loop visits only its live tiles, and the full ones first.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_TRIPS_H
#define LUMINAL_LIB_TRANSFORMS_TILE_TRIPS_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

/// The loop visits `trips` tiles. The first `full` of them need no mask.
struct Trips {
  mlir::Value trips, full;
  /// It starts at tile `first`, and at `end` goes on with the tiles before that. Null from 0.
  mlir::Value first, end;
  mlir::Value tileAt(mlir::ImplicitLocOpBuilder &builder, mlir::Value counter) const;
};

/// Whether the maps fit the kernel, and each result is linear in the tile of `axis`.
bool isWellFormed(LoopAttr loop, KernelOp kernel, int axis);

/// `count` is the number of the axis's tiles, and `operands` are the maps' dimensions, each null if
/// it is not known outside the loop.
Trips buildTrips(mlir::ImplicitLocOpBuilder &builder, KernelOp kernel, LoopAttr loop, int axis,
                 bool peelsEdge, mlir::Value count, llvm::ArrayRef<mlir::Value> operands);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_TRIPS_H
