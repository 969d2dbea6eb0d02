// --luminal-fuse-tasks: each run of task launches becomes one `luminal_plan.megakernel`.
#include "CopyTask.h"
#include "Launcher.h"
#include "Records.h"
#include "Steps.h"
#include "Variants.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Dialect/Plan/Modelled.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Kernel/Tasks.h"
#include "Luminal/Target/Chip.h"
#include "Luminal/Target/Rates.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALFUSETASKS
#include "Luminal/Conversion/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;
using namespace luminal::megakernel;
using plan::LaunchOp;

namespace {

/// What fits into a kernel's 32,764 bytes of parameters, after the four that come first.
constexpr size_t kMostValues = 32764 / 8 - 4;

bool isTask(Operation *op) {
  auto launch = dyn_cast<LaunchOp>(op);
  return launch && launch.getTask();
}

/// The buffers and indices that a megakernel takes, each once.
class ValueList {
public:
  int add(Value value) {
    auto [entry, isNew] = places.try_emplace(placeOf(value), values.size());
    if (isNew)
      values.push_back(value);
    return entry->second;
  }

  SmallVector<Value> values;

private:
  DenseMap<Place, int> places;
};

class Fuser {
public:
  Fuser(ModuleOp module, const Chip &chip) : module(module), chip(chip) {}

  LogicalResult run() {
    for (auto function : module.getOps<func::FuncOp>())
      for (const SmallVector<Operation *> &steps : findRuns(function))
        if (failed(fuseRun(steps)))
          return failure();
    for (Operation *function : inlined)
      function->erase();
    return success();
  }

private:
  static SmallVector<SmallVector<Operation *>> findRuns(func::FuncOp function) {
    SmallVector<SmallVector<Operation *>> runs(1);
    for (Operation &op : function.getOps())
      if (isTask(&op) || isa<plan::CopyOp>(op))
        runs.back().push_back(&op);
      else if (isa<LaunchOp, plan::CublasOp, plan::MegakernelOp>(op))
        runs.emplace_back();
    llvm::erase_if(runs, [](ArrayRef<Operation *> run) { return llvm::none_of(run, isTask); });
    return runs;
  }

  gpu::GPUFuncOp functionOf(LaunchOp launch) {
    return symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(launch, launch.getKernel());
  }

  LogicalResult check(LaunchOp launch) {
    gpu::GPUFuncOp function = functionOf(launch);
    if (launch.getNumResults() > 0)
      return launch.emitOpError("is still on tensors; run --luminal-plan-buffers first");
    if (!function || !function.getBody().hasOneBlock() ||
        !llvm::hasSingleElement(function.getOps<plan::AwaitProducersOp>()))
      return launch.emitOpError("needs a gpu.func of one block, with one await_producers");
    kernels = function->getParentOfType<gpu::GPUModuleOp>();
    return success();
  }

  LogicalResult fuseRun(ArrayRef<Operation *> steps) {
    for (Operation *step : steps)
      if (isTask(step) && failed(check(cast<LaunchOp>(step))))
        return failure();
    SmallVector<LaunchOp> launches;
    for (Operation *step : steps) {
      auto copy = dyn_cast<plan::CopyOp>(step);
      if (copy && !copyFunction) {
        copyFunction = buildCopyFunction(kernels, copy.getLoc());
        symbols.invalidateSymbolTable(kernels);
      }
      launches.push_back(copy ? launchCopy(copy, copyFunction, chip) : cast<LaunchOp>(step));
    }
    for (const Variant &variant : findVariants(launches))
      for (ArrayRef<LaunchOp> rest = variant.launches; !rest.empty();) {
        size_t count = countThatFit(rest);
        if (failed(fuse(rest.take_front(count), variant.guard, launches.back())))
          return failure();
        rest = rest.drop_front(count);
      }
    for (LaunchOp launch : launches)
      launch.erase();
    return success();
  }

  static size_t countThatFit(ArrayRef<LaunchOp> launches) {
    // A guard makes its step's count of blocks a value of its own.
    DenseSet<Place> values;
    size_t guards = 0, count = 0;
    for (LaunchOp launch : launches) {
      for (Value operand : launch->getOperands())
        values.insert(placeOf(operand));
      guards += launch.getGuard() ? 1 : 0;
      if (values.size() + guards > kMostValues && count > 0) {
        emitWarning(launch.getLoc()) << "a megakernel takes at most " << kMostValues
                                     << " buffers and sizes, so another one starts here";
        break;
      }
      ++count;
    }
    return count;
  }

  /// A skipped step has no blocks. Like a launch's, their number must fit in 31 bits.
  Value countBlocks(LaunchOp launch) {
    ImplicitLocOpBuilder builder(launch.getLoc(), launch);
    Value blocks = launch.getBlocks();
    if (launch.getGuard())
      blocks = builder.createOrFold<arith::SelectOp>(launch.getGuard(), blocks,
                                                     arith::ConstantIndexOp::create(builder, 0));
    if (getConstantIntValue(blocks).value_or(INT64_MAX) > INT32_MAX)
      cf::AssertOp::create(
          builder,
          arith::CmpIOp::create(builder, arith::CmpIPredicate::ule, blocks,
                                arith::ConstantIndexOp::create(builder, INT32_MAX)),
          "a step of a megakernel must have at most 2147483647 blocks");
    return blocks;
  }

