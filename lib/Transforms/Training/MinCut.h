#ifndef LUMINAL_LIB_TRANSFORMS_TRAINING_MINCUT_H
#define LUMINAL_LIB_TRANSFORMS_TRAINING_MINCUT_H

#include <vector>

namespace luminal {

/// The cheapest edges whose removal parts the source from the sink, by Dinic's method.
class MinCut {
public:
  static constexpr int kSource = 0, kSink = 1;

  explicit MinCut(int nodes) : outgoing(nodes) {}
  void addEdge(int from, int to, double cost);
  /// Of equal cuts it takes the nearest to the source.
  void solve();
  bool isWithSource(int node) const { return levels[node] >= 0; }

private:
  struct Edge {
    int to;
    double room;
  };
  bool findLevels();
  void pushAlongLevels();

  /// An edge and its reverse differ in the lowest bit of their numbers.
  std::vector<Edge> edges;
  std::vector<std::vector<int>> outgoing;
  std::vector<int> levels;
};

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_TRAINING_MINCUT_H
