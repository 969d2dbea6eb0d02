// Runs a bundle on an emulator of its own, on host tensors.
#include "Staging.h"

#include "Luminal/Runner/Interrupt.h"

namespace luminal::runtime {

namespace {

using SharedBundle = std::shared_ptr<const Bundle>;

/// A bundle on the chip that it was compiled for.
struct Loaded {
  Loaded(const Driver &driver, SharedBundle shared, const Function &function)
      : bundle(std::move(shared)), device(driver) {
    Device::Scope scope(device);
    program.emplace(device, *bundle, function);
  }
  Loaded(const Loaded &) = delete;
  Loaded &operator=(const Loaded &) = delete;
  ~Loaded() {
    cleanUpOnGpu(device, [&] { program.reset(); });
  }

  SharedBundle bundle;
  Device device;
  std::optional<Program> program;
};

/// It runs one call at a time, since its chip, its counters and its faults are the process's.
class Emulator {
  template <typename Signature>
  Signature *entry(const char *name) const {
    return reinterpret_cast<Signature *>(driver.require(name));
  }

public:
  explicit Emulator(const std::string &library) : driver(library) {
    entry<decltype(luminalEmulatorSetInterrupt)>("luminalEmulatorSetInterrupt")(isInterrupted);
  }

  /// Runs `work` on the function, which is loaded if need be.
  void use(const SharedBundle &bundle, const Function &function,
           const std::function<void(Loaded &)> &work) {
    onOwnThread([&] {
      std::scoped_lock lock(mutex);
      unloadUnused();
      Loaded &loaded = load(bundle, function);
      try {
        Device::Scope scope(loaded.device);
        work(loaded);
      } catch (...) {
        // A fault spoils the context until its last user has gone.
        if (hasFault(loaded.device))
          programs.clear();
        throw;
      }
    });
  }

  /// It does not wait for a call in progress, which may take minutes. The next one cleans up.
  void cleanUpIfIdle() {
    if (std::unique_lock lock(mutex, std::try_to_lock); lock)
      unloadUnused();
  }

private:
  void unloadUnused() {
    std::erase_if(programs, [](const auto &entry) { return entry.second.bundle.use_count() == 1; });
  }

  Loaded &load(const SharedBundle &bundle, const Function &function) {
    LuminalEmulatorChip chip{static_cast<int32_t>(bundle->computeCapability),
                             static_cast<int32_t>(bundle->multiprocessors),
                             static_cast<int32_t>(bundle->sharedBytesPerBlock)};
    driver.check(configure(&chip), "making the emulator play " + bundle->chip);
    return programs.try_emplace(&function, driver, bundle, function).first->second;
  }

  bool hasFault(const Device &device) const {
    Device::Scope scope(device);
    return driver.contextSynchronize.attempt() != 0;
  }

  Driver driver;
  decltype(&luminalEmulatorConfigure) configure =
      entry<decltype(luminalEmulatorConfigure)>("luminalEmulatorConfigure");
  CallMutex mutex;
  std::map<const Function *, Loaded> programs;
};

class EmulatorRunner final : public Runner {
public:
  EmulatorRunner(Emulator &emulator, Bundle compiled, const std::string &name)
      : emulator(emulator), bundle(std::make_shared<Bundle>(std::move(compiled))),
        entry(bundle->findFunction(name)) {
    emulator.use(bundle, entry, [](Loaded &) {});
  }

  ~EmulatorRunner() override {
    bundle.reset();
    emulator.cleanUpIfIdle();
  }

  const Function &function() const override { return entry; }

  void run(Call &call) override {
    const CallSizes &sizes = *call.sizes;
    for (size_t i = 0; i < call.results.size(); ++i) {
      call.placeResult(entry, i, sizes.results[i]);
      if (!call.results[i])
        call.results[i] = allocateOnHost(sizes.results[i]);
    }

    RunRecord record{"emulator"};
    emulator.use(bundle, entry, [&](Loaded &loaded) {
      runStaged(loaded.device, *loaded.program, entry, call, record, /*counts=*/true);
    });
    std::scoped_lock lock(latestMutex);
    latest = std::move(record);
  }

  std::string report() override {
    std::scoped_lock lock(latestMutex);
    return writeReport(bundle.get(), entry, latest);
  }

private:
  Emulator &emulator;
  SharedBundle bundle;
  const Function &entry;
  std::mutex latestMutex;
  RunRecord latest{"emulator"};
};

} // namespace

std::unique_ptr<Runner> loadOnEmulator(const std::string &library, Bundle bundle,
                                       const std::string &function) {
  // Never destroyed: a daemon thread may be using it while the process exits.
  static auto &emulator = *new Emulator(library);
  return std::make_unique<EmulatorRunner>(emulator, std::move(bundle), function);
}

} // namespace luminal::runtime
