// libLuminalGpuWrappers: the functions that upstream's lowering of the gpu dialect calls, for an
// MLIR that was built without CUDA. They have no way to return an error, and to go on would give
// wrong numbers, so an error ends the process.
#include "Luminal/Runtime/Driver.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Runtime.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <tuple>

using namespace luminal::runtime;

namespace {

struct Gpu {
  Driver driver{""};
  /// Either side may be the host.
  DriverCall<DevicePointer, DevicePointer, size_t, Handle> copy{&driver, "cuMemcpyAsync"};
  DriverCall<DevicePointer, uint16_t, size_t, Handle> fill16{&driver, "cuMemsetD16Async"};
  DriverCall<DevicePointer, uint32_t, size_t, Handle> fill32{&driver, "cuMemsetD32Async"};
  /// The context that was current at the first call, or else the first GPU's primary one.
  Device device{driver};
};

/// Never destroyed: modules are unloaded while the process exits.
const Gpu &getGpu() {
  static const Gpu &gpu = *new Gpu;
  return gpu;
}

template <typename Body>
auto onGpu(Body body) noexcept {
  try {
    const Gpu &gpu = getGpu();
    Handle current = nullptr;
    if (gpu.driver.contextGetCurrent.attempt(&current) == 0 && !current)
      gpu.driver.contextSetCurrent(gpu.device.context);
    return body(gpu, gpu.driver);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "luminal: error: %s\n", error.what());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
}

/// Calls an entry point whose first parameter takes the handle that it makes.
template <typename Call, typename... Rest>
Handle create(Call Driver::*call, Rest... rest) {
  return onGpu([&](const Gpu &, const Driver &driver) {
    Handle made = nullptr;
    (driver.*call)(&made, rest...);
    return made;
  });
}

template <typename Call, typename... Arguments>
void call(Call Driver::*entry, Arguments... arguments) {
  onGpu([&](const Gpu &, const Driver &driver) { (driver.*entry)(arguments...); });
}

} // namespace

