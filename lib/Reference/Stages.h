// Internal: a function as a list of small ones, which the host calls in turn.
//
// Bufferization and LLVM take more than linear time in the length of a function. So each stored
// tensor's loops become a routine of their own, and equal routines are compiled once.
#ifndef LUMINAL_LIB_REFERENCE_STAGES_H
#define LUMINAL_LIB_REFERENCE_STAGES_H

#include "ContractionStage.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace luminal::cpu {

/// One call. Tensors pass from call to call in numbered slots, and so do scalars, as rank 0.
struct Stage {
  /// If this is set, the stage has no routine.
  std::optional<ContractionStage> contraction;
  size_t routine = 0;
  /// The routine's last argument: the bits of the constants that were taken out of it.
  std::vector<int64_t> numbers;
  llvm::SmallVector<size_t> inputs, outputs;
  /// The slots that no later stage reads, and that hold no argument or result.
  llvm::SmallVector<size_t> released;
};

struct Schedule {
  /// For each slot. The function's arguments are in the first ones.
  std::vector<int64_t> ranks;
  std::vector<Stage> stages;
  llvm::SmallVector<size_t> results;
};

using Routines = std::vector<mlir::OwningOpRef<mlir::func::FuncOp>>;

/// Splits what --convert-luminal-to-linalg made. The routines have no names yet.
/// Fails only if it is interrupted.
mlir::FailureOr<Schedule> splitIntoStages(mlir::func::FuncOp function, Routines &routines,
                                          Interrupt isInterrupted);

} // namespace luminal::cpu

#endif // LUMINAL_LIB_REFERENCE_STAGES_H
