// The passes that rewrite each kernel by itself, in their order.
#include "Luminal/Transforms/Passes.h"

#include "Rewrites.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALTILE
#define GEN_PASS_DEF_LUMINALTENSORCORES
#define GEN_PASS_DEF_LUMINALLAYOUT
#define GEN_PASS_DEF_LUMINALPIPELINE
#define GEN_PASS_DEF_LUMINALPREFETCH
#define GEN_PASS_DEF_LUMINALALLOCATESHARED
#define GEN_PASS_DEF_LUMINALPEELMASKS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace luminal::impl;
using namespace luminal::tile;

namespace {

template <template <typename> class Base, Form Takes, mlir::LogicalResult (*Rewrite)(KernelOp)>
struct KernelPass : Base<KernelPass<Base, Takes, Rewrite>> {
  void runOnOperation() override {
    if (failed(forEachKernel(this->getOperation(), Takes, Rewrite)))
      this->signalPassFailure();
  }
};

} // namespace

template class luminal::impl::LuminalTileBase<
    KernelPass<LuminalTileBase, Form::Graph, cutIntoTiles>>;
template class luminal::impl::LuminalTensorCoresBase<
    KernelPass<LuminalTensorCoresBase, Form::Tiled, useTensorCores>>;
template class luminal::impl::LuminalLayOutBase<KernelPass<LuminalLayOutBase, Form::Tiled, layOut>>;
template class luminal::impl::LuminalPipelineBase<
    KernelPass<LuminalPipelineBase, Form::LaidOut, pipeline>>;
template class luminal::impl::LuminalPrefetchBase<
    KernelPass<LuminalPrefetchBase, Form::Pipelined, prefetch>>;
template class luminal::impl::LuminalAllocateSharedBase<
    KernelPass<LuminalAllocateSharedBase, Form::Pipelined, allocateShared>>;
template class luminal::impl::LuminalPeelMasksBase<
    KernelPass<LuminalPeelMasksBase, Form::Allocated, peelMasks>>;