extern "C" {

LUMINAL_API Handle mgpuModuleLoad(const void *image, size_t) {
  return create(&Driver::moduleLoad, image, 0U, nullptr, nullptr);
}

LUMINAL_API Handle mgpuModuleLoadJIT(const void *ptx, int) { return mgpuModuleLoad(ptx, 0); }

/// By then the driver may have shut down.
LUMINAL_API void mgpuModuleUnload(Handle module) {
  onGpu([&](const Gpu &, const Driver &driver) {
    std::ignore = driver.moduleUnload.attempt(module);
  });
}

LUMINAL_API Handle mgpuModuleGetFunction(Handle module, const char *name) {
  return create(&Driver::moduleGetFunction, module, name);
}

LUMINAL_API void mgpuLaunchKernel(Handle kernel, intptr_t gridX, intptr_t gridY, intptr_t gridZ,
                                  intptr_t blockX, intptr_t blockY, intptr_t blockZ,
                                  int32_t sharedBytes, Handle stream, void **parameters,
                                  void **extra, size_t) {
  onGpu([&](const Gpu &, const Driver &driver) {
    for (intptr_t extent : {gridX, gridY, gridZ})
      if (extent > INT32_MAX)
        throw Error("a launch has ", extent, " blocks; expected at most ", INT32_MAX);
    if (sharedBytes > 0)
      driver.functionSetAttribute(kernel, Driver::kMaxDynamicSharedBytes, sharedBytes);
    driver.launchKernel(kernel, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream,
                        parameters, extra);
  });
}

LUMINAL_API void mgpuLaunchClusterKernel(Handle kernel, intptr_t clusterX, intptr_t clusterY,
                                         intptr_t clusterZ, intptr_t gridX, intptr_t gridY,
                                         intptr_t gridZ, intptr_t blockX, intptr_t blockY,
                                         intptr_t blockZ, int32_t sharedBytes, Handle stream,
                                         void **parameters, void **extra) {
  // CUlaunchAttribute for CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, and CUlaunchConfig.
  struct Attribute {
    unsigned id = 4;
    alignas(8) std::array<unsigned, 16> value;
  };
  struct Config {
    std::array<unsigned, 6> shape;
    unsigned sharedBytes;
    Handle stream;
    const Attribute *attributes;
    unsigned attributeCount = 1;
  };
  auto narrow = [](auto... extents) {
    return std::array{static_cast<unsigned>(std::min<intptr_t>(extents, UINT32_MAX))...};
  };
  auto [x, y, z] = narrow(clusterX, clusterY, clusterZ);
  Attribute cluster{.value = {x, y, z}};
  Config config{narrow(gridX, gridY, gridZ, blockX, blockY, blockZ),
                static_cast<unsigned>(sharedBytes), stream, &cluster};
  onGpu([&](const Gpu &, const Driver &driver) {
    if (sharedBytes > 0)
      driver.functionSetAttribute(kernel, Driver::kMaxDynamicSharedBytes, sharedBytes);
    DriverCall<const Config *, Handle, void **, void **>(&driver, "cuLaunchKernelEx",
                                                         "12")(&config, kernel, parameters, extra);
  });
}

/// Here too, so that a host function without tensor maps or cuBLASLt needs only this library.
LuminalStatus luminalAwaitDefaultStream(uint64_t) {
  call(&Driver::streamSynchronize, nullptr);
  return LuminalOk;
}

/// It waits for the default stream, so that what a caller queued there comes first.
LUMINAL_API Handle mgpuStreamCreate() { return create(&Driver::streamCreate, 0U); }
LUMINAL_API void mgpuStreamDestroy(Handle stream) { call(&Driver::streamDestroy, stream); }
LUMINAL_API void mgpuStreamSynchronize(Handle stream) { call(&Driver::streamSynchronize, stream); }
LUMINAL_API void mgpuStreamWaitEvent(Handle stream, Handle event) {
  call(&Driver::streamWaitEvent, stream, event, 0U);
}

LUMINAL_API Handle mgpuEventCreate() {
  return create(&Driver::eventCreate, unsigned{Driver::kEventWithoutTiming});
}
LUMINAL_API void mgpuEventDestroy(Handle event) { call(&Driver::eventDestroy, event); }
LUMINAL_API void mgpuEventRecord(Handle event, Handle stream) {
  call(&Driver::eventRecord, event, stream);
}
LUMINAL_API void mgpuEventSynchronize(Handle event) { call(&Driver::eventSynchronize, event); }

LUMINAL_API DevicePointer mgpuMemAlloc(uint64_t bytes, Handle, bool isSharedWithHost) {
  return onGpu([&](const Gpu &, const Driver &driver) {
    if (isSharedWithHost)
      throw Error("these wrappers have no gpu.alloc host_shared");
    DevicePointer address = 0;
    if (bytes > 0)
      driver.allocate(&address, bytes);
    return address;
  });
}

/// The driver does not promise that freeing waits for the kernels that use the memory.
LUMINAL_API void mgpuMemFree(DevicePointer address, Handle stream) {
  mgpuStreamSynchronize(stream);
  if (address != 0)
    call(&Driver::free, address);
}

LUMINAL_API void mgpuMemcpy(DevicePointer target, DevicePointer source, size_t bytes,
                            Handle stream) {
  if (bytes > 0)
    onGpu([&](const Gpu &gpu, const Driver &) { gpu.copy(target, source, bytes, stream); });
}

LUMINAL_API void mgpuMemset16(DevicePointer target, uint16_t value, size_t count, Handle stream) {
  onGpu([&](const Gpu &gpu, const Driver &) { gpu.fill16(target, value, count, stream); });
}

LUMINAL_API void mgpuMemset32(DevicePointer target, uint32_t value, size_t count, Handle stream) {
  onGpu([&](const Gpu &gpu, const Driver &) { gpu.fill32(target, value, count, stream); });
}

} // extern "C"
