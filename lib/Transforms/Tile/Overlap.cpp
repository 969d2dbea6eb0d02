// A warpgroup's matmuls run in the background, so each is awaited only where it must be.
//
// The last matmuls of a loop's body stay in flight into the next iteration. With one matmul, the
// tensor cores then always have the next one queued. With pointwise work between two, the second
// and the next iteration's first are issued together, and two warpgroups take turns at that.
#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace luminal::tile {
namespace {

/// A matmul that has not been awaited, and the releases that have to wait for it.
struct Flight {
  MmaOp matmul;
  SmallVector<ReleaseOp> releases;
};

/// The channel that an operand is read from in place.
Value channelOf(Value operand) {
  ReadOp read = asInPlace(operand);
  auto acquire = read && read.getStage() ? read.getStage().getDefiningOp<AcquireOp>() : AcquireOp();
  return acquire ? acquire.getChannel() : Value();
}

/// Whether the consumers may write shared memory here that a matmul in flight still reads.
bool mayOverwrite(Operation *op) {
  if (auto write = dyn_cast<WriteOp>(op))
    return !write.getAhead();
  return scratchOf(op) || isa<WaitOp, scf::ForOp>(op);
}

/// Awaits `matmuls`, and gives their other users the finished ones.
AwaitOp createAwait(ImplicitLocOpBuilder &builder, ValueRange matmuls, size_t pending) {
  auto await = AwaitOp::create(builder, matmuls.getTypes(), static_cast<int>(pending), matmuls);
  for (auto [matmul, finished] : llvm::zip(matmuls, await.getResults()))
    Value(matmul).replaceAllUsesExcept(finished, await);
  return await;
}

class Overlapper {
public:
  Overlapper(Block &block, KernelOp kernel)
      : block(block), schedule(kernel.readSchedule()), builder(kernel.getLoc(), kernel),
        loop(dyn_cast<scf::ForOp>(block.getParentOp())) {}

  void run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      if (!isa<scf::YieldOp>(op))
        visit(op);
    if (flights.empty())
      return;
    builder.setInsertionPoint(&block, loop ? std::prev(block.end()) : block.end());
    if (!loop || !stayInFlight())
      land(flights.size());
  }

private:
  void visit(Operation *op) {
    if (auto release = dyn_cast<ReleaseOp>(op))
      for (Flight &flight : llvm::reverse(flights))
        if (channelOf(flight.matmul.getLhs()) == release.getChannel() ||
            channelOf(flight.matmul.getRhs()) == release.getChannel())
          return flight.releases.push_back(release);
    size_t needed = mayOverwrite(op) ? flights.size() : 0;
    for (size_t i = needed; i < flights.size(); ++i)
      if (llvm::is_contained(op->getOperands(), flights[i].matmul.getResult()))
        needed = i + 1;
    builder.setInsertionPoint(op);
    land(needed);
    if (auto matmul = dyn_cast<MmaOp>(op); matmul && matmul.getInstruction().isAsync())
      flights.push_back({matmul});
  }

  /// Awaits the oldest `count` flights here.
  void land(size_t count) {
    if (count == 0)
      return;
    SmallVector<Value> matmuls;
    for (Flight &flight : MutableArrayRef(flights).take_front(count))
      matmuls.push_back(flight.matmul);
    AwaitOp await = createAwait(builder, matmuls, flights.size() - count);
    for (Flight &flight : MutableArrayRef(flights).take_front(count))
      for (ReleaseOp release : flight.releases)
        release->moveAfter(await);
    flights.erase(flights.begin(), flights.begin() + count);
  }

  /// Whether a matmul's operands stay as they are into the next iteration.
  bool keepsOperands(MmaOp matmul) {
    return llvm::all_of(matmul->getOperands().take_front(2), [&](Value operand) {
      ReadOp read = asInPlace(operand);
      if (!read)
        return true;
      if (channelOf(operand))
        return loop.isDefinedOutsideOfLoop(read.getStage()) || countStages(read.getBuffer()) > 1;
      return llvm::none_of(read.getBuffer().getUsers(), [&](Operation *user) {
        return isa<WriteOp>(user) && loop->isAncestor(user);
      });
    });
  }

