// Commands as one CUDA graph. Internal.
#ifndef LUMINAL_RUNTIME_GRAPH_H
#define LUMINAL_RUNTIME_GRAPH_H

#include "Luminal/Runtime/Command.h"

namespace luminal::runtime {

/// A chain, since temporaries share the workspace in the order of the steps. Changing or destroying
/// it leaves the launches that are already queued as they were.
class Graph {
public:
  Graph(const Device &device, const std::vector<Command> &commands);

  /// Makes a graph of the `old` commands one of the `wanted`, which must be of the same steps.
  /// If the driver refuses, or there is a library call, it returns false and the graph is of no
  /// further use.
  [[nodiscard]] bool update(const std::vector<Command> &old, const std::vector<Command> &wanted);
  void launch(Handle stream) const;

private:
  void own(Handle graph);
  void addNodes(const std::vector<Command> &commands);
  void capture(const std::vector<Command> &commands);

  const Device &device;
  /// The nodes belong to `source`, and name their counterparts in `executable`. A graph that was
  /// captured has none.
  std::shared_ptr<void> source, executable;
  std::vector<Handle> nodes;
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_GRAPH_H
