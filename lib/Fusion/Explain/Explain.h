// Tells what the search chose, and what it passed over.
#ifndef LUMINAL_LIB_FUSION_EXPLAIN_EXPLAIN_H
#define LUMINAL_LIB_FUSION_EXPLAIN_EXPLAIN_H

#include "Import.h"
#include "Partition.h"

namespace luminal::search {

/// What became of one group.
struct Decision {
  const Group *group;
  Imported imported;
  const Plan *plan;
  /// If set, it runs in place of a kernel, and nothing is imported.
  const BlockSite *blockOp = nullptr;
};

/// Whether the context's remark engine takes any of the search's remarks.
bool wantsRemarks(mlir::MLIRContext &context);

/// The function still has its graph.
mlir::LogicalResult explain(mlir::func::FuncOp function, Graph &graph, Planner &planner,
                            llvm::ArrayRef<Decision> decisions,
                            llvm::ArrayRef<PassedOver> passedOver, Explanation *explanation);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPLAIN_EXPLAIN_H
