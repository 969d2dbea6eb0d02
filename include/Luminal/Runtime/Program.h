// One function of a bundle, loaded on a device. Internal: programs use Runtime.h.
#ifndef LUMINAL_RUNTIME_PROGRAM_H
#define LUMINAL_RUNTIME_PROGRAM_H

#include "Luminal/Runtime/MegakernelState.h"
#include "Luminal/Runtime/PendingRuns.h"
#include "Luminal/Runtime/RecentCalls.h"
#include "Luminal/Runtime/Sizes.h"

#include <functional>
#include <set>
#include <unordered_map>

namespace luminal::runtime {

/// What kernels assume of every pointer.
constexpr uint64_t kBufferAlignment = 16;

/// The caller's memory for one call. A result that has a donor needs no pointer. Without a
/// workspace the program uses one of its own.
struct CallBuffers {
  std::vector<DevicePointer> arguments, results;
  DevicePointer workspace = 0;
  /// The program keeps these until the run has ended, unless it is captured.
  Loans loans;
};

/// Make, run and destroy a program within a `Device::Scope`. Destroying it waits for its runs.
class Program {
public:
  /// Throws if the device cannot run the bundle. The device and the function must outlive it.
  Program(const Device &device, const Bundle &bundle, const Function &function);

  /// Queues the function's steps on the stream, as one graph where it can. With `afterLaunch` it
  /// queues them one by one, and calls that after each launch of a kernel that is not skipped. It
  /// waits for the stream only if it had to stage an under-aligned buffer.
  void run(const CallSizes &sizes, CallBuffers buffers, Handle stream,
           const std::function<void(const Launch &)> &afterLaunch = {});

  PendingRuns &pendingRuns() { return pending; }

  /// For a launch that has a megakernel. Tracing must start before the first run.
  MegakernelState &stateOf(const Launch &launch) { return megakernels.at(&launch); }

private:
  void queueSteps(const CallSizes &sizes, CallBuffers &buffers, Handle stream, bool isCapturing,
                  const std::function<void(const Launch &)> &afterLaunch);
  Handle moduleWith(const std::string &kernel, const Bundle &bundle);
  void loadKernels(const Bundle &bundle);
  void uploadConstants();
  DevicePointer ownWorkspace(size_t bytes, bool isCapturing);
  std::vector<Command> resolveSteps(const CallSizes &sizes, const CallBuffers &buffers,
                                    std::optional<Handle> capturingStream);

  const Device &device;
  const Driver &driver;
  const Function &function;
  /// By the cubin or the PTX that each was loaded from.
  std::unordered_map<const std::string *, std::shared_ptr<void>> modules;
  std::unordered_map<std::string, Handle> kernels;
  /// Null unless a step calls it.
  std::unique_ptr<Cublas> cublas;
  std::deque<DeviceBuffer> constants;
  std::shared_ptr<DeviceBuffer> workspace;
  /// A graph that the caller captured may be replayed after the workspace has grown.
  std::set<std::shared_ptr<DeviceBuffer>> capturedWorkspaces;
  std::unordered_map<const Launch *, MegakernelState> megakernels;
  /// Whether the last run that was not captured failed while it queued its steps.
  bool wasCutShort = false;
  RecentCalls recentCalls;
  /// The last member, so that the runs end before what they use is freed.
  PendingRuns pending;
};

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_PROGRAM_H
