// Work on all of a context's threads, and word of how far it has come. Internal.
#ifndef LUMINAL_DIALECT_LUMINAL_PARALLEL_H
#define LUMINAL_DIALECT_LUMINAL_PARALLEL_H

#include "mlir/IR/Action.h"
#include "mlir/IR/Threading.h"

namespace luminal {

/// The context's action handler hears of each finished item.
struct Progress : mlir::tracing::ActionImpl<Progress> {
  Progress(llvm::ArrayRef<mlir::IRUnit> units, llvm::StringRef work, size_t done, size_t total)
      : ActionImpl(units), work(work), done(done), total(total) {}
  static constexpr llvm::StringLiteral tag = "luminal-progress";
  llvm::StringRef work;
  size_t done, total;
};

/// Diagnostics come in the order of the items.
inline mlir::LogicalResult runInParallel(mlir::MLIRContext *context, llvm::StringRef work,
                                         size_t total,
                                         llvm::function_ref<mlir::LogicalResult(size_t)> run) {
  std::atomic<size_t> done = 0;
  return mlir::failableParallelForEachN(context, 0, total, [&](size_t item) {
    mlir::LogicalResult result = run(item);
    context->executeAction<Progress>([] {}, {}, work, ++done, total);
    return result;
  });
}

} // namespace luminal

#endif // LUMINAL_DIALECT_LUMINAL_PARALLEL_H
