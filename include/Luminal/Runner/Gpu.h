// The machine's GPUs, as DLPack numbers them, and events that order work across their streams.
#ifndef LUMINAL_RUNNER_GPU_H
#define LUMINAL_RUNNER_GPU_H

#include "Luminal/Runtime/Driver.h"

#include <functional>
#include <memory>
#include <mutex>

namespace luminal::runtime {

/// That GPU, or else the calling thread's, with its primary context. It lasts as long as the
/// process. Throws if there is none.
const Device &findGpu(std::optional<int> ordinal);

/// Runs `work` in the GPU's context. If the system's driver is the emulator,
/// its launches can be interrupted.
void onGpu(const Device &gpu, const std::function<void()> &work);

/// The GPU's context must be current, for this and for an event's methods.
bool isCapturing(const Device &gpu, Handle stream);

/// The end of what a stream had queued when the event was made.
class Event {
public:
  Event(const Device &gpu, Handle stream);
  Event(const Event &) = delete;
  Event &operator=(const Event &) = delete;
  /// It needs no context: the driver's event is kept for the next one.
  ~Event();

  /// Later work on the stream waits for it. The host does not.
  void precede(Handle stream) const { gpu.driver.streamWaitEvent(stream, event, 0); }
  void await() const { gpu.driver.eventSynchronize(event); }

private:
  const Device &gpu;
  Handle event = nullptr;
};

/// The end of the latest run that wrote some memory. One event serves all that a run writes.
class LastWrite {
public:
  /// Null before the first run.
  std::shared_ptr<const Event> end() const {
    std::scoped_lock lock(mutex);
    return event;
  }
  void set(std::shared_ptr<const Event> end) {
    std::scoped_lock lock(mutex);
    event.swap(end);
  }
  void precede(Handle stream) const {
    if (std::shared_ptr<const Event> latest = end())
      latest->precede(stream);
  }

private:
  mutable std::mutex mutex;
  std::shared_ptr<const Event> event;
};

/// Runs a destructor's `work` in the GPU's context. A context that failed fails again at its next
/// use, so an error is dropped.
void cleanUpOnGpu(const Device &gpu, const std::function<void()> &work) noexcept;

} // namespace luminal::runtime

#endif // LUMINAL_RUNNER_GPU_H
