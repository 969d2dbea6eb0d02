#include "Luminal/Runner/Buffer.h"

#include "Luminal/Runtime/Error.h"

#include <bit>
#include <cstdlib>

namespace luminal::runtime {

std::string deviceName(int gpu) { return gpu == kHost ? "cpu" : concat("cuda:", gpu); }

Buffer adoptHostMemory(TensorType type, void *data) {
  return {std::move(type), static_cast<char *>(data), kHost, {data, std::free}};
}

Buffer allocateOnHost(TensorType type) {
  void *data = std::malloc(std::max<int64_t>(type.bytes(), 1));
  if (!data)
    throw Error("out of memory: ", type.str(), " needs ", type.bytes(), " bytes");
  return adoptHostMemory(std::move(type), data);
}

Buffer allocateOnGpu(TensorType type, const Device &gpu) {
  auto written = std::make_shared<LastWrite>();
  // A call that reads it holds it until then. For other libraries' kernels the driver waits.
  auto release = [&gpu, written](DeviceBuffer *old) {
    cleanUpOnGpu(gpu, [&] {
      std::unique_ptr<DeviceBuffer> freed(old);
      if (std::shared_ptr<const Event> end = written->end())
        end->await();
    });
  };
  std::shared_ptr<DeviceBuffer> memory(new DeviceBuffer(gpu.driver, type.bytes()), release);
  return {.type = std::move(type),
          .data = std::bit_cast<char *>(memory->pointer()),
          .gpu = gpu.ordinal,
          .owner = memory,
          .written = written};
}

Buffer copyTo(const Buffer &source, int gpu) {
  size_t bytes = source.type.bytes();
  if (gpu == kHost) {
    Buffer copy = allocateOnHost(source.type);
    if (source.isOnHost()) {
      std::copy_n(source.data, bytes, copy.data);
    } else if (bytes > 0) {
      const Device &from = findGpu(source.gpu);
      Device::Scope scope(from);
      if (source.written)
        source.written->precede(nullptr);
      from.driver.copyToHost(copy.data, source.address(), bytes);
    }
    return copy;
  }
  if (!source.isOnHost())
    return copyTo(copyTo(source, kHost), gpu);
  const Device &to = findGpu(gpu);
  Device::Scope scope(to);
  Buffer copy = allocateOnGpu(source.type, to);
  if (bytes > 0)
    to.driver.copyToDevice(copy.address(), source.data, bytes);
  // A copy from pageable memory may return before it has reached the device.
  to.driver.streamSynchronize(nullptr);
  return copy;
}

} // namespace luminal::runtime
