// Atomic additions to global memory.
#ifndef LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H
#define LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H

#include "Scalars.h"

namespace luminal::lowering {

/// With `isPortable` it emits no PTX.
void addAtomically(Builder &builder, mlir::Value address, mlir::Value value, bool isPortable);

} // namespace luminal::lowering

#endif // LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H
