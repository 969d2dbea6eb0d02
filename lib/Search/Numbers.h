// Tensors of one number, in a function's graph.
#ifndef LUMINAL_LIB_SEARCH_NUMBERS_H
#define LUMINAL_LIB_SEARCH_NUMBERS_H

#include "Luminal/Dialect/Luminal/Luminal.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace luminal::search {

/// The one number in a tensor of floats: a constant, or the exact reciprocal of one.
std::optional<llvm::APFloat> numberIn(mlir::Value tensor);

/// An `add` or a plain `mul` of a tensor and a number.
struct WithNumber {
  mlir::Value tensor;
  double number;
};
std::optional<WithNumber> asScaled(mlir::Operation *op);
std::optional<WithNumber> asOffset(mlir::Operation *op);

/// Builds arithmetic with a number just before `place`, an op that the function had from the start
/// and whose result has the same shape. The number is rounded to the tensor's type.
class NumberBuilder {
public:
  explicit NumberBuilder(mlir::func::FuncOp function);
  mlir::Value scale(mlir::Value tensor, double factor, mlir::Operation *place);
  mlir::Value offset(mlir::Value tensor, double offset, mlir::Operation *place);

private:
  mlir::Value spread(double number, mlir::Operation *place);

  mlir::OpBuilder builder;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value>> dynamicSizes;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_NUMBERS_H
