// A warpgroup's products run in the background, so each is awaited only where it must be.
//
// The last products of a loop's body stay in flight into the next iteration. With one product, the
// tensor cores then always have the next one queued. With pointwise work between two, the second
// and the next iteration's first are issued together, and two warpgroups take turns at that.
#include "Pipeline.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace luminal::tile {
namespace {

/// A product that has not been awaited, and the releases that have to wait for it.
struct Flight {
  MmaOp product;
  SmallVector<ReleaseOp> releases;
};

/// The channel that an operand is read from in place.
Value channelOf(Value operand) {
  ReadOp read = asInPlace(operand);
  auto acquire = read && read.getSlot() ? read.getSlot().getDefiningOp<AcquireOp>() : AcquireOp();
  return acquire ? acquire.getChannel() : Value();
}

/// Whether the consumers may write shared memory here that a product in flight still reads.
bool mayOverwrite(Operation *op) {
  if (auto write = dyn_cast<WriteOp>(op))
    return !write.getAhead();
  if (auto combine = dyn_cast<CombineOp>(op))
    return !!combine.getScratch();
  return isa<WaitOp, scf::ForOp>(op);
}

/// Awaits `products`, and gives their other users the finished ones.
AwaitOp createAwait(ImplicitLocOpBuilder &builder, ValueRange products, size_t pending) {
  auto await = AwaitOp::create(builder, products.getTypes(), static_cast<int>(pending), products);
  for (auto [product, finished] : llvm::zip(products, await.getResults()))
    Value(product).replaceAllUsesExcept(finished, await);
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
        if (channelOf(flight.product.getLhs()) == release.getChannel() ||
            channelOf(flight.product.getRhs()) == release.getChannel())
          return flight.releases.push_back(release);
    size_t needed = mayOverwrite(op) ? flights.size() : 0;
    for (size_t i = needed; i < flights.size(); ++i)
      if (llvm::is_contained(op->getOperands(), flights[i].product.getResult()))
        needed = i + 1;
    builder.setInsertionPoint(op);
    land(needed);
    if (auto product = dyn_cast<MmaOp>(op); product && product.getInstruction().isAsync())
      flights.push_back({product});
  }

  /// Awaits the oldest `count` flights here.
  void land(size_t count) {
    if (count == 0)
      return;
    SmallVector<Value> products;
    for (Flight &flight : MutableArrayRef(flights).take_front(count))
      products.push_back(flight.product);
    AwaitOp await = createAwait(builder, products, flights.size() - count);
    for (Flight &flight : MutableArrayRef(flights).take_front(count))
      for (ReleaseOp release : flight.releases)
        release->moveAfter(await);
    flights.erase(flights.begin(), flights.begin() + count);
  }

  /// Whether a product's operands stay as they are into the next iteration.
  bool keepsOperands(MmaOp product) {
    return llvm::all_of(product->getOperands().take_front(2), [&](Value operand) {
      ReadOp read = asInPlace(operand);
      if (!read)
        return true;
      if (channelOf(operand))
        return loop.isDefinedOutsideOfLoop(read.getSlot()) || countSlots(read.getBuffer()) > 1;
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
      MmaOp product = flight.product;
      if (!product->hasOneUse() || !keepsOperands(product))
        return false;
      unsigned position = product->use_begin()->getOperandNumber();
      Value total = loop.getRegionIterArg(position);
      // Without an await in between, registers that the product reads would be written again.
      bool isSafe =
          first ? llvm::all_of(total.getUsers(),
                               [&](Operation *user) {
                                 return first->isBeforeInBlock(block.findAncestorOpInBlock(*user));
                               })
                : total.hasOneUse() && total == product.getTotal() && asInPlace(product.getLhs());
      if (!isSafe)
        return false;
      carried.push_back(total);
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
      takeTurns(first, last);
    return true;
  }

  /// `await`, for `more` products too.
  AwaitOp extend(AwaitOp await, ValueRange more) {
    SmallVector<Value> products = await.getProducts();
    llvm::append_range(products, more);
    await->replaceAllUsesWith(await.getProducts());
    builder.setInsertionPointAfter(await);
    size_t pending = await.getPending();
    await.erase();
    return createAwait(builder, products, pending);
  }

  /// Releases the slots of the iteration before `next`, if there was one.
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

  /// A turn lasts from an iteration's last products to the next one's first await.
  void takeTurns(AwaitOp first, AwaitOp last) {
    builder.setInsertionPoint(loop);
    TakeTurnOp::create(builder);
    flights[0].product.setTakesTurn(true);
    for (AwaitOp await : {first, last}) {
      builder.setInsertionPoint(await);
      PassTurnOp::create(builder);
    }
  }

  Block &block;
  Schedule schedule;
  ImplicitLocOpBuilder builder;
  scf::ForOp loop;
  SmallVector<Flight> flights;
};

} // namespace

void overlapProducts(KernelOp kernel) {
  SmallVector<Block *> blocks;
  kernel.walk<WalkOrder::PreOrder>([&](Block *block) { blocks.push_back(block); });
  for (Block *block : blocks)
    Overlapper(*block, kernel).run();
}

} // namespace luminal::tile
