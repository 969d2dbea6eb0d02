#include "MinCut.h"

#include <algorithm>
#include <cmath>

namespace luminal {

void MinCut::addEdge(int from, int to, double cost) {
  outgoing[from].push_back(static_cast<int>(edges.size()));
  edges.push_back({to, cost});
  outgoing[to].push_back(static_cast<int>(edges.size()));
  edges.push_back({from, 0});
}

bool MinCut::findLevels() {
  levels.assign(outgoing.size(), -1);
  levels[kSource] = 0;
  std::vector<int> reached{kSource};
  for (size_t next = 0; next < reached.size(); ++next)
    for (int edge : outgoing[reached[next]])
      if (auto [to, room] = edges[edge]; room > 0 && levels[to] < 0) {
        levels[to] = levels[reached[next]] + 1;
        reached.push_back(to);
      }
  return levels[kSink] >= 0;
}

void MinCut::pushAlongLevels() {
  std::vector<size_t> tried(outgoing.size());
  std::vector<int> path;
  for (int node = kSource;; node = path.empty() ? kSource : edges[path.back()].to) {
    if (node == kSink) {
      double flow = INFINITY;
      for (int edge : path)
        flow = std::min(flow, edges[edge].room);
      for (int edge : path) {
        edges[edge].room -= flow;
        edges[edge ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[node] < outgoing[node].size()) {
      int edge = outgoing[node][tried[node]];
      if (edges[edge].room > 0 && levels[edges[edge].to] == levels[node] + 1)
        path.push_back(edge);
      else
        ++tried[node];
    } else if (node == kSource) {
      return;
    } else {
      levels[node] = -1;
      path.pop_back();
    }
  }
}

void MinCut::solve() {
  while (findLevels())
    pushAlongLevels();
}

} // namespace luminal
