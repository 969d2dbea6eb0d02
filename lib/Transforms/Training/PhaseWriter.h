#ifndef LUMINAL_LIB_TRANSFORMS_TRAINING_PHASEWRITER_H
#define LUMINAL_LIB_TRANSFORMS_TRAINING_PHASEWRITER_H

#include "Phases.h"

namespace luminal {

struct Cut {
  /// For each phase, the values that it is given, each with the phase that computes it.
  std::vector<llvm::MapVector<mlir::Value, int>> saved;
  /// Those of them that `passAlignedRows` made.
  llvm::DenseSet<mlir::Value> aligned;
};

/// Writes a function for each phase before the whole one. They have its name and their numbers.
void writePhases(const Phases &phases, const Cut &cut);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_TRAINING_PHASEWRITER_H
