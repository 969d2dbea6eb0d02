// Chooses kernel boundaries: which values are stored, and which of those share a kernel.
#ifndef LUMINAL_LIB_FUSION_PARTITION_H
#define LUMINAL_LIB_FUSION_PARTITION_H

#include "Extensions/BlockSites.h"

namespace luminal::search {

/// Values that one plan stores. Everything between them and other buffers is computed on the way.
struct Group {
  llvm::SmallVector<mlir::Value> roots;
  /// The stored values and the arguments that it reads or updates.
  llvm::SmallVector<mlir::Value> inputs;
  /// The storable values that it computes on the way.
  llvm::SmallVector<mlir::Value> recomputed;
  /// The sums that it computes and that a maximum depends on. No other group may compute them.
  llvm::SmallVector<mlir::Value> exclusiveSums;
  /// Infinite if no kernel can compute it.
  double cycles = INFINITY;
  /// Of the copy that a scatter needs if its own kernel reads what it overwrites, and what the
  /// memory of stored scores counts as.
  double extraCycles = 0;
};

/// A fusion that was not taken: of `value` into its readers if `partner` is null, and else of the
/// two values' groups.
struct PassedOver {
  mlir::Value value, partner;
  enum Reason : uint8_t {
    Slower,
    /// The value is a result, or a scatter makes or overwrites it.
    NeedsBuffer,
    /// The kernel would not fit the chip, or would take too long to plan.
    TooLarge,
    /// Two kernels would compute a sum that a maximum depends on.
    SumUnderMaximum,
    /// Another kernel has to run between the two.
    KernelBetween,
    /// A block op makes or reads the value.
    HandWritten,
  } reason;
  /// For `Slower`, the modelled cycles of the kernels concerned.
  double apart = 0, fused = 0;
};

/// It plans on the context's threads.
Planner makePlanner(mlir::MLIRContext *context, const Options &options);

/// The groups, in an order in which they can run.
std::vector<Group> partition(Graph &graph, Planner &planner,
                             std::vector<PassedOver> *passedOver = nullptr);

struct PartitionedGraph {
  Graph graph;
  /// The graph points at these.
  BlockSites sites;
  std::vector<Group> groups;
};

/// Chooses block ops and kernel boundaries. The search and the tuner's listing both come here,
/// since a kernel that differed between them would never be found in a database. Null after a
/// diagnostic.
std::unique_ptr<PartitionedGraph> partitionGraph(mlir::func::FuncOp function, Planner &planner,
                                                 std::vector<PassedOver> *passedOver = nullptr);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_PARTITION_H
