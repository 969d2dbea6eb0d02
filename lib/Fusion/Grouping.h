// Which values are stored and which of them share a kernel, and the moves that change that.
#ifndef LUMINAL_LIB_FUSION_GROUPING_H
#define LUMINAL_LIB_FUSION_GROUPING_H

#include "Partition.h"

namespace luminal::search {

using Groups = llvm::SmallVector<const Group *>;

struct Move {
  /// `Store` undoes `Recompute`, and `Separate` takes one value out of a merged group.
  enum Kind : uint8_t { Recompute, Merge, Store, Separate } kind;
  mlir::Value value, partner;
  bool operator==(const Move &) const = default;
};

struct Change {
  Groups removed, added;
  /// Modelled cycles saved, with the benefit of the doubt for storing less.
  double gain = -INFINITY;
  /// Why it is not taken, if it is not.
  PassedOver::Reason reason = PassedOver::Slower;

  Change inverse() const { return {added, removed, -gain}; }
};

class Grouping {
public:
  /// A group for every storable value.
  Grouping(Graph &graph, Planner &planner);

  /// In the order of their last roots.
  Groups current() const;
  const Group *groupOf(mlir::Value value) const { return groups.lookup(value); }
  /// The moves that leave fewer stored values around a group, and with `merging` fewer groups.
  llvm::SmallVector<Move> fusionsAround(const Group *group, bool merging);
  /// The moves that take it apart.
  static llvm::SmallVector<Move> cutsOf(const Group *group);
  /// What rules a fusion out before any kernel is planned for it.
  std::optional<PassedOver::Reason> findObstacle(const Move &move);
  /// Those that a fusion without an obstacle would replace.
  Groups groupsChangedBy(const Move &move);
  /// It plans their kernels on all threads.
  std::vector<Change> changesOf(llvm::ArrayRef<Move> moves);
  Change changeOf(const Move &move) { return changesOf(move)[0]; }
  void apply(const Change &change);
  std::vector<Group> inRunningOrder();

private:
  /// By `keyOf`.
  using Users = std::map<int, const Group *>;

  const Group *evaluate(llvm::SmallVector<mlir::Value> roots, double toBeat,
                        mlir::Value toggled = {});
  /// Groups that exist together have different last roots.
  int keyOf(const Group *group) const { return graph.positionOf(group->roots.back()); }
  void insert(const Group *group, int level);
  void remove(const Group *group);
  bool waitsIndirectly(const Group *group, const Group *other) const;
  Change outline(const Move &move);
  Change weigh(const Move &move, Change change) const;
  Change recompute(mlir::Value value);
  Change merge(const Group *a, const Group *b);
  Change store(mlir::Value value);
  Change separate(mlir::Value value);

  Graph &graph;
  Planner &planner;
  std::vector<Planner::Question> questions;
  std::map<std::vector<int>, Group> evaluated;
  llvm::DenseMap<mlir::Value, const Group *> groups;
  llvm::DenseMap<mlir::Value, Users> readers, recomputers;
  /// A group's level is above that of every group it waits for.
  llvm::DenseMap<const Group *, int> levels;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_GROUPING_H
