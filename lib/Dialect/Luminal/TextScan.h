// Finds in a program's text what would overflow MLIR's stack, or get an obscure message from it.
#ifndef LUMINAL_LIB_DIALECT_LUMINAL_TEXTSCAN_H
#define LUMINAL_LIB_DIALECT_LUMINAL_TEXTSCAN_H

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace luminal {

struct TextProblem {
  std::string message;
  size_t offset = 0;
};

std::optional<TextProblem> scanText(llvm::StringRef text, unsigned mostBrackets);

} // namespace luminal

#endif // LUMINAL_LIB_DIALECT_LUMINAL_TEXTSCAN_H