  DenseIntElementsAttr tabulate(const Steps &steps, ArrayRef<Assignment> dealt) {
    auto nanoseconds = [&](double cycles) { return nanosecondsOf(cycles, chip); };
    SmallVector<int64_t> rows;
    size_t task = 0;
    for (const std::vector<Share> &shares : steps.shares)
      for (const Share &share : shares) {
        auto [step, waitsFor] = steps.graph.tasks[task];
        const Assignment &own = dealt[task++];
        rows.append({step, own.multiprocessor, own.team, share.first,
                     std::ssize(steps.graph.producers[waitsFor]), nanoseconds(own.start),
                     nanoseconds(own.ready), nanoseconds(own.end)});
      }
    return DenseIntElementsAttr::get(
        RankedTensorType::get({std::ssize(dealt), plan::MegakernelOp::kTaskColumns},
                              IntegerType::get(module.getContext(), 64)),
        rows);
  }

  /// Its limit is the one under which its steps spend the most. Those that would hardly outlast a
  /// launch wait for each other instead.
  plan::Modelled model(ArrayRef<LaunchOp> launches, ArrayRef<Assignment> dealt) const {
    plan::Modelled whole{chip.rates->launchCycles};
    for (const Assignment &task : dealt)
      whole.cycles = std::max(whole.cycles, chip.rates->launchCycles + task.end);
    std::map<StringRef, double> spent;
    double floor = chip.rates->launchCycles;
    for (LaunchOp launch : launches)
      if (std::optional<plan::Modelled> step = plan::getModelled(launch)) {
        spent[step->limit == "launch" ? "latency" : step->limit] += step->cycles;
        whole.assumesSizes |= step->assumesSizes;
        floor += std::max(0.0, step->floorCycles - chip.rates->launchCycles);
      }
    whole.floorCycles = std::min(floor, whole.cycles);
    if (!spent.empty())
      whole.limit = llvm::max_element(spent, llvm::less_second())->first;
    return whole;
  }

  LogicalResult fuse(ArrayRef<LaunchOp> launches, Value guard, Operation *before) {
    Steps steps(launches, chip);
    std::vector<Assignment> dealt = dealTasks(steps.graph, steps.costs, chip);
    ValueList list;
    SmallVector<BlockFunction> kinds;
    DenseMap<Operation *, int> kindOf;
    std::vector<StepRecord> stepRecords;
    SmallVector<Attribute> names, places;
    for (LaunchOp launch : launches) {
      gpu::GPUFuncOp function = functionOf(launch);
      auto threads = static_cast<int>(launch.getThreads());
      auto [kind, isNew] = kindOf.try_emplace(function, kinds.size());
      if (isNew)
        kinds.push_back({function, threads, launch.getSharedBytesAttr().getInt()});
      inlined.insert(function);
      StepRecord record{kind->second, threads, list.add(countBlocks(launch))};
      for (Value operand : launch.getKernelOperands())
        record.operands.push_back(list.add(operand));
      record.shares = steps.shares[stepRecords.size()];
      stepRecords.push_back(std::move(record));
      names.push_back(function.getNameAttr());
      places.push_back(LocationAttr(launch.getLoc()));
    }
    Records records = writeRecords(steps.graph, stepRecords, dealt, chip.multiprocessors);

    auto host = before->getParentOfType<func::FuncOp>();
    ImplicitLocOpBuilder builder(host.getLoc(), before);
    auto [kernel, sharedBytes] = buildLauncher(
        kernels, host.getLoc(), (host.getName() + "_megakernel").str(), kinds, records.recordWords,
        static_cast<int>(launches.size()), static_cast<int>(list.values.size()));
    if (sharedBytes > chip.sharedBytesPerBlock)
      return emitError(host.getLoc())
             << "the megakernel needs " << sharedBytes << " bytes of shared memory, but "
             << StringRef(chip.name) << " has " << chip.sharedBytesPerBlock
             << "; compile with megakernel=off";
    auto words = RankedTensorType::get(std::ssize(records.words), builder.getI32Type());
    Value queues =
        plan::ConstantOp::create(builder, MemRefType::get(words.getShape(), words.getElementType()),
                                 DenseElementsAttr::get(words, ArrayRef(records.words)));
    auto fused = plan::MegakernelOp::create(
        builder, SymbolRefAttr::get(kernels.getNameAttr(), FlatSymbolRefAttr::get(kernel)),
        chip.multiprocessors, uint64_t{kTeams} * kTeamThreads, sharedBytes, records.counterWords,
        guard, queues, list.values, builder.getArrayAttr(names), builder.getArrayAttr(places),
        tabulate(steps, dealt));
    plan::setModelled(fused, model(launches, dealt));
    return success();
  }

  ModuleOp module;
  Chip chip;
  SymbolTableCollection symbols;
  gpu::GPUModuleOp kernels;
  gpu::GPUFuncOp copyFunction;
  SetVector<Operation *> inlined;
};

struct LuminalFuseTasks : luminal::impl::LuminalFuseTasksBase<LuminalFuseTasks> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (llvm::none_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return llvm::any_of(llvm::make_pointer_range(function.getOps()), isTask);
        }))
      return markAllAnalysesPreserved();
    constexpr int kMostMultiprocessors = 4096;
    std::optional<Chip> chip = tile::findChipOf(module);
    if (!chip)
      emitError(module.getLoc()) << "a megakernel needs the chip, as the module's " << chipAttrName;
    else if (chip->multiprocessors > kMostMultiprocessors)
      emitError(module.getLoc()) << "a megakernel has queues for at most " << kMostMultiprocessors
                                 << " multiprocessors, not " << chip->multiprocessors;
    else if (succeeded(Fuser(module, *chip).run()))
      return;
    signalPassFailure();
  }
};

} // namespace
