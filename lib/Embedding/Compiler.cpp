#include "Luminal/Compiler.h"

#include "Luminal/Dialect/Luminal/Depth.h"
#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "Luminal/Search/Explanation.h"
#include "Luminal/Target/Bundle.h"
#include "Luminal/Target/Ptx.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

FailureOr<std::string> luminal::compileToBundle(ModuleOp module, StringRef options,
                                                std::string *explanation) {
  if (std::optional<TooDeep> found = findTooDeep(module))
    return emitError(found->place, found->message);
  Location loc = module.getLoc();
  PipelineOptions parsed;
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (failed(parsed.parseFromString(options, stream)))
    return emitError(loc) << "cannot read the options '" << options << "'"
                          << (problem.empty() ? "" : ": ") << StringRef(problem).trim();
  parsed.keepPlan = true;
  problem = parsed.findProblem();
  std::optional<Chip> chip = findChip(parsed.chip.getValue(), parsed.multiprocessors);
  if (!chip || !problem.empty())
    return emitError(loc) << problem;
  // Unlike a parser, a builder has not checked what it made. A bundle holds no foreign code.
  if (failed(verify(module)) || failed(checkLanguage(module)))
    return failure();

  OwningOpRef<ModuleOp> copy = module.clone();
  search::Explanation explained;
  PassManager passes(module.getContext());
  addKernelStage(passes, parsed, explanation ? &explained : nullptr);
  addPlanStage(passes, parsed);
  addNVVMStage(passes);
  if (failed(passes.run(*copy)))
    return failure();
  if (copy->getOps<func::FuncOp>().empty())
    return emitError(loc) << "the program has no public function";
  if (explanation) {
    search::nameKernels(explained, *copy);
    *explanation = search::writeText(explained);
  }

  FailureOr<runtime::Bundle> bundle = translateToBundle(*copy, *chip);
  if (failed(bundle))
    return failure();
  FailureOr<std::string> cubin = assemblePtx(bundle->ptx, *chip, loc);
  if (failed(cubin))
    return failure();
  bundle->cubin = std::move(*cubin);
  return runtime::writeBundle(*bundle);
}
