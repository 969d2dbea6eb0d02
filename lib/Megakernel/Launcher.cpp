// Each team runs:
//
//   for each record of its queue:
//     start to copy the next record to shared memory
//     for each of the task's blocks:  fetch weights;  wait for counters;  work;  barrier
//     fence, and add 1 to the task's counter
//
// Counters only grow. In its nth run a team waits until one is n times its total, in 32 bits.
#include "Launcher.h"

#include "Records.h"

#include "Luminal/Conversion/Scalars.h"
#include "Luminal/Dialect/Plan/Memory.h"
#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Kernel/Tasks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace luminal::lowering;

namespace luminal::megakernel {
namespace {

/// Named barriers for each team: of all its threads, and of those that its task uses.
constexpr int kFirstTeamBarrier = 1, kFirstTaskBarrier = kFirstTeamBarrier + kTeams;
/// While one record is copied in, a slow thread may still read the one before the current.
constexpr int kRecordSlots = 3;
enum Parameter : uint8_t { Queues, CounterWords, Trace, LastStep, ValueArray };
enum Moment : uint8_t { Started, Ready, Ended, Moments };

class LauncherWriter {
public:
  LauncherWriter(gpu::GPUFuncOp kernel, ArrayRef<BlockFunction> kinds, int recordWords)
      : kernel(kernel), kinds(kinds), recordBytes(4 * recordWords),
        builder(lowering::Builder::atBlockBegin(kernel.getLoc(), &kernel.front())) {
    for (const BlockFunction &kind : kinds)
      taskBytes = std::max(taskBytes, divideUp(kind.sharedBytes, kVectorBytes) * kVectorBytes);
    teamBytes =
        divideUp(taskBytes + kRecordSlots * recordBytes, kSwizzleRepeatBytes) * kSwizzleRepeatBytes;
  }

  int64_t write(int steps) {
    Value self = narrow(gpu::ThreadIdOp::create(builder, gpu::Dimension::x));
    thread = arith::RemUIOp::create(builder, self, number(kTeamThreads));
    // The shuffle tells ptxas that a warp's threads agree.
    team = NVVM::ShflOp::create(builder, self.getType(), number(-1),
                                arith::DivUIOp::create(builder, self, number(kTeamThreads)),
                                number(0), number(kLaneMask), NVVM::ShflKind::idx, UnitAttr());
    shared =
        advance(plan::addressOfSharedMemory(builder, kernel->getParentOfType<gpu::GPUModuleOp>()),
                times(team, teamBytes), 1);
    Value queue =
        add(times(narrow(gpu::BlockIdOp::create(builder, gpu::Dimension::x)), kTeams), team);
    Value state = advance(parameter(CounterWords), times(queue, TeamStateWords), 4);
    Value finished = loadWord(state, number(FinishedRuns)),
          paused = loadWord(state, number(PausedAt));
    run = add(finished, number(1));
    Value first = arith::SelectOp::create(builder, isEqual(builder, paused, 0),
                                          times(queue, recordBytes / 4), paused);
    fetchRecord(first, number(0));
    finishCopiesAndMeet();

    Value lastStep = arith::TruncIOp::create(builder, builder.getI32Type(), parameter(LastStep));
    Values end = repeat(
        {first, number(0)},
        [&](ValueRange cursor) {
          record = slotAt(cursor[1]);
          return compare(arith::CmpIPredicate::sle, field(StepNumber), lastStep);
        },
        [&](ValueRange cursor) { return emitTask(cursor[1]); });

    Value isWhole = isEqual(builder, lastStep, steps - 1);
    emitIf(builder, isEqual(builder, thread, 0), [&] {
      auto save = [&](TeamState word, Value ifWhole, Value ifPaused) {
        LLVM::StoreOp::create(builder, arith::SelectOp::create(builder, isWhole, ifWhole, ifPaused),
                              advance(state, number(word), 4));
      };
      save(FinishedRuns, run, add(run, number(-1)));
      save(PausedAt, number(0), end[0]);
    });
    gpu::ReturnOp::create(builder);
    return kTeams * teamBytes;
  }

private:
  Value number(int64_t value) { return integer(builder, value); }
  Value parameter(Parameter which) { return kernel.getArgument(which); }
  Value add(Value a, Value b) { return builder.createOrFold<arith::AddIOp>(a, b); }
  Value times(Value a, int64_t b) { return builder.createOrFold<arith::MulIOp>(a, number(b)); }
  Value narrow(Value index) {
    return arith::IndexCastOp::create(builder, builder.getI32Type(), index);
  }
  Value compare(arith::CmpIPredicate predicate, Value a, Value b) {
    return arith::CmpIOp::create(builder, predicate, a, b);
  }
  Value isBelow(Value a, Value b) { return compare(arith::CmpIPredicate::ult, a, b); }
  Value advance(Value pointer, Value count, int bytes) {
    return LLVM::GEPOp::create(builder, pointer.getType(), builder.getIntegerType(8 * bytes),
                               pointer, count);
  }
  Value loadWord(Value pointer, Value word) {
    return LLVM::LoadOp::create(builder, builder.getI32Type(), advance(pointer, word, 4));
  }
  Value slotAt(Value slot) {
    return advance(shared, add(times(slot, recordBytes), number(taskBytes)), 1);
  }
  /// Each use reads it anew, so that it holds no register while a block function runs.
  Value field(int64_t word) { return loadWord(record, number(word)); }
  Value valueAt(Value place) {
    return LLVM::LoadOp::create(builder, builder.getI64Type(),
                                advance(parameter(ValueArray), place, 8));
  }

