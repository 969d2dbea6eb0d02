// Runs a bundle on a GPU, on the caller's memory and stream.
#include "Interrupt.h"
#include "Report.h"
#include "Staging.h"

#include "Luminal/Runtime/Error.h"

#include <algorithm>

namespace luminal::python {

using namespace runtime;

namespace {

class GpuRunner final : public Runner {
public:
  GpuRunner(const Device &device, Bundle compiled, const std::string &name)
      : device(device), bundle(std::move(compiled)), entry(bundle.findFunction(name)) {
    Device::Scope scope(device);
    program.emplace(device, bundle, entry);
  }

  ~GpuRunner() override {
    Loans loans;
    cleanUpOnGpu(device, [&] {
      program->pendingRuns().finish();
      loans = program->pendingRuns().takeReturnedLoans();
      program.reset();
    });
  }

  const Function &function() const override { return entry; }
  int gpu() const override { return device.ordinal; }

  void run(Call &call) override {
    CallSizes sizes = computeSizes(entry, call.shapes());
    call.placeResults(entry, sizes.results);
    auto borrow = [&](const Buffer &buffer) {
      if (!buffer.isOnHost() && !buffer.followsStream)
        call.loans.push_back(buffer.owner);
    };
    std::ranges::for_each(call.arguments, borrow);
    for (const std::optional<Buffer> &given : call.results)
      if (given)
        borrow(*given);
    if (call.allocate && sizes.workspaceBytes > 0)
      call.workspace = call.allocate({ElementType::I8, {sizes.workspaceBytes}});
    // A library's pool is preferred, since the driver waits for the GPU at every free.
    std::vector<Buffer *> withoutEvent;
    for (size_t i = 0; i < call.results.size(); ++i) {
      std::optional<Buffer> &result = call.results[i];
      if (!result && call.allocate)
        withoutEvent.push_back(&result.emplace(call.allocate(sizes.results[i])));
      else if (entry.results[i].donor && !result->isOnHost() && !result->written)
        withoutEvent.push_back(&*result);
    }
    onGpu(device, [&] {
      std::scoped_lock lock(mutex);
      if (isCapturing(device, call.stream)) {
        capture(call, sizes);
      } else {
        for (Buffer *result : withoutEvent)
          result->written = std::make_shared<Event>(device);
        queue(call, sizes);
      }
      latest = std::move(sizes);
      call.returnedLoans = program->pendingRuns().takeReturnedLoans();
    });
  }

  std::string report() override {
    std::scoped_lock lock(mutex);
    tools::Report report =
        latest ? tools::reportPlan(bundle, entry, latest) : tools::reportPlan(bundle, entry);
    report.device = "cuda";
    return report.json();
  }

private:
  void queue(Call &call, const CallSizes &sizes) {
    for (const Buffer &argument : call.arguments)
      if (argument.written)
        argument.written->precede(call.stream);
    for (size_t i = 0; i < call.results.size(); ++i) {
      std::optional<Buffer> &result = call.results[i];
      if (!result)
        result = allocateOnGpu(sizes.results[i], device);
      else if (result->written)
        result->written->precede(call.stream);
    }
    runStaged(device, *program, entry, sizes, call);
    for (const std::optional<Buffer> &result : call.results)
      if (result->written)
        result->written->record(call.stream);
  }

  /// A graph that is being captured allows no allocation, wait or event from outside it.
  void capture(const Call &call, const CallSizes &sizes) {
    for (size_t i = 0; i < call.arguments.size(); ++i)
      if (call.arguments[i].isOnHost())
        throw Error::at(entry.arguments[i].place, "argument ", i, " of @", entry.name,
                        " must be on the GPU while the stream is being captured");
    for (size_t i = 0; i < call.results.size(); ++i)
      if (!call.results[i] || call.results[i]->isOnHost())
        throw Error::at(entry.place, "result ", i, " of @", entry.name,
                        " needs a GPU's tensor in `out` while the stream is being captured");
    runStaged(device, *program, entry, sizes, call);
  }

  const Device &device;
  Bundle bundle;
  const Function &entry;
  std::optional<Program> program;
  std::optional<CallSizes> latest;
  CallMutex mutex;
};

} // namespace

std::unique_ptr<Runner> loadOnGpu(const Device &gpu, Bundle bundle, const std::string &function) {
  return std::make_unique<GpuRunner>(gpu, std::move(bundle), function);
}

} // namespace luminal::python
