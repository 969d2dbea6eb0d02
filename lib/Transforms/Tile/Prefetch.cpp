// --luminal-prefetch: a task's weights set out for shared memory before it waits for its producers.
//
// The commits stay where they are. A write that moves joins the first group, and whatever waited
// for its own group waits for that one too.
#include "Rewrites.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

void fetchEarly(KernelOp kernel) {
  Block &body = *kernel.getBody();
  DenseSet<Operation *> mayMove, needed;
  auto operandsMayMove = [&](Operation &op) {
    return llvm::all_of(op.getOperands(), [&](Value operand) {
      return isa<BlockArgument>(operand) || mayMove.contains(operand.getDefiningOp());
    });
  };
  for (Operation &op : body) {
    auto load = dyn_cast<LoadOp>(op);
    auto write = dyn_cast<WriteOp>(op);
    bool isHarmless = load    ? kernel.isUnchanging(load.getBuffer())
                      : write ? write.getAsync()
                              : isa<SharedOp>(op) || (isPure(&op) && op.getNumRegions() == 0);
    if (isHarmless && operandsMayMove(op))
      mayMove.insert(&op);
  }
  for (Operation &op : llvm::reverse(body))
    if (mayMove.contains(&op) &&
        (isa<WriteOp>(op) ||
         llvm::any_of(op.getUsers(), [&](Operation *user) { return needed.contains(user); })))
      needed.insert(&op);

  auto builder = OpBuilder::atBlockBegin(&body);
  Operation *await = AwaitProducersOp::create(builder, kernel.getLoc());
  for (Operation &op : llvm::make_early_inc_range(body))
    if (needed.contains(&op))
      op.moveBefore(await);
}

} // namespace

LogicalResult tile::prefetch(KernelOp kernel) {
  if (kernel.readSchedule().task && kernel.getBody()->getOps<AwaitProducersOp>().empty())
    fetchEarly(kernel);
  return success();
}
