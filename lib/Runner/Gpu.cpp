#include "Luminal/Runner/Gpu.h"

#include "Luminal/Emulator/Extensions.h"
#include "Luminal/Runner/Interrupt.h"
#include "Luminal/Runtime/Error.h"

#include <map>

namespace luminal::runtime {

namespace {

struct System {
  System() {
    if (setInterrupt)
      setInterrupt(isInterrupted);
  }

  Driver driver{""};
  decltype(&luminalEmulatorSetInterrupt) setInterrupt =
      reinterpret_cast<decltype(setInterrupt)>(driver.find("luminalEmulatorSetInterrupt"));
  std::mutex mutex;
  std::map<int, Device> gpus;
  std::mutex eventMutex;
  std::map<int, std::vector<Handle>> spareEvents;
};

System &theSystem() {
  // Never destroyed: another library may still hold our memory while the process exits.
  static auto &system = *new System;
  return system;
}

} // namespace

const Device &findGpu(std::optional<int> ordinal) {
  System &system = theSystem();
  std::scoped_lock lock(system.mutex);
  if (!ordinal) {
    Handle context = nullptr;
    system.driver.init(0);
    system.driver.contextGetCurrent(&context);
    ordinal = 0;
    if (context)
      system.driver.contextGetDevice(&*ordinal);
  }
  return system.gpus.try_emplace(*ordinal, system.driver, *ordinal).first->second;
}

void onGpu(const Device &gpu, const std::function<void()> &work) {
  auto inContext = [&] {
    Device::Scope scope(gpu);
    work();
  };
  if (theSystem().setInterrupt)
    onOwnThread(inContext);
  else
    inContext();
}

bool isCapturing(const Device &gpu, Handle stream) {
  int status = 0;
  gpu.driver.streamIsCapturing(stream, &status);
  return status != 0;
}

Event::Event(const Device &gpu, Handle stream) : gpu(gpu) {
  System &system = theSystem();
  std::scoped_lock lock(system.eventMutex);
  std::vector<Handle> &spare = system.spareEvents[gpu.ordinal];
  if (spare.empty()) {
    gpu.driver.eventCreate(&event, Driver::kEventWithoutTiming);
    spare.push_back(event);
  }
  event = spare.back();
  gpu.driver.eventRecord(event, stream);
  spare.pop_back();
}

// A stream that was made to wait for it is not affected when it is recorded again.
Event::~Event() {
  System &system = theSystem();
  std::scoped_lock lock(system.eventMutex);
  system.spareEvents[gpu.ordinal].push_back(event);
}

void cleanUpOnGpu(const Device &gpu, const std::function<void()> &work) noexcept {
  try {
    whileWaiting([&] {
      Device::Scope scope(gpu);
      work();
    });
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): a destructor has nobody to tell.
  }
}

} // namespace luminal::runtime
