#include "Staging.h"

namespace luminal::runtime {

void runStaged(const Device &device, Program &program, const Function &function, const Call &call,
               RunRecord &record, bool counts) {
  const Driver &driver = device.driver;
  std::list<DeviceBuffer> copies;
  auto isStaged = [](const Buffer &buffer) { return buffer.isOnHost() && buffer.type.bytes() > 0; };
  auto place = [&](const Buffer &buffer) {
    return buffer.isOnHost() ? copies.emplace_back(driver, buffer.type.bytes()).pointer()
                             : buffer.address();
  };

  CallBuffers buffers{.workspace = call.workspace ? call.workspace->address() : 0,
                      .loans = call.loans};
  buffers.arguments.reserve(call.arguments.size());
  buffers.results.reserve(call.results.size());
  for (const Buffer &argument : call.arguments) {
    buffers.arguments.push_back(place(argument));
    if (isStaged(argument))
      copies.back().upload(argument.data);
  }
  // The uploads are on the default stream, for which the caller's need not wait.
  if (!copies.empty())
    driver.streamSynchronize(nullptr);
  for (size_t i = 0; i < call.results.size(); ++i) {
    std::optional<uint32_t> donor = function.results[i].donor;
    buffers.results.push_back(donor ? buffers.arguments[*donor] : place(*call.results[i]));
  }

  record.sizes = call.sizes;
  record.launches.clear();
  std::function<void(const Launch &)> afterLaunch;
  if (counts || call.watch)
    afterLaunch = [&](const Launch &launch) {
      auto &counters = record.launches[&launch].emplace_back();
      // The system's driver may be the emulator too, found through LD_LIBRARY_PATH.
      if (auto *read = reinterpret_cast<decltype(&luminalEmulatorLastCounters)>(
              driver.find("luminalEmulatorLastCounters"))) {
        record.device = "emulator";
        driver.check(read(&counters.emplace()), "reading the emulator's counters");
      }
    };
  auto run = [&] {
    program.run(*call.sizes, buffers, call.stream, afterLaunch);
    if (!copies.empty())
      driver.streamSynchronize(call.stream);
  };
  call.watch ? call.watch(device, program, run) : run();
  for (size_t i = 0; i < call.results.size(); ++i)
    if (const Buffer &result = *call.results[i]; isStaged(result))
      driver.copyToHost(result.data, buffers.results[i], result.type.bytes());
}

} // namespace luminal::runtime
