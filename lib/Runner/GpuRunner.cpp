// Runs a bundle on a GPU, on the caller's memory and stream.
#include "Staging.h"

#include "Luminal/Runner/Interrupt.h"

namespace luminal::runtime {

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
    const CallSizes &sizes = *call.sizes;
    for (size_t i = 0; i < call.results.size(); ++i)
      call.placeResult(entry, i, sizes.results[i]);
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
    for (size_t i = 0; i < call.results.size(); ++i)
      if (!call.results[i] && call.allocate)
        call.results[i] = call.allocate(sizes.results[i]);
    onGpu(device, [&] {
      std::scoped_lock lock(mutex);
      if (!call.returnsArrays)
        runStaged(device, *program, entry, call, latest);
      else if (isCapturing(device, call.stream))
        capture(call);
      else
        queue(call);
      call.returnedLoans = program->pendingRuns().takeReturnedLoans();
    });
  }

  std::string report() override {
    std::scoped_lock lock(mutex);
    return writeReport(&bundle, entry, latest);
  }

private:
  void queue(Call &call) {
    std::shared_ptr<const Event> awaited;
    auto follow = [&](const Buffer &buffer) {
      std::shared_ptr<const Event> end = buffer.written ? buffer.written->end() : nullptr;
      if (end && end != awaited) {
        end->precede(call.stream);
        awaited = std::move(end);
      }
    };
    std::ranges::for_each(call.arguments, follow);
    for (size_t i = 0; i < call.results.size(); ++i) {
      std::optional<Buffer> &result = call.results[i];
      if (result)
        follow(*result);
      else
        result = allocateOnGpu(call.sizes->results[i], device);
    }
    runStaged(device, *program, entry, call, latest);
    auto end = std::make_shared<Event>(device, call.stream);
    for (std::optional<Buffer> &result : call.results) {
      if (!result->written && !result->isOnHost())
        result->written = std::make_shared<LastWrite>();
      if (result->written)
        result->written->set(end);
    }
  }

  /// A graph that is being captured allows no allocation, wait or event from outside it.
  void capture(const Call &call) {
    for (size_t i = 0; i < call.arguments.size(); ++i)
      if (call.arguments[i].isOnHost())
        throw Error::at(entry.arguments[i].place, "argument ", i, " of @", entry.name,
                        " must be on the GPU while the stream is being captured");
    for (size_t i = 0; i < call.results.size(); ++i)
      if (!call.results[i] || call.results[i]->isOnHost())
        throw Error::at(entry.place, "result ", i, " of @", entry.name,
                        " needs a GPU's tensor in `out` while the stream is being captured");
    runStaged(device, *program, entry, call, latest);
  }

  const Device &device;
  Bundle bundle;
  const Function &entry;
  std::optional<Program> program;
  RunRecord latest{"cuda"};
  CallMutex mutex;
};

} // namespace

std::unique_ptr<Runner> loadOnGpu(const Device &gpu, Bundle bundle, const std::string &function) {
  return std::make_unique<GpuRunner>(gpu, std::move(bundle), function);
}

} // namespace luminal::runtime