  /// Leaves the flights to the next iteration, if it can finish them before it needs them.
  bool stayInFlight() {
    auto awaits = block.getOps<AwaitOp>();
    AwaitOp first = awaits.empty() ? AwaitOp() : *awaits.begin();
    SmallVector<Value> carried, results;
    for (Flight &flight : flights) {
      MmaOp matmul = flight.matmul;
      if (!matmul->hasOneUse() || !keepsOperands(matmul))
        return false;
      unsigned position = matmul->use_begin()->getOperandNumber();
      Value accumulator = loop.getRegionIterArg(position);
      // Without an await in between, registers that the matmul reads would be written again.
      bool isSafe =
          first ? llvm::all_of(accumulator.getUsers(),
                               [&](Operation *user) {
                                 return first->isBeforeInBlock(block.findAncestorOpInBlock(*user));
                               })
                : accumulator.hasOneUse() && accumulator == matmul.getAccumulator() &&
                      asInPlace(matmul.getLhs());
      if (!isSafe)
        return false;
      carried.push_back(accumulator);
      results.push_back(loop.getResult(position));
    }
    if (llvm::any_of(block, [](Operation &op) { return mayOverwrite(&op); }))
      return false;

    if (first)
      first = extend(first, carried);
    AwaitOp covering = first ? first : createAwait(builder, {}, flights.size());
    builder.setInsertionPointAfter(covering);
    releaseLate(loop.getInductionVar(), covering);
    builder.setInsertionPointAfter(loop);
    AwaitOp last = createAwait(builder, results, 0);
    releaseLate(loop.getUpperBound(), nullptr);
    for (Flight &flight : flights)
      for (ReleaseOp release : flight.releases)
        release.erase();
    if (first && schedule.threads() == 2 * kGroupThreads && schedule.stages > 1 &&
        loop->getParentOfType<RolesOp>() && block.getOps<WriteOp>().empty())
      addPingPong(first, last);
    return true;
  }

  /// `await`, for `more` matmuls too.
  AwaitOp extend(AwaitOp await, ValueRange more) {
    SmallVector<Value> matmuls = await.getMatmuls();
    llvm::append_range(matmuls, more);
    await->replaceAllUsesWith(await.getMatmuls());
    builder.setInsertionPointAfter(await);
    size_t pending = await.getPending();
    await.erase();
    return createAwait(builder, matmuls, pending);
  }

  /// Releases the stages of the iteration before `next`, if there was one.
  void releaseLate(Value next, Operation *inBody) {
    Value ran =
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, next, loop.getLowerBound());
    for (Flight &flight : flights)
      for (ReleaseOp release : flight.releases) {
        bool hasNext = inBody && llvm::any_of(block.getOps<AcquireOp>(), [&](AcquireOp acquire) {
                         return acquire.getChannel() == release.getChannel() &&
                                acquire->isBeforeInBlock(inBody);
                       });
        ReleaseOp::create(builder, release.getChannel(), ran, hasNext);
      }
  }

  /// A turn lasts from an iteration's last matmuls to the next one's first await.
  void addPingPong(AwaitOp first, AwaitOp last) {
    builder.setInsertionPoint(loop);
    PingPongWaitOp::create(builder);
    flights[0].matmul.setPingPong(true);
    for (AwaitOp await : {first, last}) {
      builder.setInsertionPoint(await);
      PingPongArriveOp::create(builder);
    }
  }

  Block &block;
  Schedule schedule;
  ImplicitLocOpBuilder builder;
  scf::ForOp loop;
  SmallVector<Flight> flights;
};

} // namespace

void overlapMatmuls(KernelOp kernel) {
  SmallVector<Block *> blocks;
  kernel.walk<WalkOrder::PreOrder>([&](Block *block) { blocks.push_back(block); });
  for (Block *block : blocks)
    Overlapper(*block, kernel).run();
}

} // namespace luminal::tile
