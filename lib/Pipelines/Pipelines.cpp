#include "Luminal/Pipelines/Pipelines.h"

#include "Luminal/Conversion/GPUToNVVM/Passes.h"
#include "Luminal/Conversion/PlanToHost/Passes.h"
#include "Luminal/Dialect/Plan/Passes.h"
#include "Luminal/Transforms/Search.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace luminal {

static LuminalSearchOptions searchOptionsOf(const PipelineOptions &options) {
  // Upstream's launches are never cooperative, so a host function cannot hold a megakernel.
  std::string megakernel = options.megakernel;
  if (megakernel == "auto" && !options.keepPlan)
    megakernel = "off";
  return {options.chip,           options.multiprocessors,
          options.allowTf32,      options.useCublas,
          options.tuningDatabase, options.strategy,
          options.steps,          options.seed,
          options.randomSeed,     megakernel};
}

std::string PipelineOptions::findProblem() const {
  if (tensors != "host" && tensors != "device")
    return "tensors is '" + tensors + "'; expected host or device";
  return findSearchProblem(searchOptionsOf(*this));
}

void addKernelStage(OpPassManager &passes, const PipelineOptions &options,
                    search::Explanation *explanation) {
  passes.addPass(createExplainedSearch(searchOptionsOf(options), explanation));
  passes.addPass(createLuminalShareKernels());
  addTilePasses(passes);
}

void addPlanStage(OpPassManager &passes, const PipelineOptions &options) {
  passes.addPass(createLuminalPlanBuffers({options.tensors}));
  passes.addPass(createLuminalFuseTasks());
  passes.addPass(createLuminalReportChecks());
  if (!options.keepPlan && options.megakernel != "on")
    passes.addPass(createConvertPlanToHost());
}

void addNVVMStage(OpPassManager &passes) {
  passes.addNestedPass<gpu::GPUModuleOp>(createConvertKernelsToNVVM());
  passes.addPass(createLoadByvalOperands());
}

static void registerPipeline(StringRef name, StringRef description, bool toNVVM) {
  registerPassPipeline(
      name, description,
      [toNVVM](OpPassManager &passes, StringRef text,
               function_ref<LogicalResult(const Twine &)> complain) {
        PipelineOptions options;
        std::string unread;
        if (llvm::raw_string_ostream stream(unread); failed(options.parseFromString(text, stream)))
          return complain(StringRef(unread).trim());
        if (std::string problem = options.findProblem(); !problem.empty())
          return complain(problem);
        if (toNVVM && findChip(options.chip.getValue())->language != Language::Ptx)
          return complain("NVVM is for NVIDIA's chips; use luminal-compile --emit=metal");
        addKernelStage(passes, options);
        addPlanStage(passes, options);
        if (toNVVM)
          addNVVMStage(passes);
        return success();
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> describe) {
        describe(PipelineOptions());
      });
}

void registerPipelines() {
  registerPipeline("luminal-to-gpu", "Compile to a gpu.module and a host function", false);
  registerPipeline("luminal-to-nvvm", "As luminal-to-gpu, with kernels in llvm and nvvm", true);
}

} // namespace luminal
