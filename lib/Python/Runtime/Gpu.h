// The machine's GPUs, as DLPack numbers them, and events that order work across their streams.
#ifndef LUMINAL_LIB_PYTHON_RUNTIME_GPU_H
#define LUMINAL_LIB_PYTHON_RUNTIME_GPU_H

#include "Luminal/Runtime/Driver.h"

#include <functional>

namespace luminal::python {

/// That GPU, or else the calling thread's, with its primary context. It lasts as long as the
/// process. Throws if there is none.
const runtime::Device &findGpu(std::optional<int> ordinal);

/// Within `withoutGil`, runs `work` in the GPU's context. If the system's driver is the emulator,
/// its launches can be interrupted.
void onGpu(const runtime::Device &gpu, const std::function<void()> &work);

/// The GPU's context must be current, for this and for an event's methods.
bool isCapturing(const runtime::Device &gpu, runtime::Handle stream);

/// The end of the latest work on some memory.
class Event {
public:
  explicit Event(const runtime::Device &gpu);
  Event(const Event &) = delete;
  Event &operator=(const Event &) = delete;
  ~Event();

  void record(runtime::Handle stream) const { gpu.driver.eventRecord(event, stream); }
  /// Later work on the stream waits for it. The host does not.
  void precede(runtime::Handle stream) const { gpu.driver.streamWaitEvent(stream, event, 0); }
  void await() const { gpu.driver.eventSynchronize(event); }

private:
  const runtime::Device &gpu;
  runtime::Handle event = nullptr;
};

/// Runs a destructor's `work` in the GPU's context. A context that failed fails again at its next
/// use, so an error is dropped.
void cleanUpOnGpu(const runtime::Device &gpu, const std::function<void()> &work) noexcept;

} // namespace luminal::python

#endif // LUMINAL_LIB_PYTHON_RUNTIME_GPU_H
