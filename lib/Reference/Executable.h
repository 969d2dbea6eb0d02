// Internal: one function, compiled for this processor.
#ifndef LUMINAL_LIB_REFERENCE_EXECUTABLE_H
#define LUMINAL_LIB_REFERENCE_EXECUTABLE_H

#include "Jit.h"
#include "Stages.h"

#include <list>

namespace luminal::cpu {

struct SizeCheck {
  mlir::Location location;
  llvm::StringRef message;
};

/// The function's results end with these checks' outcomes: whether each failed, and its value.
struct ValueCheck {
  mlir::Location location;
  llvm::StringRef message;
  size_t failed;
  std::optional<size_t> value;
};

/// A function in routines, and what the lowering took out of it for its caller to supply.
struct Lowered {
  Schedule schedule;
  Routines routines;
  /// Further arguments, after the function's own.
  llvm::SmallVector<mlir::ElementsAttr> constants;
  /// The generated code names a check by its place in this list.
  llvm::SmallVector<SizeCheck> checks;
  llvm::SmallVector<ValueCheck> valueChecks;
};

// The names that the generated code has for its host's functions.
inline constexpr llvm::StringLiteral checkName = "luminal_check";
inline constexpr llvm::StringLiteral pollName = "luminal_poll";
inline constexpr llvm::StringLiteral roundToF16Name = "luminal_round_to_f16";
inline constexpr llvm::StringLiteral roundToBF16Name = "luminal_round_to_bf16";

/// Takes a module that holds only this prepared function, and leaves in it the declarations of the
/// host's functions.
mlir::FailureOr<Lowered> lowerToRoutines(mlir::ModuleOp module, mlir::func::FuncOp function,
                                         Interrupt isInterrupted);

/// Makes every long `scf.for` call the host's poll, and returns whether there is one.
bool insertPolls(mlir::ModuleOp module);

/// Turns a module of routines and those declarations into the LLVM dialect.
mlir::LogicalResult lowerToLLVM(mlir::ModuleOp module, bool &hasLongLoops);

struct Run;

/// Memref descriptors. Most stages are short, so one of up to four axes takes no allocation.
using Words = llvm::SmallVector<int64_t, 11>;

/// Failures other than an interruption are reported as diagnostics in the module's context, which
/// must outlive this.
class Executable {
public:
  /// Consumes the function's body. Null on failure.
  static std::unique_ptr<Executable> compile(mlir::ModuleOp module, mlir::func::FuncOp function,
                                             Interrupt isInterrupted);

  /// As `Reference::run`.
  mlir::FailureOr<std::vector<Array>> run(std::span<const Array> arguments,
                                          Interrupt isInterrupted);

private:
  Executable(mlir::Location location, mlir::FunctionType type) : location(location), type(type) {}
  Array bytesOf(mlir::ElementsAttr constant);
  mlir::LogicalResult compileBatch(mlir::ModuleOp declarations,
                                   llvm::MutableArrayRef<Routines::value_type> routines);
  Array arrayIn(size_t slot) const;
  // These two return whether the stage ran to its end.
  bool callRoutine(const Stage &stage, Run &run);
  bool contract(const Stage &stage, Run &run);

  mlir::Location location;
  mlir::FunctionType type;
  Lowered lowered;
  llvm::SmallVector<Array> constants;
  std::list<std::vector<char>> unpackedMasks;
  std::unique_ptr<Jit> jit;
  /// For each routine.
  std::vector<Entry> entries;

  llvm::DenseSet<void *> buffers;
  /// For each slot.
  std::vector<Words> descriptors;
};

/// Adds what lowering to LLVM needs of upstream's dialects.
void registerLoweringInterfaces(mlir::DialectRegistry &registry);

} // namespace luminal::cpu

#endif // LUMINAL_LIB_REFERENCE_EXECUTABLE_H
