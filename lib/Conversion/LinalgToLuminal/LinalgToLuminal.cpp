// --convert-linalg-to-luminal
#include "Body.h"
#include "Conversions.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace luminal {
#define GEN_PASS_DEF_CONVERTLINALGTOLUMINAL
#include "Luminal/Conversion/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal::frontend {
namespace {

std::vector<Tensor> operandsOf(ValueRange values, Importer &importer) {
  return mapToVector(values,
                     [&](Value value) { return asScalarIfUniform(importer.tensorOf(value)); });
}

/// An op on scalars stays where it is. A converted op that uses its result computes that for
/// itself, so an element need not leave the device on its way from one tensor to another.
void describeScalar(Operation *op, Importer &importer) {
  try {
    if (std::optional<Size> size = computeSize(op, importer))
      importer.describeSize(op->getResult(0), *size);
    else if (isElementwise(op))
      importer.describe(
          op->getResult(0),
          computeElementwise(op, operandsOf(op->getOperands(), importer), importer.shares));
    else if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      importer.describe(extract, elementsAt(importer.tensorOf(extract.getTensor()),
                                            operandsOf(extract.getIndices(), importer)));
  } catch (const Error &) {
    // Its users take the scalar as it is.
    return;
  }
}

Results convertOp(Operation *op, Importer &importer) {
  if (op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndexOrFloat()) {
    describeScalar(op, importer);
    return {};
  }
  if (isElementwise(op) && isa<TensorType>(op->getResult(0).getType())) {
    if (auto select = dyn_cast<arith::SelectOp>(op);
        select && select.getCondition().getType().isInteger() &&
        importer.tensorOf(select.getTrueValue()).shape() !=
            importer.tensorOf(select.getFalseValue()).shape())
      throw Error("it chooses between tensors whose sizes may differ");
    Tensor result =
        computeElementwise(op, operandsOf(op->getOperands(), importer), importer.shares);
    if (result.rank() > 0)
      return {result};
    return {broadcastTo(result, importer.tensorOf(op->getOperands().back()).shape())};
  }
  Results results = convertTensorOp(op, importer);
  return results.empty() ? convertLinalgOp(op, importer) : results;
}

struct ConvertLinalgToLuminal : impl::ConvertLinalgToLuminalBase<ConvertLinalgToLuminal> {
  using Base::Base;
  void runOnOperation() override { Importer::convert(getOperation(), convertOp, remarks); }
};

} // namespace
} // namespace luminal::frontend
