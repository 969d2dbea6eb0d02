// Internal: the two decisions of --luminal-plan-buffers. Which tensors share a buffer, and where in
// the workspace each temporary buffer lies.
#ifndef LUMINAL_LIB_DIALECT_PLAN_TRANSFORMS_PLACEMENT_H
#define LUMINAL_LIB_DIALECT_PLAN_TRANSFORMS_PLACEMENT_H

#include "Luminal/Dialect/Plan/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <deque>

namespace luminal::plan::detail {

/// Memory that holds one tensor, and then each update of it in place.
struct Buffer {
  enum class Kind : uint8_t { Argument, Constant, Temporary, Result };
  Kind kind;
  /// The first tensor in it, which gives its size.
  mlir::Value tensor;
  /// For `Kind::Result`, which one. Such a buffer may still lie in a donated argument.
  unsigned result = 0;
  /// The positions in `BufferAssignment::steps` of the first and last steps that touch it.
  int64_t first = -1, last = -1;
};

/// A launch, a library call or a check, with a buffer for each tensor operand; or else a copy from
/// one buffer to another.
struct Step {
  mlir::Operation *launch;
  llvm::SmallVector<Buffer *> buffers;
  mlir::Location location;
};

struct BufferAssignment {
  std::deque<Buffer> buffers;
  std::vector<Step> steps;
  /// For each result, the argument that is donated to it, or null.
  llvm::SmallVector<mlir::BlockArgument> donors;
};

/// The tensor whose elements this op gives another type, or null if it is no such op.
mlir::Value aliasedTensor(mlir::Operation *op);

/// The tensors that a launch or a library call writes, one for each result. They follow those that
/// it only reads.
llvm::SmallVector<mlir::Value> outputsOf(mlir::Operation *launch);

/// The function's tensors must all be arguments, constants, empties, aliases or launch results.
BufferAssignment assignBuffers(mlir::func::FuncOp function);

struct Temporary {
  /// `bytes` is an index, which is often a constant.
  mlir::Value bytes;
  int64_t first, last;
};

struct WorkspaceLayout {
  llvm::SmallVector<mlir::Value> offsets;
  mlir::Value bytes;
};

/// Gives offsets such that temporaries whose lives overlap do not.
WorkspaceLayout layOutWorkspace(mlir::ImplicitLocOpBuilder &builder,
                                llvm::ArrayRef<Temporary> temporaries);

/// Replaces a call on tensors by one of `plan`. Tensors on the host are copied there and back.
void callOnBuffers(mlir::func::CallOp call, mlir::func::FuncOp plan, bool tensorsAreOnHost);

} // namespace luminal::plan::detail

#endif // LUMINAL_LIB_DIALECT_PLAN_TRANSFORMS_PLACEMENT_H
