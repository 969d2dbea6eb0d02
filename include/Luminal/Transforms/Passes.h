// The passes from a graph of primitives to per-thread GPU code.
#ifndef LUMINAL_TRANSFORMS_PASSES_H
#define LUMINAL_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace luminal {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Luminal/Transforms/Passes.h.inc"

/// From the search's kernels to a `gpu.module` and launches on tensors.
void addTilePasses(mlir::OpPassManager &passes);

} // namespace luminal

#endif // LUMINAL_TRANSFORMS_PASSES_H
