// Writes recorded ops as MLIR, wherever its builder stands.
#ifndef LUMINAL_FRONTEND_EMITTER_H
#define LUMINAL_FRONTEND_EMITTER_H

#include "Luminal/Frontend/Node.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace luminal::frontend {

/// Each node and size is written once. So the builder must only move to places that its earlier
/// places dominate, and a tensor that was written must outlive the emitter's work.
class Emitter {
public:
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;

protected:
  explicit Emitter(mlir::Location location) : b(location, location.getContext()) {}
  virtual ~Emitter() = default;

  virtual mlir::Location locate(const Node &node) = 0;
  virtual mlir::OpFoldResult measure(mlir::Value tensor, int64_t axis) = 0;
  /// Asked for an input that is not in `values`, and for a name that is not in `sizes`.
  virtual mlir::Value missingInput(const Node &node) = 0;
  virtual mlir::Value missingSize(const std::string &name) = 0;

  /// The nodes that `write` would write, each after its operands.
  std::vector<const Node *> unwritten(llvm::ArrayRef<Tensor> tensors) const;
  llvm::SmallVector<mlir::Value> write(llvm::ArrayRef<Tensor> tensors);
  mlir::RankedTensorType typeOf(const Node &node);

  mlir::Value indexValue(mlir::OpFoldResult size);
  mlir::Value number(int64_t n);
  mlir::Value compute(const Size &size);
  void requireSizes(mlir::Value tensor, const Shape &shape, llvm::StringRef subject);

  mlir::ImplicitLocOpBuilder b;
  llvm::DenseMap<const Node *, mlir::Value> values;
  /// By their text.
  std::map<std::string, mlir::Value> sizes;

private:
  llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Tensor> tensors) const;
  mlir::Value compute(const Size::Factor &factor);
  llvm::SmallVector<mlir::Value> dynamicValues(llvm::ArrayRef<Size> list);
  mlir::Value withSizes(mlir::Value tensor, const Node &node);
  mlir::DenseElementsAttr elementsOf(const Node &node);
  mlir::Value create(const Node &node);
};

} // namespace luminal::frontend

#endif // LUMINAL_FRONTEND_EMITTER_H
