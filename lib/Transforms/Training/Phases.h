// A function whose arguments come, and whose results are due, in several phases.
#ifndef LUMINAL_LIB_TRANSFORMS_TRAINING_PHASES_H
#define LUMINAL_LIB_TRANSFORMS_TRAINING_PHASES_H

#include "../Softmax/Scores.h"

namespace luminal {

/// The names of locations by which a front end tells of an op that it is under a checkpoint, that
/// it must be saved, or that a last bit of its operands may change its result by much.
inline constexpr llvm::StringLiteral kRecomputeHint = "recompute", kSaveHint = "save",
                                     kDecidesHint = "decides";
bool hasHint(mlir::Operation *op, llvm::StringRef hint);

class Phases {
public:
  explicit Phases(mlir::func::FuncOp function);

  int count() const { return static_cast<int>(due.size()); }
  int ofArgument(mlir::BlockArgument argument) const;
  int ofResult(unsigned number) const;
  /// The first phase that has all that the op depends on.
  int earliest(mlir::Operation *op) const { return possible.lookup(op); }
  /// The first phase that needs the value, and so computes it or is given it.
  int first(mlir::Value value) const;
  /// Whether an earlier phase has written a result over this argument.
  bool isOverwritten(mlir::Value value, int phase) const;
  /// The number of a kept result that holds the value's elements, if there is one by that phase.
  std::optional<unsigned> findKept(mlir::Value value, int phase) const;

  /// Its results, what its checks read, and what `require` has added.
  llvm::ArrayRef<mlir::Value> dueIn(int phase) const { return due[phase]; }
  void require(mlir::Value value, int phase);

  mlir::func::FuncOp function;

private:
  std::vector<llvm::SmallVector<mlir::Value>> due;
  llvm::DenseMap<mlir::Operation *, int> possible, needed;
  llvm::DenseMap<mlir::Value, unsigned> kept;
};

/// The ops that compute these tensors from arguments and from the `given` ones.
OpSet findOpsFor(mlir::ValueRange tensors, const llvm::SetVector<mlir::Value> &given);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_TRAINING_PHASES_H