  Values repeat(ValueRange initial, function_ref<Value(ValueRange)> goesOn,
                function_ref<Values(ValueRange)> body) {
    auto loop = scf::WhileOp::create(builder, initial.getTypes(), initial, nullptr, nullptr);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(loop.getBeforeBody());
    scf::ConditionOp::create(builder, goesOn(loop.getBeforeArguments()), loop.getBeforeArguments());
    builder.setInsertionPointToEnd(loop.getAfterBody());
    scf::YieldOp::create(builder, body(loop.getAfterArguments()));
    return loop.getResults();
  }

  void fetchRecord(Value word, Value slot) {
    Value source = advance(parameter(Queues), word, 4), target = slotAt(slot);
    for (int64_t start = 0; start < recordBytes; start += int64_t{kTeamThreads} * kVectorBytes) {
      Value byte = add(times(thread, kVectorBytes), number(start));
      emitStatement(
          builder, "@$0 cp.async.cg.shared.global [$1], [$2], 16;",
          {isBelow(byte, number(recordBytes)),
           LLVM::PtrToIntOp::create(builder, builder.getI32Type(), advance(target, byte, 1)),
           advance(source, byte, 1)});
    }
  }

  void finishCopiesAndMeet() {
    emitStatement(builder, "cp.async.wait_all;", {});
    emitNamedBarrier(builder, add(team, number(kFirstTeamBarrier)), kTeamThreads);
  }

  void noteTime(Moment moment, Value also = {}) {
    Value trace = parameter(Trace);
    Value isWanted = LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::ne, trace,
                                          LLVM::ZeroOp::create(builder, trace.getType()));
    emitIf(builder, both(builder, both(builder, isWanted, isEqual(builder, thread, 0)), also), [&] {
      Value now = NVVM::GlobalTimerOp::create(builder, builder.getI64Type());
      LLVM::StoreOp::create(
          builder, now, advance(trace, add(times(field(TaskNumber), Moments), number(moment)), 8));
    });
  }

  /// One thread acquires each counter, and the barrier passes that on to the others. A warp leaves
  /// the loop as one. Only a task's first block has to wait.
  void emitWait(Value block, int threads) {
    Value isFirst = compare(arith::CmpIPredicate::eq, block, field(FirstBlock));
    Value polls = both(builder, isFirst, isBelow(thread, field(WaitCount)));
    Value entry =
        arith::SelectOp::create(builder, polls, add(field(FirstWait), times(thread, 2)), number(0));
    Value counter = advance(parameter(CounterWords), loadWord(record, entry), 4);
    Value goal = arith::MulIOp::create(builder, loadWord(record, add(entry, number(1))), run);
    emitStatement(builder,
                  "{\n.reg .pred early;\n.reg .b32 count;\nmov.b32 count, $2;\npoll:\n"
                  "@$0 ld.acquire.gpu.global.b32 count, [$1];\nsetp.ne.b32 early, count, $2;\n"
                  "vote.sync.any.pred early, early, -1;\n@early nanosleep.u32 20;\n"
                  "@early bra poll;\n}",
                  {polls, counter, goal});
    emitNamedBarrier(builder, add(team, number(kFirstTaskBarrier)), threads);
    noteTime(Ready, isFirst);
  }

