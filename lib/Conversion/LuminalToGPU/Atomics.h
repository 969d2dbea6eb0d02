// Atomic additions to global memory.
#ifndef LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H
#define LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H

#include "Luminal/Conversion/Scalars.h"

namespace luminal::lowering {

/// For terms of 16 bits or more. A null predicate is true.
void addAtomically(Builder &builder, mlir::Value predicate, mlir::Value address, mlir::Value term);

} // namespace luminal::lowering

#endif // LUMINAL_LIB_CONVERSION_LUMINALTOGPU_ATOMICS_H
