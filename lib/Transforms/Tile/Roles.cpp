// Warp specialisation. The producer is the block's loop nest with nothing in it but the TMA loads,
// and the consumers are the same nest without them:
//
//   for i:  stage = reserve;  write tile i to stage        for i:  stage = acquire;  work;  release
#include "Rewrites.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace luminal::tile {
namespace {

/// Loads of one block that are needed at the same time, and so share their barriers.
struct Channel {
  SmallVector<WriteOp> writes;
  Value barriers;
};

bool isTmaWrite(Operation *op) { return isa<WriteOp>(op) && cast<WriteOp>(op).getTma(); }

/// Whether time passes here, so that a later load may as well arrive later.
bool takesTime(Operation *op) {
  if (isa<MmaOp>(op))
    return !llvm::all_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>);
  return isa<ReduceOp, CombineOp, ScanOp, StoreOp, scf::ForOp>(op);
}

class RoleAssigner {
public:
  explicit RoleAssigner(KernelOp kernel) : kernel(kernel), builder(kernel.getLoc(), kernel) {}

  void run() {
    kernel.walk([&](Block *block) { findChannels(*block); });
    if (channels.empty())
      return;
    Block &body = *kernel.getBody();
    builder.setInsertionPointToEnd(&body);
    auto roles =
        RolesOp::create(builder, llvm::map_to_vector(channels, [](auto &c) { return c.barriers; }));
    Block &producer = roles.getProducer().emplaceBlock();
    Block &consumers = roles.getConsumers().emplaceBlock();
    for (Operation &op : llvm::make_early_inc_range(body))
      if (!isa<SharedOp, RolesOp>(op))
        op.moveBefore(&consumers, consumers.end());
    builder.setInsertionPointToEnd(&producer);
    produce(consumers);
    for (const Channel &channel : channels)
      consume(channel);
    eraseDeadOps(body);
  }

private:
  void findChannels(Block &block) {
    bool isOpen = false;
    for (Operation &op : block) {
      isOpen &= !takesTime(&op);
      if (!isTmaWrite(&op))
        continue;
      int stages = block.getOps<scf::ForOp>().empty() ? kernel.readSchedule().stages : 1;
      if (!std::exchange(isOpen, true)) {
        builder.setInsertionPointToStart(kernel.getBody());
        MemRefType type = bufferType(builder.getI64Type(), SharedLayout(), 2 * stages);
        channels.push_back({{}, SharedOp::create(builder, type, nullptr)});
      }
      channels.back().writes.push_back(cast<WriteOp>(op));
      resize(cast<WriteOp>(op).getBuffer(), stages);
    }
  }

  /// Copies the loops, the TMA loads, and whatever needs no result of the consumers.
  void produce(Block &block) {
    Value stage;
    for (Operation &op : block) {
      builder.setLoc(op.getLoc());
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        OpBuilder::InsertionGuard guard(builder);
        auto copy =
            scf::ForOp::create(builder, copies.lookup(loop.getLowerBound()),
                               copies.lookup(loop.getUpperBound()), copies.lookup(loop.getStep()));
        copies.map(loop.getInductionVar(), copy.getInductionVar());
        builder.setInsertionPointToStart(copy.getBody());
        produce(*loop.getBody());
      } else if (isTmaWrite(&op)) {
        for (const Channel &channel : channels)
          if (channel.writes[0] == &op)
            stage = reserve(channel);
        cast<WriteOp>(builder.clone(op, copies)).getStageMutable().assign(stage);
      } else if (op.getNumResults() == 1 && isMemoryEffectFree(&op) &&
                 llvm::all_of(op.getOperands(), [&](Value operand) {
                   return copies.contains(operand) || operand.getParentBlock() == kernel.getBody();
                 })) {
        builder.clone(op, copies);
      }
    }
  }

  Value reserve(const Channel &channel) {
    int64_t bytes = 0;
    for (WriteOp write : channel.writes)
      bytes += sharedLayoutOf(write.getBuffer()).bytes();
    return ReserveOp::create(builder, builder.getI32Type(), channel.barriers, bytes);
  }

  void consume(const Channel &channel) {
    Block *block = channel.writes[0]->getBlock();
    SmallVector<ReadOp> reads;
    for (WriteOp write : channel.writes) {
      for (Operation *user : write.getBuffer().getUsers())
        if (auto read = dyn_cast<ReadOp>(user))
          reads.push_back(read);
      write.erase();
    }
    SmallVector<Operation *> places;
    for (ReadOp read : reads) {
      places.push_back(block->findAncestorOpInBlock(*read));
      // Registers are filled when they are needed, which may be as late as the block's end.
      Operation *last = &block->back();
      if (read.getInPlace())
        last = block->findAncestorOpInBlock(**read->user_begin());
      places.push_back(isa<scf::YieldOp>(last) ? last->getPrevNode() : last);
    }
    auto [first, last] = std::ranges::minmax(
        places, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    builder.setInsertionPoint(first);
    Value stage = AcquireOp::create(builder, builder.getI32Type(), channel.barriers);
    for (ReadOp read : reads)
      read.getStageMutable().assign(stage);
    builder.setInsertionPointAfter(last);
    ReleaseOp::create(builder, channel.barriers, Value(), false);
  }

  KernelOp kernel;
  ImplicitLocOpBuilder builder;
  SmallVector<Channel> channels;
  IRMapping copies;
};

} // namespace

void assignRoles(KernelOp kernel) { RoleAssigner(kernel).run(); }

} // namespace luminal::tile
