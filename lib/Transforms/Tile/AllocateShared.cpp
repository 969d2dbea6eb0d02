// --luminal-allocate-shared: addresses by liveness, then a barrier wherever two accesses conflict.
#include "Rewrites.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

/// A half-open range of bytes, or of the places of a kernel's outermost ops.
struct Span {
  int64_t begin = INT64_MAX, end = 0;
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
};

Span bytesOf(Value buffer) {
  auto begin = static_cast<int64_t>(buffer.getDefiningOp<SharedOp>().getOffset().value_or(0));
  return {begin, begin + countBytes(buffer)};
}

/// The block whose ops the schedule's threads run.
Block &workOf(KernelOp kernel) {
  RolesOp roles = rolesOf(kernel);
  return roles ? roles.getConsumers().front() : *kernel.getBody();
}

/// The hardware's swizzles go by address, so a buffer starts where its pattern does.
int64_t alignmentOf(Value buffer, const Schedule &schedule) {
  auto whole = static_cast<int64_t>(llvm::PowerOf2Ceil(countBytes(buffer)));
  return schedule.tma ? std::clamp<int64_t>(whole, kLineBytes, kSwizzleRepeatBytes) : kLineBytes;
}

/// Returns the bytes in use. A buffer that a loop touches is live for all of that loop, and one
/// that the producer touches always.
int64_t assignOffsets(KernelOp kernel) {
  llvm::MapVector<Value, Span> lives;
  auto keepLive = [&](Operation *outer, Span span) {
    outer->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (isSharedBuffer(operand.getType()))
          lives[operand] = {std::min(lives[operand].begin, span.begin),
                            std::max(lives[operand].end, span.end)};
    });
  };
  int64_t now = 0;
  for (Operation &outer : workOf(kernel)) {
    keepLive(&outer, {now, now + 1});
    ++now;
  }
  if (RolesOp roles = rolesOf(kernel))
    for (Operation &outer : roles.getProducer().front())
      keepLive(&outer, {0, now + 1});
  // Long lives first: short ones then share the space above them.
  auto order = llvm::to_vector(lives);
  std::ranges::sort(order, {}, [&](const auto &entry) {
    return std::tuple(entry.second.begin - entry.second.end, entry.second.begin,
                      -countBytes(entry.first), lives.find(entry.first) - lives.begin());
  });
  int64_t total = 0;
  for (auto *entry = order.begin(); entry != order.end(); ++entry) {
    int64_t offset = 0, bytes = countBytes(entry->first);
    int64_t alignment = alignmentOf(entry->first, kernel.readSchedule());
    auto collides = [&](const auto &other) {
      return other.second.overlaps(entry->second) &&
             bytesOf(other.first).overlaps({offset, offset + bytes});
    };
    for (auto *other = order.begin();
         (other = std::find_if(order.begin(), entry, collides)) != entry;)
      offset = divideUp(bytesOf(other->first).end, alignment) * alignment;
    entry->first.getDefiningOp<SharedOp>().setOffset(offset);
    total = std::max(total, offset + bytes);
  }
  return total;
}

/// The accesses since the last barrier.
class Hazards {
public:
  void visit(Block &block) {
    for (Operation &op : block)
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        // Once before the loop, and not in each iteration.
        separateIf(llvm::any_of(writes, [&](Value buffer) { return onlyReads(loop, buffer); }),
                   loop);
        visitRepeatedly(*loop.getBody());
      } else if (auto roles = dyn_cast<RolesOp>(op)) {
        visitRepeatedly(roles.getConsumers().front());
      } else {
        visit(&op);
      }
  }

