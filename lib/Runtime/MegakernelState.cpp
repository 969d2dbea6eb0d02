#include "Luminal/Runtime/MegakernelState.h"

namespace luminal::runtime {

MegakernelState::MegakernelState(const Device &device, const Megakernel &megakernel,
                                 const KernelCommand &shape)
    : driver(device.driver), megakernel(megakernel), counters(driver, megakernel.counterBytes) {
  int resident = 0;
  driver.occupancy(&resident, shape.kernel, static_cast<int>(shape.launch->threads),
                   shape.launch->sharedBytes);
  fits = device.launchesCooperatively && driver.launchCooperatively.exists() &&
         int64_t{resident} * device.multiprocessors >= shape.blocks;
  reset(nullptr);
}

void MegakernelState::addCommands(KernelCommand call, DevicePointer queues,
                                  std::optional<Handle> capturingStream,
                                  std::vector<Command> &commands) {
  constexpr size_t kLastStep = 3;
  DevicePointer words = counters.pointer();
  if (capturingStream) {
    words = capturedCounters.emplace_back(driver, counters.size()).pointer();
    driver.fill(words, 0, counters.size(), *capturingStream);
  }
  call.isCooperative = fits;
  call.operands.insert(call.operands.begin(), {queues, words, trace ? trace->pointer() : 0, 0});
  size_t steps = megakernel.steps.size();
  for (size_t last = steps - countLaunches(); last < steps; ++last) {
    call.operands[kLastStep] = last;
    commands.emplace_back(call);
  }
}

void MegakernelState::reset(Handle stream) const {
  driver.fill(counters.pointer(), 0, counters.size(), stream);
}

void MegakernelState::startTracing() {
  trace.emplace(driver, megakernel.tasks.size() * sizeof(TaskTimes));
}

std::vector<TaskTimes> MegakernelState::readTrace() const {
  std::vector<TaskTimes> times(megakernel.tasks.size());
  if (trace)
    trace->download(times.data());
  return times;
}

} // namespace luminal::runtime
