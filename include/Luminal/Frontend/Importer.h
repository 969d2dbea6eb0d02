// What the passes that convert other dialects share.
//
// The ops of a block are recorded as one graph, so a decomposition sees how its operands were made,
// as it does under Python. A rule only records. IR is written once the rule has returned, so a rule
// that throws leaves none behind.
#ifndef LUMINAL_FRONTEND_IMPORTER_H
#define LUMINAL_FRONTEND_IMPORTER_H

#include "Luminal/Frontend/Emitter.h"
#include "Luminal/Frontend/Shares.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SetVector.h"

namespace luminal::frontend {

/// Of a scalar, or of a tensor's elements. An `index` is an i64. Throws for other types.
ElementType dtypeOf(mlir::Type type);
/// An integer or float attribute as a tensor of rank 0.
Tensor numberOf(mlir::Attribute attribute);
/// The number that fills `x`, with rank 0, or else `x`.
Tensor asScalarIfUniform(const Tensor &x);

/// One for each result of an op. A result that nothing uses may be missing.
using Results = std::vector<OptionalTensor>;

class Importer final : Emitter {
public:
  /// Gives no results for an op that is not its to convert, and throws `Error` for one that it
  /// cannot convert.
  using Rule = llvm::function_ref<Results(mlir::Operation *, Importer &)>;

  /// Converts the ops under `root`, and deletes the constants and sizes that only they used.
  static void convert(mlir::Operation *root, Rule rule, bool remarks);

  /// A scalar has rank 0.
  Tensor tensorOf(mlir::Value value);
  std::vector<Tensor> tensorsOf(mlir::ValueRange values) {
    return mapToVector(values, [&](mlir::Value value) { return tensorOf(value); });
  }
  /// Of an `index` or an i64.
  Size sizeOf(mlir::OpFoldResult size);
  Shape sizesOf(llvm::ArrayRef<mlir::OpFoldResult> list);

  /// Says what a value is while its op stays, so that converted ops need not use it.
  void describe(mlir::Value value, const Tensor &tensor);
  void describeSize(mlir::Value value, const Size &size);

  Shares shares;

private:
  /// The ops that may have become dead.
  using Suspects = llvm::SetVector<mlir::Operation *>;

  explicit Importer(mlir::Location location) : Emitter(location) {}

  void convert(mlir::Block &block, Rule rule, bool remarks, Suspects &suspects);
  llvm::SmallVector<mlir::Value> writeResults(mlir::Operation *op, Results results);
  Tensor inputFor(mlir::Value value);
  Size nameSize(mlir::Value value, std::optional<int64_t> axis);

  mlir::Location locate(const Node &) override { return b.getLoc(); }
  mlir::OpFoldResult measure(mlir::Value tensor, int64_t axis) override;
  mlir::Value missingInput(const Node &node) override;
  mlir::Value missingSize(const std::string &name) override;

  llvm::DenseMap<mlir::Value, OptionalTensor> tensors;
  llvm::DenseMap<mlir::Value, Size> knownSizes;
  /// Nodes are looked up by address, so none may be freed.
  std::vector<Tensor> kept;
  llvm::DenseMap<const Node *, mlir::Value> inputs;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::OpFoldResult> measured;
  /// An axis of a tensor, or an integer itself.
  std::map<std::string, std::pair<mlir::Value, std::optional<int64_t>>> names;
};

} // namespace luminal::frontend

#endif // LUMINAL_FRONTEND_IMPORTER_H
