// From per-thread code in target-neutral ops to Metal Shading Language.
#ifndef LUMINAL_TARGET_METAL_H
#define LUMINAL_TARGET_METAL_H

#include "Luminal/Target/Ptx.h"

namespace luminal {

/// The kernels that the plans around `kernels` launch. A kernel's buffers are bound from 0 in the
/// order of its launch, and its sizes after them as one array. The result has the form of
/// `translateToPtx`'s, with the source as its text.
mlir::FailureOr<DeviceCode> translateToMetal(mlir::gpu::GPUModuleOp kernels, const Chip &chip);

} // namespace luminal

#endif // LUMINAL_TARGET_METAL_H
