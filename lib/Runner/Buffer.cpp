#include "Luminal/Runner/Buffer.h"

#include "Luminal/Runtime/Error.h"

#include <bit>
#include <cstdlib>
#include <cstring>

namespace luminal::runtime {

namespace {

template <size_t Bytes>
char *gather(char *target, const char *source, const int64_t *sizes, const int64_t *strides,
             size_t rank) {
  int64_t size = *sizes, step = *strides * static_cast<int64_t>(Bytes);
  if (rank > 1)
    for (int64_t i = 0; i < size; ++i)
      target = gather<Bytes>(target, source + i * step, sizes + 1, strides + 1, rank - 1);
  else
    for (int64_t i = 0; i < size; ++i, target += Bytes)
      std::memcpy(target, source + i * step, Bytes);
  return target;
}

} // namespace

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

Buffer gatherOnHost(TensorType type, const char *start, const int64_t *strides) {
  constexpr std::array kGathers = {gather<1>, gather<2>, gather<4>, gather<8>};
  Buffer dense = allocateOnHost(std::move(type));
  const Shape &shape = dense.type.shape;
  kGathers[std::countr_zero<uint64_t>(bytesOf(dense.type.element))](dense.data, start, shape.data(),
                                                                    strides, shape.size());
  return dense;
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
