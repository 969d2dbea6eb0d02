// A dense tensor in the host's memory or a GPU's, ours or another library's.
#ifndef LUMINAL_RUNNER_BUFFER_H
#define LUMINAL_RUNNER_BUFFER_H

#include "Luminal/Runner/Gpu.h"
#include "Luminal/Runtime/Tensor.h"

namespace luminal::runtime {

/// In place of a GPU's ordinal.
constexpr int kHost = -1;

/// "cpu" or "cuda:0".
std::string deviceName(int gpu);

/// A copy of a buffer shares its memory.
struct Buffer {
  TensorType type;
  char *data = nullptr;
  int gpu = kHost;
  /// Keeps the memory. To drop the last reference to another library's may run Python code.
  std::shared_ptr<void> owner;
  /// Why a result cannot go here, reading on from the buffer's name. Null if it can.
  const char *whyUnwritable = nullptr;
  /// On a GPU, the end of our latest write. Null for a tensor that is only lent for a call.
  std::shared_ptr<LastWrite> written;
  /// Under `torch.compile` the caller keeps PyTorch's rules for streams, so no run holds it.
  bool followsStream = false;

  bool isOnHost() const { return gpu == kHost; }
  DevicePointer address() const { return reinterpret_cast<uintptr_t>(data); }
};

/// Another library's way to get a GPU's memory. It must run on the caller's thread.
using Allocator = std::function<Buffer(const TensorType &)>;

/// Takes over memory from `malloc`.
Buffer adoptHostMemory(TensorType type, void *data);
Buffer allocateOnHost(TensorType type);
/// The GPU's context must be current.
Buffer allocateOnGpu(TensorType type, const Device &gpu);

/// A finished copy on that GPU or on the host.
Buffer copyTo(const Buffer &source, int gpu);

} // namespace luminal::runtime

#endif // LUMINAL_RUNNER_BUFFER_H
