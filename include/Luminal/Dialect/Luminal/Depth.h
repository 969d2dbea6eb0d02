// How deeply a program may nest. MLIR recurses over all of it, on a stack of a few MiB. Internal.
#ifndef LUMINAL_DIALECT_LUMINAL_DEPTH_H
#define LUMINAL_DIALECT_LUMINAL_DEPTH_H

#include "mlir/IR/Operation.h"

namespace luminal {

/// Of brackets in text, and so of regions.
inline constexpr unsigned kMostBrackets = 256;
/// Of attributes, types and locations within each other, and of an affine expression's operators.
inline constexpr unsigned kMostDepth = 4096;

struct TooDeep {
  /// It is shallow itself, so it can be printed.
  mlir::Location place;
  std::string message;
};

/// The first thing that is past a limit. The op need not have been verified.
std::optional<TooDeep> findTooDeep(mlir::Operation *root);

} // namespace luminal

#endif // LUMINAL_DIALECT_LUMINAL_DEPTH_H
