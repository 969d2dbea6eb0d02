// The text of a block op: its pattern and its block function.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSOURCE_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSOURCE_H

#include "Graph.h"

#include "Luminal/Fusion/Fusion.h"

namespace luminal::search {

struct BlockSource {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp pattern, block;

  static mlir::FailureOr<BlockSource> parse(const BlockOp &op, mlir::MLIRContext &context);
  mlir::Value result() { return pattern.front().getTerminator()->getOperand(0); }
};

/// Checks all of `op`, and gives its pattern the canonical form that programs have in the search.
mlir::LogicalResult prepareSource(BlockOp &op, mlir::PassManager &prepare);

/// The size variable that `size` is, if it is just one.
std::optional<int> asVariable(const Index &size);

mlir::InFlightDiagnostic complainOf(const BlockOp &op, mlir::Location location);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSOURCE_H
