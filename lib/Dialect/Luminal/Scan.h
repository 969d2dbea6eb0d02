// Finds in text or bytecode what would overflow MLIR's stack, or get an obscure message from it.
#ifndef LUMINAL_LIB_DIALECT_LUMINAL_SCAN_H
#define LUMINAL_LIB_DIALECT_LUMINAL_SCAN_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MemoryBufferRef.h"

#include <optional>
#include <string>

namespace luminal {

struct TextProblem {
  std::string message;
  size_t offset = 0;
};

std::optional<TextProblem> scanText(llvm::StringRef text, unsigned mostBrackets);

/// Why the file must not be read, or nothing. Other faults are left to the reading.
std::string scanBytecode(llvm::MemoryBufferRef file, const mlir::DialectRegistry &registry);

} // namespace luminal

#endif // LUMINAL_LIB_DIALECT_LUMINAL_SCAN_H
