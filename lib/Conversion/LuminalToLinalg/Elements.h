// Internal: the code that computes one element of a luminal value from stored tensors.
#ifndef LUMINAL_LIB_CONVERSION_LUMINALTOLINALG_ELEMENTS_H
#define LUMINAL_LIB_CONVERSION_LUMINALTOLINALG_ELEMENTS_H

#include "Scalars.h"

#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Dialect/Luminal/Utils.h"

namespace luminal::cpu {

/// What the lowering knows of one tensor of the graph.
struct Node {
  llvm::SmallVector<mlir::Value> sizes;
  /// The type of the elements wherever they are computed or stored, so that all users see the same
  /// bits. Arithmetic on 16-bit floats gives f32. Elements that are only moved keep their own type.
  mlir::Type heldType;
  /// The tensor that holds the elements, or null if each user computes them.
  mlir::Value stored;
};

using Graph = llvm::DenseMap<mlir::Value, Node>;

/// Axes of a reshape's operand and of its result that hold the same elements.
struct AxisGroup {
  llvm::SmallVector<int64_t> from, to;
};

/// An axis that the reshape leaves alone is a group by itself. Axes of size 1 are in none.
llvm::SmallVector<AxisGroup> groupAxes(const Graph &graph, ReshapeOp op);

// The running total of a sum_reduce or a max_reduce.
mlir::Type accumulatorType(mlir::Operation *reduction);
mlir::Value emptyAccumulator(Builder &builder, mlir::Operation *reduction);
mlir::Value addTerm(Builder &builder, mlir::Operation *reduction, mlir::Value total,
                    mlir::Value term);

/// Emits, at the builder's insertion point, the elements of tensors at one position.
class ElementsAt {
public:
  ElementsAt(Builder &builder, const Graph &graph, mlir::ValueRange position)
      : builder(builder), graph(graph), position(position) {}

  /// The element in the tensor's held type.
  mlir::Value get(mlir::Value tensor);
  mlir::Value get(mlir::Value tensor, mlir::Type as) { return convert(builder, get(tensor), as); }

private:
  mlir::Value compute(mlir::Operation *op);
  mlir::Value computePointwise(mlir::Operation *op);
  mlir::Value reduce(mlir::Operation *op, llvm::ArrayRef<int64_t> axes);
  mlir::Value move(ReshapeOp op);
  mlir::Value move(SliceOp op);
  mlir::Value move(PadOp op);
  mlir::Value move(WindowOp op);
  mlir::Value move(ConcatOp op);
  mlir::Value move(GatherOp op);

  /// The element of `tensor` at another position.
  mlir::Value elsewhere(mlir::Value tensor, mlir::ValueRange otherPosition);
  /// One of two numbers. Only the chosen one's code runs, so the other may read out of bounds.
  mlir::Value choose(mlir::Value condition, mlir::Type type,
                     llvm::function_ref<mlir::Value()> ifTrue,
                     llvm::function_ref<mlir::Value()> ifFalse);
  mlir::Value index(mlir::OpFoldResult number);
  mlir::Value isBelow(mlir::Value coordinate, mlir::Value size);

  Builder &builder;
  const Graph &graph;
  llvm::SmallVector<mlir::Value> position;
  llvm::DenseMap<mlir::Value, mlir::Value> known;
};

/// Emits loops over every position below `sizes` that carry one value, and returns its last state.
mlir::Value
foldOver(Builder &builder, mlir::ValueRange sizes, mlir::Value initial,
         llvm::function_ref<mlir::Value(mlir::ValueRange position, mlir::Value state)> next);

} // namespace luminal::cpu

#endif // LUMINAL_LIB_CONVERSION_LUMINALTOLINALG_ELEMENTS_H
