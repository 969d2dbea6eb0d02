// Internal: a stage that the host runs with `addProducts`, and that needs no compiling.
#ifndef LUMINAL_LIB_REFERENCE_CONTRACTIONSTAGE_H
#define LUMINAL_LIB_REFERENCE_CONTRACTIONSTAGE_H

#include "Contraction.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"

namespace luminal::cpu {

class ContractionStage {
public:
  /// Whether this is a sum of products, the only `linalg.generic` of the lowering that has inputs.
  static bool accepts(mlir::Operation *op);

  /// Gives the stage's inputs: the two factors, and then the result's dynamic sizes.
  ContractionStage(mlir::Operation *op, llvm::SmallVectorImpl<mlir::Value> &inputs);

  llvm::SmallVector<int64_t> resultShape(llvm::ArrayRef<Array> inputs) const;

  /// `sums` must hold zeros. Returns false if it was interrupted.
  bool run(llvm::ArrayRef<Array> inputs, double *sums, Interrupt isInterrupted) const;

private:
  llvm::SmallVector<int64_t> declaredShape;
  /// Of the factors and the sums.
  llvm::SmallVector<mlir::AffineMap> maps;
  /// For each loop and each map, how far one step moves along each axis.
  std::vector<std::array<llvm::SmallVector<int64_t>, 3>> steps;
  std::array<bool, 2> isF64{};
};

} // namespace luminal::cpu

#endif // LUMINAL_LIB_REFERENCE_CONTRACTIONSTAGE_H
