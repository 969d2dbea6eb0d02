// Entry points: the device, its contexts, error names, and the emulator's extensions.

#include "Driver/Device.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

using namespace luminal::emulator;

namespace {

constexpr int kDriverVersion = 13000;

void checkOrdinal(int ordinal) {
  if (ordinal != 0)
    throw Error(Result::InvalidDevice, "the emulator has only device 0");
}

/// By the numbers of CUdevice_attribute.
int deviceAttribute(const PlayedChip &chip, int attribute) {
  switch (attribute) {
  case 1: // MAX_THREADS_PER_BLOCK
    return kMaximumThreadsPerBlock;
  case 2: // MAX_BLOCK_DIM_X, Y and Z
  case 3:
  case 4:
    return static_cast<int>(kMaximumBlock[attribute - 2]);
  case 5: // MAX_GRID_DIM_X, Y and Z
  case 6:
  case 7:
    return static_cast<int>(kMaximumGrid[attribute - 5]);
  case 8: // MAX_SHARED_MEMORY_PER_BLOCK
    return kSharedBytesWithoutOptIn;
  case 9:  // TOTAL_CONSTANT_MEMORY
  case 12: // MAX_REGISTERS_PER_BLOCK
  case 82: // MAX_REGISTERS_PER_MULTIPROCESSOR
    return 65536;
  case 10: // WARP_SIZE
    return kWarpSize;
  case 16: // MULTIPROCESSOR_COUNT
    return chip.multiprocessors;
  case 39: // MAX_THREADS_PER_MULTIPROCESSOR
    return chip.threadsPerMultiprocessor;
  case 75: // COMPUTE_CAPABILITY_MAJOR
    return chip.capability / 10;
  case 76: // COMPUTE_CAPABILITY_MINOR
    return chip.capability % 10;
  case 81: // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
    return chip.sharedBytesPerBlock + kReservedSharedBytes;
  case 95: // COOPERATIVE_LAUNCH
    return 1;
  case 97: // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    return chip.sharedBytesPerBlock;
  case 106: // MAX_BLOCKS_PER_MULTIPROCESSOR
    return chip.blocksPerMultiprocessor;
  case 111: // RESERVED_SHARED_MEMORY_PER_BLOCK
    return kReservedSharedBytes;
  case 120: // CLUSTER_LAUNCH
  case 127: // TENSOR_MAP_ACCESS_SUPPORTED
    return chip.capability >= 90;
  default: // Features that the emulator lacks, and clocks and caches that it does not model.
    requireValid(attribute > 0 && attribute < 148,
                 "there is no device attribute " + std::to_string(attribute));
    return 0;
  }
}

Context *createContext(Device &device) {
  if (device.contexts.empty())
    device.resources = std::make_unique<Resources>();
  return device.contexts.create();
}

void checkContext(const Device &device, Context *context) {
  if (!device.contexts.contains(context))
    throw Error(Result::InvalidContext, "the handle is not a live context");
}

void destroyContext(Device &device, Context *context) {
  checkContext(device, context);
  device.contexts.destroy(context);
  if (device.contexts.empty())
    device.resources.reset();
}

struct ResultText {
  const char *name, *description;
};

Result describeResult(Result result, const char *ResultText::*field, const char **text) {
  if (!text)
    return Result::InvalidValue;
  switch (result) {
#define LUMINAL_CASE(name, cudaName, value, description)                                           \
  case Result::name:                                                                               \
    *text = ResultText{#cudaName, description}.*field;                                             \
    return Result::Success;
    LUMINAL_RESULTS(LUMINAL_CASE)
#undef LUMINAL_CASE
  }
  *text = nullptr;
  return Result::InvalidValue;
}

} // namespace

extern "C" {

int luminalEmulatorConfigure(const LuminalEmulatorChip *chip) {
  return static_cast<int>(
      anyTime([&](Device &device) { device.chip = chooseChip(dereference(chip)); }));
}

int luminalEmulatorLastCounters(LuminalEmulatorCounters *counters) {
  return static_cast<int>(
      anyTime([&](Device &device) { dereference(counters) = device.lastCounters; }));
}

const char *luminalEmulatorLastError() {
  const char *text = nullptr;
  anyTime([&](Device &device) { text = device.lastError.c_str(); });
  return text;
}

Result cuGetErrorName(Result result, const char **text) {
  return describeResult(result, &ResultText::name, text);
}

Result cuGetErrorString(Result result, const char **text) {
  return describeResult(result, &ResultText::description, text);
}

Result cuInit(unsigned flags) {
  return anyTime([&](Device &device) {
    requireValid(flags == 0, "cuInit takes no flags");
    if (device.hasShutDown)
      throw Error(Result::Deinitialized, "the process is exiting");
    if (device.chip.capability == 0)
      device.chip = chooseChip({});
    if (!std::exchange(device.isInitialised, true))
      std::atexit([] { anyTime([](Device &exiting) { exiting.hasShutDown = true; }); });
  });
}

Result cuDriverGetVersion(int *version) {
  return anyTime([&](Device &) { dereference(version) = kDriverVersion; });
}

Result cuDeviceGetCount(int *count) {
  return onceInitialised([&](Device &) { dereference(count) = 1; });
}

Result cuDeviceGet(int *handle, int ordinal) {
  return onceInitialised([&](Device &) {
    checkOrdinal(ordinal);
    dereference(handle) = ordinal;
  });
}

Result cuDeviceGetName(char *name, int length, int ordinal) {
  return onceInitialised([&](Device &device) {
    checkOrdinal(ordinal);
    requireValid(length > 0, "the name's buffer is empty");
    std::snprintf(&dereference(name), length, "Luminal emulator (sm_%d)", device.chip.capability);
  });
}

Result cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
  return onceInitialised([&](Device &device) {
    checkOrdinal(ordinal);
    dereference(value) = deviceAttribute(device.chip, attribute);
  });
}

Result cuDeviceTotalMem_v2(size_t *bytes, int ordinal) {
  return onceInitialised([&](Device &) {
    checkOrdinal(ordinal);
    dereference(bytes) = kDeviceBytes;
  });
}

Result cuDevicePrimaryCtxRetain(Context **context, int ordinal) {
  return onceInitialised([&](Device &device) {
    checkOrdinal(ordinal);
    Context *&result = dereference(context);
    if (device.primaryRetains++ == 0)
      device.primary = createContext(device);
    result = device.primary;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return onceInitialised([&](Device &device) {
    checkOrdinal(ordinal);
    if (device.primaryRetains == 0)
      throw Error(Result::InvalidContext, "the primary context is not retained");
    if (--device.primaryRetains == 0)
      destroyContext(device, std::exchange(device.primary, nullptr));
  });
}

Result cuCtxCreate_v2(Context **context, unsigned flags, int ordinal) {
  return onceInitialised([&](Device &device) {
    checkOrdinal(ordinal);
    Context *&result = dereference(context);
    result = createContext(device);
    contextStack().push_back(result);
  });
}

Result cuCtxCreate_v4(Context **context, void *parameters, unsigned flags, int ordinal) {
  return cuCtxCreate_v2(context, flags, ordinal);
}

Result cuCtxDestroy_v2(Context *context) {
  return onceInitialised([&](Device &device) {
    if (context == device.primary)
      throw Error(Result::InvalidContext, "the primary context is released, not destroyed");
    destroyContext(device, context);
    std::erase(contextStack(), context);
  });
}

Result cuCtxPushCurrent_v2(Context *context) {
  return onceInitialised([&](Device &device) {
    checkContext(device, context);
    contextStack().push_back(context);
  });
}

Result cuCtxPopCurrent_v2(Context **context) {
  return onceInitialised([&](Device &) {
    if (contextStack().empty())
      throw Error(Result::InvalidContext, "this thread has no current context");
    if (context)
      *context = contextStack().back();
    contextStack().pop_back();
  });
}

Result cuCtxSetCurrent(Context *context) {
  return onceInitialised([&](Device &device) {
    if (context)
      checkContext(device, context);
    if (!contextStack().empty())
      contextStack().pop_back();
    if (context)
      contextStack().push_back(context);
  });
}

Result cuCtxGetCurrent(Context **context) {
  return onceInitialised([&](Device &) {
    dereference(context) = contextStack().empty() ? nullptr : contextStack().back();
  });
}

Result cuCtxGetDevice(int *ordinal) {
  return inContext([&](Device &, Resources &) { dereference(ordinal) = 0; });
}

Result cuCtxSynchronize() {
  return inContext(
      [](Device &, Resources &resources) { resources.checkNoCapture("cuCtxSynchronize", true); });
}

} // extern "C"
