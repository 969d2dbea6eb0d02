// Where the patterns of block ops match a graph, and which of those matches pay.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSITES_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSITES_H

#include "BlockSource.h"

#include "Luminal/Search/Planner.h"

#include <list>

namespace luminal::search {

struct BlockSite {
  const BlockOp *op;
  mlir::func::FuncOp block;
  mlir::Value result;
  /// For each of the pattern's arguments, the value whose buffer holds it.
  llvm::SmallVector<mlir::Value> inputs;
  /// For each `?` of the pattern's arguments, and for each axis of the result.
  std::vector<Index> sizes, shape;
  /// Stand-ins that hold only costs, by which megakernels are chosen. A family shares them, as
  /// equal kernels share a plan.
  const Plan *asLaunch = nullptr, *asTask = nullptr;

  const Plan &planFor(const Options &options) const {
    return options.plansTasks() ? *asTask : *asLaunch;
  }
};

class BlockSites {
public:
  /// Hands `graph` the matches that make the whole function faster. They last as long as this.
  mlir::LogicalResult choose(mlir::func::FuncOp function, llvm::ArrayRef<BlockOp> ops, Graph &graph,
                             Planner &planner);

private:
  /// The sites of one op with the same sizes, as repeated layers have, are decided together.
  struct Family {
    Plan asLaunch, asTask;
    std::vector<BlockSite> sites;
  };

  static mlir::LogicalResult addCosts(Family &family, const BlockSite &site, const Chip &chip);

  std::vector<BlockSource> sources;
  std::list<Family> families;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_BLOCKSITES_H
