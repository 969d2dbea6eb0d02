// One thread's steps in upstream's target-neutral ops, for a chip that is not NVIDIA's.
#ifndef LUMINAL_LIB_CONVERSION_LUMINALTOGPU_PORTABLE_H
#define LUMINAL_LIB_CONVERSION_LUMINALTOGPU_PORTABLE_H

#include "Luminal/Conversion/Scalars.h"

namespace luminal::lowering::portable {

/// Neighbouring elements, or zeros where `predicate` is false. A null predicate is true.
Values load(Builder &builder, mlir::Value predicate, mlir::Value address, mlir::Type element,
            int count);
void store(Builder &builder, mlir::Value address, mlir::ValueRange elements);
void addAtomically(Builder &builder, mlir::Value address, mlir::Value term);
/// As `lowering::emitPointwise`.
mlir::Value emitPointwise(Builder &builder, mlir::Operation *op, mlir::ValueRange operands);

} // namespace luminal::lowering::portable

#endif // LUMINAL_LIB_CONVERSION_LUMINALTOGPU_PORTABLE_H
