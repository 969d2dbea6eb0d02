#ifndef LUMINAL_LIB_TRANSFORMS_TRAINING_SAVING_H
#define LUMINAL_LIB_TRANSFORMS_TRAINING_SAVING_H

#include "Phases.h"
#include "SymbolicSizes.h"

#include "Luminal/Target/Chip.h"

namespace luminal {

struct SavingOptions {
  Chip chip;
  bool allowTf32;
  /// The most to save, as a share of what the fastest cut saves.
  double memoryBudget;
};

/// The values that `phase` takes from earlier ones and does not compute again, without arguments
/// that are still there. It may require more of the phase before, so the last phase goes first.
llvm::SetVector<mlir::Value> chooseSaved(Phases &phases, int phase, const SymbolicSizes &sizes,
                                         const SavingOptions &options);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_TRAINING_SAVING_H
