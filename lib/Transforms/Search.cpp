// --luminal-search and --luminal-online-softmax, and the order of the passes after them.
#include "Luminal/Search/Search.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Dialect/Luminal/Passes.h"
#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Dialect/Tile/Tile.h"
#include "Luminal/Search/Database.h"
#include "Luminal/Transforms/Search.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALSEARCH
#define GEN_PASS_DEF_LUMINALONLINESOFTMAX
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;

namespace {

/// Names the first argument or op that gives a tensor of f64.
LogicalResult refuseF64(ModuleOp module, const Chip &chip) {
  auto check = [&](ValueRange values) -> WalkResult {
    for (Value value : values)
      if (getElementTypeOrSelf(value).isF64())
        return emitError(value.getLoc())
               << "this value is " << value.getType() << ", but the chip '" << StringRef(chip.name)
               << "' has no f64; use f32";
    return WalkResult::advance();
  };
  WalkResult walk = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return check(function ? ValueRange(function.getArguments()) : ValueRange(op->getResults()));
  });
  return failure(walk.wasInterrupted());
}

template <typename Derived, template <typename> typename Generated, bool AlwaysOnline>
struct SearchPass : Generated<Derived> {
  using Generated<Derived>::Generated;

  void getDependentDialects(DialectRegistry &registry) const override {
    Generated<Derived>::getDependentDialects(registry);
    registry.insert<func::FuncDialect, plan::PlanDialect>();
  }

  void runOnOperation() override {
    if (failed(search(this->getOperation())))
      this->signalPassFailure();
  }

  LogicalResult search(ModuleOp module) {
    std::string problem = findSearchProblem({.chip = this->chip,
                                             .multiprocessors = this->multiprocessors,
                                             .useCublas = this->useCublas,
                                             .tuningDatabase = this->tuningDatabase,
                                             .strategy = this->strategy,
                                             .steps = this->steps,
                                             .megakernel = this->megakernel});
    std::optional<Chip> chip = findChip(this->chip.getValue(), this->multiprocessors);
    std::optional<search::Strategy> strategy = search::findStrategy(this->strategy.getValue());
    if (!chip || !strategy || !problem.empty())
      return emitError(module.getLoc()) << problem;
    search::Options options{*chip,           this->allowTf32, AlwaysOnline, this->randomSeed,
                            this->useCublas, *strategy,       this->steps,  this->seed};
    options.megakernels =
        search::findMegakernels(this->megakernel.getValue()).value_or(options.megakernels);
    if (chip->language == Language::Metal)
      options.megakernels = search::Megakernels::Off;
    FailureOr<search::TunedKernels> tuned = search::TunedKernels();
    if (!this->tuningDatabase.empty())
      tuned = search::readTuningDatabase(this->tuningDatabase, *chip, module.getLoc());
    if (failed(tuned))
      return failure();
    OpPassManager prepare(ModuleOp::getOperationName());
    prepare.addPass(createLuminalOutline());
    prepare.addPass(createLuminalPrepare());
    if (failed(this->runPipeline(prepare, module)) ||
        (!chip->hasF64 && failed(refuseF64(module, *chip))))
      return failure();
    Builder builder(module);
    module->setAttr(chipAttrName, builder.getStringAttr(chip->name));
    module->setAttr(multiprocessorsAttrName, builder.getI64IntegerAttr(chip->multiprocessors));
    search::ExplainRequest request{explanation};
    bool explains = explanation || search::wantsRemarks(this->getContext());
    for (func::FuncOp function : graphsOf(module))
      if (failed(search::formKernels(function, options, *tuned, explains ? &request : nullptr)))
        return failure();
    return success();
  }

  search::Explanation *explanation = nullptr;
};

struct LuminalSearch : SearchPass<LuminalSearch, luminal::impl::LuminalSearchBase, false> {
  using SearchPass::SearchPass;
};

struct LuminalOnlineSoftmax
    : SearchPass<LuminalOnlineSoftmax, luminal::impl::LuminalOnlineSoftmaxBase, true> {
  using SearchPass::SearchPass;
};

} // namespace

std::string luminal::findSearchProblem(const LuminalSearchOptions &options) {
  constexpr unsigned kMostSteps = 1000000;
  std::optional<Chip> chip = findChip(options.chip);
  if (!chip)
    return unknownChipMessage(options.chip);
  if (chip->language == Language::Metal && options.megakernel == "on")
    return "Metal cannot run a megakernel, because its threadgroups may not wait for each other; "
           "leave out megakernel=on";
  if (chip->language == Language::Metal && options.useCublas)
    return "Metal cannot call cuBLASLt, which is NVIDIA's; leave out use-cublas";
  if (options.multiprocessors < 0)
    return "sm-count is " + std::to_string(options.multiprocessors) +
           "; expected a positive number";
  if (!search::findStrategy(options.strategy))
    return "search is '" + options.strategy + "'; expected mcts, greedy or random";
  if (options.steps > kMostSteps)
    return "search-steps is " + std::to_string(options.steps) + "; expected at most " +
           std::to_string(kMostSteps);
  if (!search::findMegakernels(options.megakernel))
    return "megakernel is '" + options.megakernel + "'; expected auto, on or off";
  if (options.megakernel == "on" && options.useCublas)
    return "a megakernel cannot call cuBLASLt; leave out use-cublas or megakernel=on";
  if (options.megakernel == "on" && !options.tuningDatabase.empty())
    return "a tuning database holds launches, and no tasks of a megakernel; leave out tuning-db or "
           "megakernel=on";
  return "";
}

std::unique_ptr<Pass> luminal::createExplainedSearch(const LuminalSearchOptions &options,
                                                     search::Explanation *explanation) {
  auto pass = std::make_unique<LuminalSearch>(options);
  pass->explanation = explanation;
  return pass;
}

void luminal::addTilePasses(OpPassManager &passes) {
  passes.addPass(createLuminalTile());
  passes.addPass(createLuminalTensorCores());
  passes.addPass(createLuminalLayOut());
  passes.addPass(createLuminalPipeline());
  passes.addPass(createLuminalPrefetch());
  passes.addPass(createLuminalAllocateShared());
  passes.addPass(createLuminalPeelMasks());
  passes.addPass(createConvertLuminalToGPU());
}
