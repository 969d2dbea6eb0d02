// Runs the request's files on the CPU, the emulator or a GPU.
#include "Run.h"

#include "Luminal/Runner/Runner.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "Luminal/Target/Chip.h"

#include <iostream>
#include <span>

namespace luminal::tools {

using namespace runtime;

namespace {

std::vector<Timeline> listMegakernels(const Function &function, const CallSizes &sizes) {
  std::vector<Timeline> timelines;
  for (const Step &step : function.steps)
    if (const auto *launch = std::get_if<Launch>(&step);
        launch && launch->megakernel && sizes.runs(*launch))
      timelines.push_back({launch});
  if (timelines.empty())
    throw Error("--trace shows the tasks of a megakernel, and @", function.name,
                " has none; compile it with --megakernel=on");
  return timelines;
}

Call prepareCall(Runner &runner, std::vector<HostTensor> &inputs) {
  Call call{.returnsArrays = false};
  for (HostTensor &input : inputs)
    call.arguments.push_back({input.type, input.data.data()});
  call.results.resize(runner.function().results.size());
  call.sizes = runner.sizesOf(call.arguments);
  return call;
}

Outcome outcomeOf(Runner &runner, Call &call) {
  Outcome outcome{.report = runner.report()};
  for (std::optional<Buffer> &result : call.results)
    if (result) {
      outcome.results.push_back({result->type, std::string(result->data, result->type.bytes())});
      result.reset();
    }
  return outcome;
}

void warnOfStepwiseLaunches(const Function &function, const CallSizes &sizes, Program &program,
                            const Device &device) {
  for (const Step &step : function.steps)
    if (const auto *launch = std::get_if<Launch>(&step);
        launch && launch->megakernel && sizes.runs(*launch))
      if (size_t count = program.stateOf(*launch).countLaunches(); count > 1)
        std::cerr << "luminal-run: the device cannot hold all blocks of " << launch->kernel
                  << ", so each of its " << count
                  << " steps is a launch; compile with --sm-count=" << device.multiprocessors
                  << '\n';
}

Outcome execute(const Request &request, const std::string &chip, Runner &runner, bool hasTimer) {
  std::vector<HostTensor> inputs = readInputs(request, runner.function());
  Call call = prepareCall(runner, inputs);
  for (size_t i = 0; i < call.results.size(); ++i)
    call.results[i] = allocateOnHost(call.sizes->results[i]);
  std::vector<Timeline> timelines;
  std::string clock = "modelled for " + chip;
  call.watch = [&](const Device &device, Program &program, const std::function<void()> &run) {
    std::cerr << "luminal-run: using "
              << (device.driver.find("luminalEmulatorLastCounters") ? "emulator" : "cuda") << " ("
              << device.name << ", " << counted(device.multiprocessors, "multiprocessor")
              << "), compiled for " << chip << '\n';
    warnOfStepwiseLaunches(runner.function(), *call.sizes, program, device);
    if (!request.trace.empty())
      timelines = listMegakernels(runner.function(), *call.sizes);
    std::span<Timeline> timed = hasTimer ? timelines : std::span<Timeline>();
    for (const Timeline &timeline : timed)
      program.stateOf(*timeline.launch).startTracing();
    run();
    for (Timeline &timeline : timed)
      timeline.measured = program.stateOf(*timeline.launch).readTrace();
    clock = hasTimer ? "the timer of " + device.name : clock;
  };
  runner.run(call);
  Outcome outcome = outcomeOf(runner, call);
  outcome.trace = writeTrace(timelines, clock);
  return outcome;
}

} // namespace

Outcome runOnCpu(const Request &request) {
  if (request.isBundle())
    throw Error::at(request.path, "a bundle holds only GPU code; use --device=emulator, or run "
                                  "the .mlir file with --device=cpu");
  std::unique_ptr<Runner> runner =
      compileForCpu(installedFile("lib/libLuminalReference.so"), request.program,
                    displayName(request.path), request.function);
  std::vector<HostTensor> inputs = readInputs(request, runner->function());
  Call call = prepareCall(*runner, inputs);
  std::cerr << "luminal-run: using cpu\n";
  runner->run(call);
  return outcomeOf(*runner, call);
}

Outcome runOnEmulator(const Request &request) {
  Bundle bundle = obtainBundle(request);
  std::filesystem::path library = installedFile("lib/emulator/libcuda.so.1");
  if (!std::filesystem::exists(library))
    throw Error("the emulator is missing; expected it at ", library.string());
  std::string chip = bundle.chip;
  return execute(request, chip, *loadOnEmulator(library, std::move(bundle), request.function),
                 /*hasTimer=*/false);
}

Outcome runOnGpu(Request request, const Device &device) {
  if (std::optional<Chip> own = findChipForDevice(device.computeCapability);
      own && !request.isBundle()) {
    request.given.try_emplace("chip", concat("--chip=", own->name));
    request.given.try_emplace("sm-count", concat("--sm-count=", device.multiprocessors));
  }
  Bundle bundle = obtainBundle(request);
  std::string chip = bundle.chip;
  return execute(request, chip, *loadOnGpu(device, std::move(bundle), request.function),
                 /*hasTimer=*/true);
}

} // namespace luminal::tools
