// --luminal-simplify-softmax: brings other spellings to the one that the later rules know.
#include "Simplify.h"

#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALSIMPLIFYSOFTMAX
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

void simplify(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  simplifyShifts(function, fixed);
  splitConcatenatedScores(function, fixed);
  // Each part now subtracts the maximum of all.
  simplifyShifts(function, fixed);
  orderTableGradients(function, fixed);
}

struct LuminalSimplifySoftmax : luminal::impl::LuminalSimplifySoftmaxBase<LuminalSimplifySoftmax> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), simplify)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
