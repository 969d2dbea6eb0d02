#include "Luminal/Runtime/Driver.h"

#include "Luminal/Emulator/Extensions.h"
#include "Luminal/Runtime/Error.h"

#include <array>
#include <dlfcn.h>
#include <tuple>

namespace luminal::runtime {

static void *openLibrary(const std::string &path) {
  void *library = dlopen(path.empty() ? "libcuda.so.1" : path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error("cannot load the CUDA driver: ", dlerror());
  return library;
}

Driver::Driver(const std::string &path) : library(openLibrary(path)) {}

void *Driver::find(const char *name) const { return dlsym(library, name); }

void *Driver::require(const char *name) const {
  void *symbol = find(name);
  if (!symbol)
    failForLackOf(name, "11");
  return symbol;
}

void Driver::failForLackOf(const char *name, const char *since) {
  throw Error("the CUDA driver has no ", name, "; expected a driver for CUDA ", since, " or later");
}

void Driver::check(int code, const std::string &action) const {
  if (code == 0)
    return;
  // The emulator's explanation lasts only until the next driver call.
  std::string explanation;
  if (auto *explain =
          reinterpret_cast<decltype(&luminalEmulatorLastError)>(find("luminalEmulatorLastError")))
    explanation = explain();
  if (code == kFailedAssertion)
    throw Error(explanation.empty()
                    ? "a kernel's check failed; the driver has printed its line and "
                      "message on standard error"
                    : explanation);
  auto describe = [&](const char *entryPoint) -> std::string {
    auto *lookUp = reinterpret_cast<int (*)(int, const char **)>(find(entryPoint));
    const char *text = nullptr;
    return lookUp && lookUp(code, &text) == 0 && text ? text : concat("code ", code);
  };
  throw Error(action, " failed with ", describe("cuGetErrorName"), ": ",
              explanation.empty() ? describe("cuGetErrorString") : explanation);
}

Device::Device(const Driver &driver, std::optional<int> chosen) : driver(driver) {
  driver.init(0);
  if (!chosen)
    driver.contextGetCurrent(&context);
  if (context)
    driver.contextGetDevice(&ordinal);
  else
    driver.deviceGet(&ordinal, chosen.value_or(0));

  auto attribute = [&](int which) {
    int value = 0;
    driver.deviceGetAttribute(&value, which, ordinal);
    return value;
  };
  std::array<char, 256> text{};
  driver.deviceGetName(text.data(), text.size() - 1, ordinal);
  name = text.data();
  computeCapability =
      10 * attribute(Driver::kCapabilityMajor) + attribute(Driver::kCapabilityMinor);
  multiprocessors = attribute(Driver::kMultiprocessorCount);
  sharedBytesPerBlock = attribute(Driver::kSharedBytesPerBlockOptIn);
  launchesCooperatively = attribute(Driver::kCooperativeLaunch) != 0;

  if (!context) {
    driver.primaryContextRetain(&context, ordinal);
    retained = true;
  }
}

// A destructor has nobody to tell. A context that failed fails again at its next use.
Device::~Device() {
  if (retained)
    std::ignore = driver.primaryContextRelease.attempt(ordinal);
}

Device::Scope::Scope(const Device &device) : device(device) {
  device.driver.contextGetCurrent(&previous);
  if (previous != device.context)
    device.driver.contextSetCurrent(device.context);
  // It fails only in a context that is spoilt, which the next call reports.
  std::ignore = device.driver.exchangeCaptureMode.attempt(&captureMode);
}

Device::Scope::~Scope() {
  std::ignore = device.driver.exchangeCaptureMode.attempt(&captureMode);
  if (previous != device.context)
    std::ignore = device.driver.contextSetCurrent.attempt(previous);
}

DeviceBuffer::DeviceBuffer(const Driver &driver, size_t bytes) : driver(driver), bytes(bytes) {
  if (bytes > 0)
    driver.check(driver.allocate.attempt(&address, bytes),
                 concat("allocating ", bytes, " bytes of device memory"));
}

DeviceBuffer::~DeviceBuffer() {
  if (address != 0)
    std::ignore = driver.free.attempt(address);
}

void DeviceBuffer::upload(const void *source) const {
  if (bytes > 0)
    driver.copyToDevice(address, source, bytes);
}

void DeviceBuffer::download(void *target) const {
  if (bytes > 0)
    driver.copyToHost(target, address, bytes);
}

} // namespace luminal::runtime
