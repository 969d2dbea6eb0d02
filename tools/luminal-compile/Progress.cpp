#include "Progress.h"

#include "Luminal/Dialect/Luminal/Parallel.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace luminal::tools {

constexpr StringLiteral kWipeLine = "\r\033[K";

ProgressLine::ProgressLine(MLIRContext &context, int descriptor)
    : context(context), terminal(descriptor, /*shouldClose=*/false, /*unbuffered=*/true),
      wiper(&context, [this](Diagnostic &) {
        wipe();
        return failure();
      }) {
  if (!terminal.is_displayed())
    return;
  context.registerActionHandler([this](function_ref<void()> run, const tracing::Action &action) {
    // The search asks for a few kernels at a time once its large batches are done.
    constexpr size_t kFew = 16;
    if (action.getTag() == Progress::tag) {
      const auto &progress = static_cast<const Progress &>(action);
      show(progress.total < kFew
               ? Twine(progress.work).str()
               : (progress.work + ", " + Twine(progress.done) + " of " + Twine(progress.total))
                     .str());
    } else if (const auto *pass = dyn_cast<PassExecutionAction>(&action);
               pass && isa<ModuleOp>(pass->getOp())) {
      show(pass->getPass().getArgument());
    }
    run();
  });
}

ProgressLine::~ProgressLine() {
  context.registerActionHandler(nullptr);
  wipe();
  terminal.clear_error();
}

void ProgressLine::wipe() {
  std::lock_guard lock(mutex);
  if (std::exchange(isShown, false))
    terminal << kWipeLine;
}

void ProgressLine::show(const Twine &text) {
  std::lock_guard lock(mutex);
  Clock::time_point now = Clock::now();
  if (now < next)
    return;
  next = now + std::chrono::milliseconds(100);
  isShown = true;
  terminal << (kWipeLine + "luminal: " + Twine((now - start) / std::chrono::seconds(1)) + " s, " +
               text)
                  .str();
}

} // namespace luminal::tools
