// What a megakernel keeps on a device between its runs. Internal.
#ifndef LUMINAL_RUNTIME_MEGAKERNELSTATE_H
#define LUMINAL_RUNTIME_MEGAKERNELSTATE_H

#include "Luminal/Runtime/Command.h"

#include <deque>

namespace luminal::runtime {

class MegakernelState {
public:
  MegakernelState(const Device &device, const Megakernel &megakernel, const KernelCommand &shape);

  /// One, unless the device cannot hold the whole grid. Then each step is a launch, in which no
  /// block waits for another.
  size_t countLaunches() const { return fits ? 1 : megakernel.steps.size(); }
  /// `call` has the launch's own operands. Nobody knows when a captured run is replayed, so it gets
  /// counters of its own, which the capture clears. All other runs share theirs.
  void addCommands(KernelCommand call, DevicePointer queues, std::optional<Handle> capturingStream,
                   std::vector<Command> &commands);
  /// For a run that ended halfway.
  void reset(Handle stream) const;

  /// Has the later runs note their tasks' times, and gives those of the last.
  void startTracing();
  std::vector<TaskTimes> readTrace() const;

private:
  const Driver &driver;
  const Megakernel &megakernel;
  DeviceBuffer counters;
  std::deque<DeviceBuffer> capturedCounters;
  std::optional<DeviceBuffer> trace;
  bool fits = false;
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_MEGAKERNELSTATE_H
