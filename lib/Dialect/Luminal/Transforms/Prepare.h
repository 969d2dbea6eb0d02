// Internal: the steps of --luminal-prepare.
#ifndef LUMINAL_LIB_DIALECT_LUMINAL_TRANSFORMS_PREPARE_H
#define LUMINAL_LIB_DIALECT_LUMINAL_TRANSFORMS_PREPARE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace luminal::detail {

/// Whether this is `arith` from scalar integers to one.
bool isIntegerArithmetic(mlir::Operation *op);
/// Whether its signature and all its ops are of the language's kinds. Callees are not looked at.
bool looksLikeGraph(mlir::func::FuncOp function);
/// `checkLanguage` for one function.
llvm::LogicalResult checkFunction(mlir::func::FuncOp function);

/// Inlines every call in these functions, or reports why it cannot.
llvm::LogicalResult inlineCalls(mlir::ModuleOp module,
                                llvm::ArrayRef<mlir::func::FuncOp> functions);

/// Asserts every condition on run-time sizes, and leaves `tensor.dim` on arguments only.
llvm::LogicalResult insertSizeChecks(mlir::func::FuncOp function);

/// Leaves calls in place of the luminal ops in `root`, which is an op of the module of `symbols`.
void outlineIslands(mlir::Operation *root, mlir::SymbolTable &symbols);

} // namespace luminal::detail

#endif // LUMINAL_LIB_DIALECT_LUMINAL_TRANSFORMS_PREPARE_H
