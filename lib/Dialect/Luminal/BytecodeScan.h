// Finds in MLIR bytecode what is past the limits of Depth.h.
#ifndef LUMINAL_LIB_DIALECT_LUMINAL_BYTECODESCAN_H
#define LUMINAL_LIB_DIALECT_LUMINAL_BYTECODESCAN_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace luminal {

/// Why the file must not be read, or nothing. Other faults are left to the reading.
std::string scanBytecode(llvm::MemoryBufferRef file, const mlir::DialectRegistry &registry);

} // namespace luminal

#endif // LUMINAL_LIB_DIALECT_LUMINAL_BYTECODESCAN_H
