// What the search knows of a kernel, carried to its launch and on to reports.
#ifndef LUMINAL_DIALECT_PLAN_MODELLED_H
#define LUMINAL_DIALECT_PLAN_MODELLED_H

#include "mlir/IR/Operation.h"

#include <map>
#include <set>

namespace luminal::plan {

struct Modelled {
  double cycles;
  /// What takes most of them. Empty if that is not known.
  llvm::StringRef limit;
  /// Whether they are for typical values of run-time sizes.
  bool assumesSizes = false;
  /// What its matmuls or its bytes alone would take. 0 if that is not known.
  double floorCycles = 0;
};

/// As the attributes `modelled_cycles`, `modelled_limit`, `modelled_assumes_sizes` and
/// `modelled_floor_cycles`.
void setModelled(mlir::Operation *op, const Modelled &modelled);
std::optional<Modelled> getModelled(mlir::Operation *op);

/// The numbers of lines, by file.
using SourceLines = std::map<llvm::StringRef, std::set<int32_t>>;

/// Adds a location's line, or those that `withLines` gave it.
void collectLines(mlir::Location location, SourceLines &lines);
/// The same place, which also knows these lines. Equal kernels share their attributes but not
/// their locations.
mlir::Location withLines(mlir::Location location, const SourceLines &lines);
mlir::Location withoutLines(mlir::Location location);

} // namespace luminal::plan

#endif // LUMINAL_DIALECT_PLAN_MODELLED_H
