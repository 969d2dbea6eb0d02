// Masks that follow from index arithmetic, and the tiles of a loop that they leave.
#ifndef LUMINAL_LIB_TRANSFORMS_TILE_MASKS_H
#define LUMINAL_LIB_TRANSFORMS_TILE_MASKS_H

#include "Luminal/Dialect/Tile/Utils.h"

namespace luminal::tile {

/// The masks of one loop, as inequalities over the kernel's axes.
class LoopMasks {
public:
  /// `known` are the other axes whose tile is fixed while the loop runs.
  LoopMasks(KernelOp kernel, int axis, AxisSet known);

  /// Finds the comparisons in the graph under `reductions` that, where they fail, leave every one
  /// of them as it was. `isScalar` tells the integers that are one number for the whole loop.
  void findComparisons(llvm::ArrayRef<mlir::Operation *> reductions,
                       llvm::function_ref<bool(mlir::Value)> isScalar);
  /// What a comparison that was found gives at the positions that count.
  std::optional<bool> passingValueOf(mlir::Value comparison) const;
  /// Adds that only positions where `margin` is not negative count. False if that is of no help.
  bool add(const Index &margin);

  bool empty() const { return margins.empty(); }
  bool hasComparisons() const { return !comparisons.empty(); }
  llvm::ArrayRef<mlir::Value> scalars() const { return scalarValues.getArrayRef(); }
  /// The other axes whose tile changes how many tiles the loop has.
  AxisSet axes() const;
  /// Those of them along which it has ever more.
  AxisSet growingAxes() const;

  /// The loop visits `trips` tiles. The first `full` of them hold every inequality everywhere.
  struct Trips {
    mlir::Value trips, full;
    /// It starts at tile `first`, and at `end` goes on with the tiles before that. Null from 0.
    mlir::Value first, end;
    mlir::Value tileAt(mlir::ImplicitLocOpBuilder &builder, mlir::Value counter) const;
  };
  /// `count` is the axis's tiles, `tiles` the known axes' by axis, and `numbers` the `scalars`.
  Trips build(mlir::ImplicitLocOpBuilder &builder, mlir::Value count,
              llvm::ArrayRef<mlir::Value> tiles, mlir::ValueRange numbers);

private:
  /// Over tile `t` of the loop, a margin lies in `step * t + start + spread`.
  struct Margin {
    int64_t step;
    Index start;
    Interval spread;
  };
  int tileVariable(int of) const { return firstVariable + of; }
  std::optional<Index> linearFormOf(mlir::Value value,
                                    llvm::function_ref<bool(mlir::Value)> isScalar, int depth = 0);

  KernelOp kernel;
  Schedule schedule;
  int axis;
  AxisSet known;
  /// After the kernel's sizes come a variable for each axis's tile, and one for each scalar.
  int firstVariable;
  std::vector<Index> extents;
  /// Of whole axes, and of positions within a tile.
  Ranges whole, inTile;
  std::vector<Margin> margins;
  llvm::DenseMap<mlir::Value, bool> comparisons;
  llvm::SetVector<mlir::Value> scalarValues;
};

/// Whether `reductions`, over one axis, keep their totals wherever `comparison` is `value`.
bool leavesTotals(llvm::ArrayRef<mlir::Operation *> reductions, mlir::Value comparison, bool value);

} // namespace luminal::tile

#endif // LUMINAL_LIB_TRANSFORMS_TILE_MASKS_H
