// The scalar body of an op, computed for all points of its loops at once.
#ifndef LUMINAL_CONVERSION_LINALGTOLUMINAL_BODY_H
#define LUMINAL_CONVERSION_LINALGTOLUMINAL_BODY_H

#include "Luminal/Frontend/Importer.h"

namespace luminal::frontend {

/// The elements of `x` at these indices, one for each axis, which broadcast together. They
/// must be in range wherever `isRead` holds.
Tensor elementsAt(const Tensor &x, llvm::ArrayRef<Tensor> indices, Indexing rules = {},
                  const OptionalTensor &isRead = std::nullopt);

/// Each scalar becomes a tensor with the shape of the loops, or of rank 0 if it is the same at all
/// points. An argument that is not bound stays unknown, and so does all that is computed from it.
class Body {
public:
  Body(Importer &importer, mlir::Block &block, Shape loops)
      : importer(importer), block(block), shape(std::move(loops)),
        isReached(full(shape, true, ElementType::I1)) {}

  const Shape &loops() const { return shape; }
  Shares &shares() { return importer.shares; }
  Tensor position(int loop) const { return iota(shape, loop, ElementType::I64); }

  void bind(mlir::Value value, const Tensor &tensor) { known.try_emplace(value, tensor); }
  /// Gives what the body yields.
  mlir::ValueRange run() { return run(block); }

  bool isKnown(mlir::Value value) const;
  /// Throws if it is not known.
  Tensor valueOf(mlir::Value value);
  /// With the shape of the loops, in a program that makes the body's assertions.
  Tensor checked(const Tensor &x) const;

private:
  mlir::ValueRange run(mlir::Block &ops);
  std::vector<Tensor> runBranch(mlir::Block *branch, const Tensor &isTaken);
  void runKnown(mlir::Operation *op);
  Tensor compute(mlir::Operation *op);
  OptionalTensor asUnstretched(mlir::Operation *op);
  std::vector<Tensor> valuesOf(mlir::ValueRange list);
  bool isOutside(mlir::Value value) const;

  Importer &importer;
  mlir::Block &block;
  Shape shape;
  llvm::DenseMap<mlir::Value, Tensor> known;
  /// The points that come to the present op.
  Tensor isReached;
  std::vector<std::pair<Tensor, std::string>> assertions;
};

} // namespace luminal::frontend

#endif // LUMINAL_CONVERSION_LINALGTOLUMINAL_BODY_H