  void emitBlock(BlockFunction kind, Value block) {
    // Were this not opaque, every kind's addresses would be computed ahead of the loop and kept.
    Value opaque =
        emitInlinePtx(builder, thread.getType(), "mov.b32 $0, $1;", "=r,r,~{memory}", thread);
    Values given;
    for (Type type : kind.function.getArgumentTypes().drop_back(plan::kTaskParameters)) {
      Value value = valueAt(field(FirstOperand + std::ssize(given)));
      given.push_back(type.isInteger() ? value : LLVM::IntToPtrOp::create(builder, type, value));
    }
    given.append({block, arith::AndIOp::create(builder, opaque, number(kind.threads - 1)),
                  add(team, number(kFirstTaskBarrier)), shared});
    IRMapping mapping;
    mapping.map(kind.function.getArguments(), given);
    for (Operation &op : kind.function.front().without_terminator())
      if (isa<plan::AwaitProducersOp>(op))
        emitWait(block, kind.threads);
      else
        builder.clone(op, mapping);
  }

  /// A task without a block waits all the same, since its consumers count on what it follows.
  void emitAnyBlock(Value kind, Value block) {
    auto choice = scf::IndexSwitchOp::create(
        builder, TypeRange(), arith::IndexCastOp::create(builder, builder.getIndexType(), kind),
        llvm::to_vector(llvm::seq<int64_t>(std::ssize(kinds))), kinds.size());
    OpBuilder::InsertionGuard guard(builder);
    for (auto [region, each] : llvm::zip(choice.getCaseRegions(), kinds)) {
      builder.createBlock(&region);
      BlockFunction own = each;
      emitIf(builder, isBelow(thread, number(own.threads)), [&] { emitBlock(own, block); });
      scf::YieldOp::create(builder);
    }
    builder.createBlock(&choice.getDefaultRegion());
    emitWait(block, kTeamThreads);
    scf::YieldOp::create(builder);
  }

  Value exists(Value block) {
    Value count =
        arith::TruncIOp::create(builder, builder.getI32Type(), valueAt(field(BlockCount)));
    return both(builder, isBelow(block, field(EndBlock)), isBelow(block, count));
  }

  /// Gives the place and the slot of the next record.
  Values emitTask(Value slot) {
    record = slotAt(slot);
    Value nextStage = arith::SelectOp::create(builder, isEqual(builder, slot, kRecordSlots - 1),
                                              number(0), add(slot, number(1)));
    fetchRecord(field(Next), nextStage);
    noteTime(Started);
    repeat(
        field(FirstBlock),
        [&](ValueRange block) {
          emitAnyBlock(arith::SelectOp::create(builder, exists(block[0]), field(Kind), number(-1)),
                       block[0]);
          finishCopiesAndMeet();
          return exists(add(block[0], field(BlockStride)));
        },
        [&](ValueRange block) { return Values{add(block[0], field(BlockStride))}; });

    // LLVM drops the ordering of an `atomicrmw release`, so the fence is spelled out. Through the
    // barrier it covers the whole team's accesses.
    Value word = field(Signal);
    emitStatement(builder, "@$0 fence.acq_rel.gpu;\n@$0 red.relaxed.gpu.global.add.u32 [$1], 1;",
                  {both(builder, isEqual(builder, thread, 0), isBelow(number(0), word)),
                   advance(parameter(CounterWords), word, 4)});
    noteTime(Ended);
    return {field(Next), nextStage};
  }

  gpu::GPUFuncOp kernel;
  ArrayRef<BlockFunction> kinds;
  int64_t recordBytes, taskBytes = 0, teamBytes;
  lowering::Builder builder;
  /// The thread's number in its team, the team's in its block, and its shared memory.
  Value thread, team, shared;
  /// The number of this run, from 1, and the current record in shared memory.
  Value run, record;
};

} // namespace

Launcher buildLauncher(gpu::GPUModuleOp kernels, Location loc, StringRef name,
                       ArrayRef<BlockFunction> kinds, int recordWords, int steps, int values) {
  MLIRContext *context = kernels.getContext();
  lowering::Builder builder(loc, context);
  Type global = LLVM::LLVMPointerType::get(context, plan::kGlobalSpace),
       word = builder.getI64Type();
  auto kernel = gpu::GPUFuncOp::create(
      builder, name,
      builder.getFunctionType({global, global, global, word, LLVM::LLVMPointerType::get(context)},
                              {}));
  SymbolTable(kernels).insert(kernel);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  kernel.setKnownBlockSize(ArrayRef<int32_t>{kTeams * kTeamThreads, 1, 1});
  kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), builder.getI32IntegerAttr(1));
  kernel.setArgAttr(ValueArray, LLVM::LLVMDialect::getByValAttrName(),
                    TypeAttr::get(LLVM::LLVMArrayType::get(word, values)));
  kernel.setArgAttr(ValueArray, LLVM::LLVMDialect::getAlignAttrName(),
                    builder.getI64IntegerAttr(8));
  return {kernel, LauncherWriter(kernel, kinds, recordWords).write(steps)};
}

} // namespace luminal::megakernel
