// The passes into the luminal dialect, and those from its kernels and plans to upstream's.
#ifndef LUMINAL_CONVERSION_PASSES_H
#define LUMINAL_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace luminal {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Luminal/Conversion/Passes.h.inc"

} // namespace luminal

#endif // LUMINAL_CONVERSION_PASSES_H
