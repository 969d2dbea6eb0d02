// The luminal_tile dialect. Internal.
#ifndef LUMINAL_DIALECT_TILE_TILE_H
#define LUMINAL_DIALECT_TILE_TILE_H

#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Kernel/Schedule.h"
#include "mlir/IR/Builders.h"

namespace luminal {

llvm::hash_code hash_value(AxisSet axes);
llvm::hash_code hash_value(const Layout &layout);
llvm::hash_code hash_value(const Schedule &schedule);
llvm::hash_code hash_value(const SharedLayout::Swizzle &swizzle);

namespace tile {

using InstructionRef = const MatrixInstruction *;

bool isKernelTensor(mlir::Type type);
bool isSharedBuffer(mlir::Type type);
bool isOpaqueMatrix(mlir::Type type);
bool isPointer(mlir::Type type);

namespace detail {
llvm::LogicalResult verifyMapped(mlir::Operation *op);
} // namespace detail

} // namespace tile
} // namespace luminal

#include "Luminal/Dialect/Tile/TileDialect.h.inc"
#include "Luminal/Dialect/Tile/TileEnums.h.inc"
#include "Luminal/Dialect/Tile/TileInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Tile/TileAttrs.h.inc"

#define GET_OP_CLASSES
#include "Luminal/Dialect/Tile/TileOps.h.inc"

#endif // LUMINAL_DIALECT_TILE_TILE_H
