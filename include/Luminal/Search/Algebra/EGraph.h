// An e-graph: many equivalent expressions in little space. Internal, and free of MLIR.
//
// A node is a label and its operands, and each operand is a class: a set of nodes of equal value.
// After `merge(add(a * 2), add(a + a))`, whatever used either expression has both forms. `rebuild`
// then finds the nodes that have become equal, and `extract` picks one node of each class.
//
// Each class also has `Facts`, which hold for its value whichever node they were read from. The
// caller's `analyze(node)` reads them from one node and its operands' facts. `a.join(b)` adds what
// `b` knows to `a`, and says whether any of it was new.
#ifndef LUMINAL_SEARCH_ALGEBRA_EGRAPH_H
#define LUMINAL_SEARCH_ALGEBRA_EGRAPH_H

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace luminal::search {

struct NoFacts {
  static bool join(const NoFacts &) { return false; }
};

template <typename Label, typename Facts = NoFacts>
class EGraph {
public:
  struct Node {
    Label label;
    std::vector<int> operands;
    auto operator<=>(const Node &) const = default;
  };

  struct KnowNothing {
    Facts operator()(const Node &) const { return {}; }
  };

  /// The class of `node`, which is new unless the graph has the node already.
  template <typename Analyze = KnowNothing>
  int add(Node node, const Analyze &analyze = {}) {
    canonicalize(node);
    auto [entry, isNew] = classOf.try_emplace(node, size());
    if (isNew) {
      classFacts.push_back(analyze(node));
      parents.push_back(entry->second);
      members.push_back({std::move(node)});
    }
    return find(entry->second);
  }

  /// A class goes by the oldest of the numbers that were merged into it.
  int find(int id) const {
    while (parents[id] != id)
      id = parents[id];
    return id;
  }

  /// False if the two were one class already.
  bool merge(int a, int b) {
    int older = std::min(find(a), find(b)), newer = std::max(find(a), find(b));
    if (older == newer)
      return false;
    parents[newer] = older;
    members[older].insert(members[older].end(), members[newer].begin(), members[newer].end());
    members[newer].clear();
    classFacts[older].join(classFacts[newer]);
    learned.push_back(older);
    return true;
  }

  /// Merges the classes of nodes whose operands have become equal, and tells each class's users
  /// what it has learned.
  template <typename Analyze = KnowNothing>
  void rebuild(const Analyze &analyze = {}) {
    for (bool merged = !learned.empty(); merged;) {
      classOf.clear();
      std::vector<std::pair<int, int>> congruent;
      for (int id = 0; id < size(); ++id) {
        std::vector<Node> distinct;
        for (Node &node : members[id]) {
          canonicalize(node);
          if (auto [entry, isNew] = classOf.try_emplace(node, id); isNew)
            distinct.push_back(node);
          else
            congruent.emplace_back(entry->second, id);
        }
        members[id] = std::move(distinct);
      }
      merged = false;
      for (auto [a, b] : congruent)
        merged |= merge(a, b);
    }
    // Around a cycle facts may sharpen for ever. They are true wherever that is stopped.
    constexpr int kMaxPasses = 8;
    for (int pass = 0; pass < kMaxPasses && !learned.empty(); ++pass)
      propagate(analyze);
    learned.clear();
  }

  /// One more than the highest class number.
  int size() const { return static_cast<int>(parents.size()); }
  /// Oldest first.
  const std::vector<Node> &nodes(int id) const { return members[find(id)]; }
  const Facts &facts(int id) const { return classFacts[find(id)]; }

  /// The cheapest node of every class, by class number. `cost(node, operand costs)` must exceed
  /// each operand's cost. Of equals, the oldest wins.
  template <typename Cost, typename CostFunction>
  std::vector<const Node *> extract(const CostFunction &cost) const {
    std::vector<const Node *> best(size());
    std::vector<std::optional<Cost>> costs(size());
    for (bool improved = true; improved;) {
      improved = false;
      for (int id = 0; id < size(); ++id)
        for (const Node &node : members[id]) {
          std::vector<Cost> operands;
          for (int operand : node.operands)
            if (const std::optional<Cost> &known = costs[find(operand)])
              operands.push_back(*known);
          if (operands.size() < node.operands.size())
            continue;
          std::optional<Cost> &known = costs[id];
          if (Cost own = cost(node, operands); !known || own < *known) {
            known = own;
            best[id] = &node;
            improved = true;
          }
        }
    }
    return best;
  }

private:
  template <typename Analyze>
  void propagate(const Analyze &analyze) {
    std::vector<bool> hasNews(size());
    for (int id : std::exchange(learned, {}))
      hasNews[find(id)] = true;
    for (int id = 0; id < size(); ++id)
      for (const Node &node : members[id])
        if (std::ranges::any_of(node.operands, [&](int operand) { return hasNews[operand]; }) &&
            classFacts[id].join(analyze(node))) {
          hasNews[id] = true;
          learned.push_back(id);
        }
  }

  void canonicalize(Node &node) const {
    for (int &operand : node.operands)
      operand = find(operand);
  }

  std::vector<int> parents;
  std::vector<std::vector<Node>> members;
  std::map<Node, int> classOf;
  std::vector<Facts> classFacts;
  /// The classes whose users have yet to hear of a change.
  std::vector<int> learned;
};

} // namespace luminal::search

#endif // LUMINAL_SEARCH_ALGEBRA_EGRAPH_H
