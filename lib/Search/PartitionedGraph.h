// The one way from a prepared function to its kernels. The search and the tuner's listing both take
// it, since a kernel that differed between them would never be found in a tuning database.
#ifndef LUMINAL_LIB_SEARCH_PARTITIONEDGRAPH_H
#define LUMINAL_LIB_SEARCH_PARTITIONEDGRAPH_H

#include "Extensions/BlockSites.h"
#include "Partition.h"

namespace luminal::search {

struct PartitionedGraph {
  PartitionedGraph(mlir::func::FuncOp function, int mostInputs) : graph(function, mostInputs) {}

  Graph graph;
  /// The graph points at these.
  BlockSites sites;
  std::vector<Group> groups;
};

/// Applies the rewrites of the whole graph, and chooses kernel boundaries. Null after a diagnostic.
std::unique_ptr<PartitionedGraph>
rewriteAndPartition(mlir::func::FuncOp function, Planner &planner,
                    std::vector<PassedOver> *passedOver = nullptr);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_PARTITIONEDGRAPH_H
