// One function, compiled and loaded on the CPU, the emulator or a GPU.
#ifndef LUMINAL_RUNNER_RUNNER_H
#define LUMINAL_RUNNER_RUNNER_H

#include "Luminal/Runner/Buffer.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Program.h"

namespace luminal::runtime {

/// What a compiler has to say, ready to print.
struct Diagnostics : Error {
  using Error::Error;
};

struct Call {
  /// They have the signature's element types, ranks and static sizes.
  std::vector<Buffer> arguments;
  /// Before a run, the caller's buffers for some results that have no donor. After it, all.
  std::vector<std::optional<Buffer>> results;
  /// On the CPU it has only the results' types, and a dynamic size in those stays so.
  std::shared_ptr<const CallSizes> sizes;
  Handle stream = nullptr;
  /// Whether the results may later be used on another stream, and so need an event.
  bool returnsArrays = true;
  /// May be empty.
  Allocator allocate;
  /// Without it the program uses its own.
  std::optional<Buffer> workspace;
  /// What must outlive this run on the device, and what earlier runs no longer need.
  Loans loans, returnedLoans;

  /// If set, a program is launched step by step within this, which must call `run` once.
  std::function<void(const Device &, Program &, const std::function<void()> &run)> watch;

  /// Checks the caller's buffer, if any, against the result's type. A donated result becomes a view
  /// of its donor.
  void placeResult(const Function &function, size_t index, const TensorType &type);
};

/// Threads may share it. Making one, `run` and `report` may wait, so Python first lets go of its
/// lock.
class Runner {
public:
  virtual ~Runner() = default;

  /// On the CPU it has no plan.
  virtual const Function &function() const = 0;
  /// Where it can use tensors besides the host, and makes its results.
  virtual int gpu() const { return kHost; }

  /// For `Call::sizes`. It remembers its last answer, so only one thread may ask at a time.
  virtual std::shared_ptr<const CallSizes> sizesOf(const std::vector<Buffer> &arguments);
  virtual void run(Call &call) = 0;
  /// The tools' report, in JSON: of the latest call, or before one, of the plan.
  virtual std::string report() = 0;

private:
  std::shared_ptr<const CallSizes> remembered;
};

/// `library` is libLuminalReference.so, and `source` MLIR text or bytecode. An empty `function` is
/// @main or the only one.
std::unique_ptr<Runner> compileForCpu(const std::string &library, std::string_view source,
                                      const std::string &name, const std::string &function);
std::unique_ptr<Runner> loadOnEmulator(const std::string &library, Bundle bundle,
                                       const std::string &function);
std::unique_ptr<Runner> loadOnGpu(const Device &gpu, Bundle bundle, const std::string &function);

} // namespace luminal::runtime

#endif // LUMINAL_RUNNER_RUNNER_H
