#include "ContractionStage.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace luminal::cpu {

bool ContractionStage::accepts(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && !generic.getInputs().empty();
}

ContractionStage::ContractionStage(Operation *op, SmallVectorImpl<Value> &inputs) {
  auto generic = cast<linalg::GenericOp>(op);
  for (auto [factor, isWide] : llvm::zip_equal(generic.getInputs(), isF64)) {
    inputs.push_back(factor);
    isWide = getElementTypeOrSelf(factor).isF64();
  }
  auto fill = generic.getOutputs().front().getDefiningOp<linalg::FillOp>();
  for (OpFoldResult size : fill.output().getDefiningOp<tensor::EmptyOp>().getMixedSizes()) {
    declaredShape.push_back(getConstantIntValue(size).value_or(ShapedType::kDynamic));
    if (ShapedType::isDynamic(declaredShape.back()))
      inputs.push_back(cast<Value>(size));
  }

  maps = generic.getIndexingMapsArray();
  steps.resize(generic.getNumLoops());
  for (auto [loop, ofLoop] : llvm::enumerate(steps)) {
    SmallVector<int64_t> oneStep(steps.size());
    oneStep[loop] = 1;
    for (auto [map, step] : llvm::zip_equal(maps, ofLoop))
      llvm::append_range(step, map.compose(oneStep));
  }
}

SmallVector<int64_t> ContractionStage::resultShape(ArrayRef<Array> inputs) const {
  SmallVector<int64_t> shape = declaredShape;
  const Array *next = inputs.begin() + isF64.size();
  for (int64_t &size : shape)
    if (ShapedType::isDynamic(size))
      size = *static_cast<const int64_t *>(next++->data);
  return shape;
}

bool ContractionStage::run(ArrayRef<Array> inputs, double *sums, Interrupt isInterrupted) const {
  SmallVector<int64_t> result = resultShape(inputs);
  std::array<std::span<const int64_t>, 3> shapes{inputs[0].shape, inputs[1].shape, result};
  SmallVector<Loop> loops(steps.size());
  for (auto [operand, shape] : llvm::enumerate(shapes)) {
    for (auto [along, size] : llvm::zip_equal(maps[operand].getResults(), shape))
      if (auto loop = dyn_cast<AffineDimExpr>(along))
        loops[loop.getPosition()].size = size;
    for (auto [loop, ofLoop] : llvm::zip_equal(loops, steps))
      for (auto [step, size] : llvm::zip_equal(ofLoop[operand], shape))
        loop.strides[operand] = loop.strides[operand] * size + step;
  }
  return addProducts({{{inputs[0].data, isF64[0]}, {inputs[1].data, isF64[1]}}}, loops, sums,
                     isInterrupted);
}

} // namespace luminal::cpu
