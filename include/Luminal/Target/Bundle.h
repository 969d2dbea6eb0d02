// From a compiled module to what the runtime runs.
#ifndef LUMINAL_TARGET_BUNDLE_H
#define LUMINAL_TARGET_BUNDLE_H

#include "Luminal/Target/Ptx.h"
#include "mlir/IR/BuiltinOps.h"

namespace luminal {

/// Takes a module of plans on buffers. Metal source stands in the place of the PTX.
mlir::FailureOr<runtime::Bundle> translateToBundle(mlir::ModuleOp module, const Chip &chip,
                                                   DeviceCode code);

} // namespace luminal

#endif // LUMINAL_TARGET_BUNDLE_H
