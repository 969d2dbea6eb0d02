// One line at a terminal that tells how far a long compilation has come.
#ifndef LUMINAL_TOOLS_LUMINAL_COMPILE_PROGRESS_H
#define LUMINAL_TOOLS_LUMINAL_COMPILE_PROGRESS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/raw_ostream.h"

#include <chrono>
#include <mutex>

namespace luminal::tools {

/// It shows nothing unless the descriptor is a terminal, and is wiped when it is destroyed.
class ProgressLine {
public:
  ProgressLine(mlir::MLIRContext &context, int descriptor);
  ~ProgressLine();

private:
  using Clock = std::chrono::steady_clock;

  void wipe();
  void show(const llvm::Twine &text);

  mlir::MLIRContext &context;
  llvm::raw_fd_ostream terminal;
  mlir::ScopedDiagnosticHandler wiper;
  std::mutex mutex;
  Clock::time_point start = Clock::now(), next = start + std::chrono::seconds(2);
  bool isShown = false;
};

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_LUMINAL_COMPILE_PROGRESS_H
