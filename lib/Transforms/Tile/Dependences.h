// What each value of a kernel's graph waits for, which decides the loop that it goes in.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_DEPENDENCES_H
#define LUMINAL_LIB_TRANSFORMS_TILE_DEPENDENCES_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

bool isReduction(mlir::Operation *op);
bool isExactProduct(mlir::Operation *op);
int axisOfReduction(mlir::Operation *op);

struct Dependences {
  /// The axes whose tile changes the value. A running value varies along an axis it lacks.
  AxisSet varies;
  /// The longest chain of reductions that it waits for. Reductions of one depth are independent.
  int depth = 0;
};

/// Fills `facts` for every value, and lists the `reductions` in the order to emit them. Reports a
/// reduction or a running value that the grid or the stores do not allow.
mlir::LogicalResult findDependences(llvm::ArrayRef<mlir::Operation *> graph,
                                    const Schedule &schedule,
                                    llvm::DenseMap<mlir::Value, Dependences> &facts,
                                    llvm::SmallVector<mlir::Operation *> &reductions);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_DEPENDENCES_H
