// --luminal-peel-masks: a loop's full tiles get a loop of their own, without masks.
#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

SmallVector<KnownOp> promisesOf(scf::ForOp loop) {
  SmallVector<KnownOp> promises;
  for (Operation *user : loop.getInductionVar().getUsers())
    if (auto known = dyn_cast<KnownOp>(user);
        known && loop.isDefinedOutsideOfLoop(known.getUntil()))
      promises.push_back(known);
  return promises;
}

void replaceByValue(KnownOp known) {
  OpBuilder builder(known);
  known->getBlock()->walk([&](SelectOp choice) {
    if (stripExpand(choice.getMask()) == known.getResult())
      choice.replaceAllUsesWith(known.getValue() ? choice.getOnTrue() : choice.getOnFalse());
  });
  known->replaceAllUsesWith(arith::ConstantOp::create(
      builder, known.getLoc(), SplatElementsAttr::get(known.getType(), known.getValue())));
  known.erase();
}

void peel(scf::ForOp loop) {
  SmallVector<KnownOp> promises = promisesOf(loop);
  if (promises.empty())
    return;
  Value until = promises[0].getUntil();
  OpBuilder builder(loop);
  auto full = cast<scf::ForOp>(builder.clone(*loop));
  full.setUpperBound(until);
  loop.setLowerBound(until);
  loop.getInitArgsMutable().assign(full.getResults());
  for (KnownOp known : promisesOf(full))
    if (known.getUntil() == until)
      replaceByValue(known);
  for (KnownOp known : promises) {
    known.replaceAllUsesWith(known.getMask());
    known.erase();
  }
}

} // namespace

LogicalResult tile::peelMasks(KernelOp kernel) {
  kernel.walk(peel);
  eraseDeadOps(*kernel.getBody());
  return success();
}