private:
  static bool onlyReads(scf::ForOp loop, Value buffer) {
    auto users = llvm::make_filter_range(buffer.getUsers(),
                                         [&](Operation *user) { return loop->isAncestor(user); });
    return !users.empty() && llvm::all_of(users, llvm::IsaPred<ReadOp>);
  }

  /// Twice, for what one iteration leaves to the next. The body may also not run at all.
  void visitRepeatedly(Block &body) {
    Hazards before = *this;
    visit(body);
    visit(body);
    llvm::append_range(reads, before.reads);
    llvm::append_range(writes, before.writes);
    llvm::append_range(writtenAhead, before.writtenAhead);
    llvm::append_range(storing, before.storing);
  }

  void passBarrier() {
    reads.clear();
    writes.clear();
    writtenAhead.clear();
  }

  void drain() {
    llvm::append_range(reads, storing);
    storing.clear();
  }

  void drainIfStoring(Value buffer, Operation *op) {
    if (!touches(storing, buffer))
      return;
    OpBuilder builder(op);
    DrainOp::create(builder, op->getLoc());
    drain();
  }
  static bool touches(ArrayRef<Value> accessed, Value buffer, Value except = {}) {
    return llvm::any_of(accessed, [&](Value other) {
      return other != except && bytesOf(other).overlaps(bytesOf(buffer));
    });
  }

  void separateIf(bool conflict, Operation *op) {
    if (!conflict)
      return;
    OpBuilder builder(op);
    gpu::BarrierOp::create(builder, op->getLoc());
    passBarrier();
  }

  void visit(Operation *op) {
    if (isa<gpu::BarrierOp>(op)) {
      passBarrier();
    } else if (auto read = dyn_cast<ReadOp>(op)) {
      separateIf(touches(writes, read.getBuffer()), op);
      reads.push_back(read.getBuffer());
      if (read.getInPlace())
        (isa<StoreOp>(*op->user_begin()) ? storing : multiplying).push_back(read.getBuffer());
    } else if (auto await = dyn_cast<AwaitOp>(op)) {
      llvm::append_range(reads, multiplying);
      if (await.getPending() == 0)
        multiplying.clear();
    } else if (isa<PingPongWaitOp>(op)) {
      // A barrier during a turn would wait for the warpgroup that waits for the turn.
      separateIf(!writes.empty(), op);
    } else if (isa<DrainOp>(op)) {
      drain();
    } else if (auto wait = dyn_cast<WaitOp>(op)) {
      // What a thread waited for, the others may read only after a barrier.
      llvm::append_range(writes, wait.getBuffers());
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      Value buffer = write.getBuffer();
      drainIfStoring(buffer, op);
      // The stage that is written ahead was read in the iteration before, so the barrier that this
      // iteration's reads need protects it too.
      if (write.getAhead()) {
        separateIf(touches(writes, buffer), op);
        if (!write.getAsync())
          writtenAhead.push_back(buffer);
        return;
      }
      separateIf(touches(reads, buffer) || touches(writtenAhead, buffer) ||
                     touches(writes, buffer, write.getStage() ? buffer : Value()),
                 op);
      writes.push_back(buffer);
    } else if (Value scratch = scratchOf(op)) {
      // It writes, has a barrier of its own, and reads.
      drainIfStoring(scratch, op);
      separateIf(touches(reads, scratch) || touches(writes, scratch) ||
                     touches(writtenAhead, scratch),
                 op);
      passBarrier();
      reads.push_back(scratch);
    }
  }

  SmallVector<Value> reads, writes;
  /// A pipeline reads these only after its next wait, but after its loop their space may be reused.
  SmallVector<Value> writtenAhead;
  /// Buffers that TMA stores and matmuls read in the background, across any barrier.
  SmallVector<Value> storing, multiplying;
};

} // namespace

LogicalResult tile::allocateShared(KernelOp kernel) {
  int64_t bytes = assignOffsets(kernel);
  if (std::optional<Chip> chip = findChipOf(kernel); chip && bytes > chip->sharedBytesPerBlock)
    return emitError(kernel.getLoc())
           << "this kernel's schedule needs " << bytes << " bytes of shared memory, but "
           << StringRef(chip->name) << " has " << chip->sharedBytesPerBlock;
  Hazards().visit(*kernel.getBody());
  kernel.setForm(Form::Allocated);
  return success();
}
