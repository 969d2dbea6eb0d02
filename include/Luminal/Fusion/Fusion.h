// The search's MLIR side: from a function's graph of primitives to scheduled kernels. Internal.
#ifndef LUMINAL_FUSION_FUSION_H
#define LUMINAL_FUSION_FUSION_H

#include "Luminal/Extensions.h"
#include "Luminal/Search/Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

namespace luminal::search {

struct Explanation;

/// On a `luminal.permute`: the search may store its result, though it is only a view.
inline constexpr llvm::StringLiteral relaidAttrName = "luminal.relaid";

/// Replaces the `luminal` ops of a normalised function by kernels. It emits remarks if the context
/// takes them, and adds to `explanation` if there is one.
llvm::LogicalResult formKernels(mlir::func::FuncOp function, const Options &options,
                                const TunedKernels &tuned, Explanation *explanation);

/// As `luminal::addBlockOp`. `prepare` gives its pattern the form that programs have in the search.
llvm::LogicalResult addBlockOp(mlir::MLIRContext &context, BlockOp op, mlir::PassManager &prepare);

/// The rewrite of `--luminal-reuse-contractions`. It leaves the `fixed` ops alone.
void reuseContractions(mlir::func::FuncOp function, const llvm::DenseSet<mlir::Operation *> &fixed);

/// Rewrites each graph. Block ops match the `fixed` ops, and a rewrite of one would hide that
/// match.
llvm::LogicalResult rewriteAroundBlockOps(
    mlir::ModuleOp module,
    llvm::function_ref<void(mlir::func::FuncOp, const llvm::DenseSet<mlir::Operation *> &fixed)>
        rewrite);

} // namespace luminal::search

#endif // LUMINAL_FUSION_FUSION_H
