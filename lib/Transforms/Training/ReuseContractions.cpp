#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALREUSECONTRACTIONS
#include "Luminal/Transforms/Passes.h.inc"

namespace {

struct LuminalReuseContractions : impl::LuminalReuseContractionsBase<LuminalReuseContractions> {
  void runOnOperation() override {
    if (mlir::failed(search::rewriteAroundBlockOps(getOperation(), search::reuseContractions)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
