// --luminal-pipeline: a loop fetches the tiles of later iterations while it works on this one.
//
//   fetch 0 .. stages - 2
//   for i:  wait for i;  fetch i + stages - 1;  work on i
#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tile;

namespace {

/// Whether `value` can be computed for another iteration: from the loop's counter alone.
bool isFetchable(Value value, scf::ForOp loop, DenseSet<Value> &seen) {
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() ||
      !seen.insert(value).second)
    return true;
  Operation *op = value.getDefiningOp();
  return op && isPure(op) && op->getNumRegions() == 0 &&
         llvm::all_of(op->getOperands(), [&](Value v) { return isFetchable(v, loop, seen); });
}

class Pipeliner {
public:
  Pipeliner(scf::ForOp loop, int stages)
      : loop(loop), stages(stages), builder(loop.getLoc(), loop) {
    for (WriteOp write : loop.getBody()->getOps<WriteOp>())
      if (DenseSet<Value> seen; write.getValue().getDefiningOp<LoadOp>() && !write.getTma() &&
                                isFetchable(write.getValue(), loop, seen))
        writes.push_back(write);
  }

  void build() {
    if (writes.empty())
      return;
    auto buffers = llvm::map_to_vector(writes, [](WriteOp w) -> Value { return w.getBuffer(); });
    for (Value buffer : buffers)
      resize(buffer, stages);
    for (int early = 0; early < stages - 1; ++early)
      fetch(number(early), number(early), false);

    auto [current, finished] = carryStages();
    builder.setInsertionPointToStart(loop.getBody());
    WaitOp::create(builder, stages - 2, buffers);
    // Addresses are computed in the shadow of a matmul that runs in the background.
    for (MmaOp matmul : loop.getBody()->getOps<MmaOp>())
      if (matmul.getInstruction().isAsync()) {
        builder.setInsertionPointAfter(matmul);
        break;
      }
    fetch(arith::AddIOp::create(builder, loop.getInductionVar(), number(stages - 1)), finished,
          true);
    for (WriteOp write : writes)
      write.erase();
    for (Value buffer : buffers)
      for (Operation *user : buffer.getUsers())
        if (auto read = dyn_cast<ReadOp>(user))
          read.getStageMutable().assign(current);
  }

private:
  Value number(int value) { return arith::ConstantIntOp::create(builder, value, 32); }

  /// The stages of this iteration and of the one before. Remainders would take many instructions.
  std::pair<Value, Value> carryStages() {
    auto advance = [&](OpBuilder &atYield, Location, ArrayRef<BlockArgument> carried) {
      builder.restoreInsertionPoint(atYield.saveInsertionPoint());
      Value next = arith::AddIOp::create(builder, carried[0], number(1));
      Value wraps = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, next, number(stages));
      return SmallVector<Value>{arith::SelectOp::create(builder, wraps, number(0), next),
                                carried[0]};
    };
    IRRewriter rewriter(loop.getContext());
    SmallVector<Value> initial{number(0), number(stages - 1)};
    // An scf.for always takes more values.
    loop = cast<scf::ForOp>(loop.replaceWithAdditionalYields(rewriter, initial, false, advance)
                                .value_or(loop)
                                .getOperation());
    auto carried = loop.getRegionIterArgs().take_back(2);
    return {carried[0], carried[1]};
  }

  Value remake(Value value, IRMapping &mapping, Value exists) {
    if (mapping.contains(value) || loop.isDefinedOutsideOfLoop(value))
      return mapping.lookupOrDefault(value);
    for (Value operand : value.getDefiningOp()->getOperands())
      remake(operand, mapping, exists);
    Operation *copy = builder.clone(*value.getDefiningOp(), mapping);
    if (auto load = dyn_cast<LoadOp>(copy); load && !matchPattern(exists, m_One()))
      load.getGuardMutable().assign(exists);
    return mapping.lookup(value);
  }

  void fetch(Value iteration, Value stage, bool inLoop) {
    Value exists = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, iteration,
                                                       loop.getUpperBound());

    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iteration);
    for (WriteOp write : writes) {
      auto copy = WriteOp::create(builder, remake(write.getValue(), mapping, exists),
                                  write.getBuffer(), stage, write.getAsync(), inLoop, false);
      // A tile that passes through registers has the whole iteration to arrive.
      if (inLoop && !write.getAsync())
        copy->moveBefore(loop.getBody()->getTerminator());
    }
    CommitOp::create(builder);
  }

  scf::ForOp loop;
  int stages;
  ImplicitLocOpBuilder builder;
  SmallVector<WriteOp> writes;
};

/// Waits for a write that is in no pipeline just before its first reader.
void waitBeforeUse(WriteOp write) {
  OpBuilder builder(write.getContext());
  builder.setInsertionPointAfter(write);
  Operation *next = CommitOp::create(builder, write.getLoc())->getNextNode();
  auto reads = [&](Operation *op) {
    return llvm::any_of(write.getBuffer().getUsers(), [&](auto *u) { return op->isAncestor(u); });
  };
  int later = 0;
  for (; next->getNextNode() && !reads(next); next = next->getNextNode())
    later += isa<CommitOp>(next);
  builder.setInsertionPoint(next);
  WaitOp::create(builder, write.getLoc(), later, write.getBuffer());
}

} // namespace

LogicalResult tile::pipeline(KernelOp kernel) {
  if (int stages = kernel.readSchedule().stages; stages > 1)
    kernel.walk([&](scf::ForOp loop) {
      if (loop.getBody()->getOps<scf::ForOp>().empty())
        Pipeliner(loop, stages).build();
    });
  eraseDeadOps(*kernel.getBody());
  SmallVector<WriteOp> others;
  kernel.walk([&](WriteOp write) {
    if (write.getAsync() && !write.getStage())
      others.push_back(write);
  });
  // From the last, so that each wait sees the groups that are committed after its own.
  llvm::for_each(llvm::reverse(others), waitBeforeUse);
  assignRoles(kernel);
  overlapMatmuls(kernel);
  kernel.setForm(Form::Pipelined);
  return success();
}
