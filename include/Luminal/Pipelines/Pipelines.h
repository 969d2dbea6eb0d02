// The order of the compiler's passes, and the driver that runs them to a bundle. Internal.
#ifndef LUMINAL_PIPELINES_PIPELINES_H
#define LUMINAL_PIPELINES_PIPELINES_H

#include "Luminal/Target/Ptx.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace luminal {

struct PipelineOptions : mlir::PassPipelineOptions<PipelineOptions> {
  explicit PipelineOptions(const CompileOptions &initial = {}) : compiler(*this, initial) {}

  /// Gives what is wrong with `text`, or nothing.
  std::string parse(llvm::StringRef text);

  DeclaredOptions<PassOptions> compiler;
  Option<std::string> tensors{
      *this, "tensors", llvm::cl::desc("where the tensors of foreign code live: host or device"),
      llvm::cl::init("host")};
  Option<bool> keepPlan{
      *this, "keep-plan",
      llvm::cl::desc("leave the launch plan as it is, rather than as gpu.launch_func ops")};
};

// Each goes on from the one before. Their options must have no problem.

/// To a graph that is ready for the search.
void addGraphPasses(mlir::OpPassManager &passes, const CompileOptions &options);
/// From the search's kernels to ones that are ready for the GPU dialect.
void addTilePasses(mlir::OpPassManager &passes);
/// From launches on tensors to a plan on buffers.
void addPlanPasses(mlir::OpPassManager &passes, const std::string &tensors = "host");

/// From a function of several phases to a program for each.
void addPhasePasses(mlir::OpPassManager &passes, const CompileOptions &options,
                    double memoryBudget);
/// What a block op's pattern takes of the graph's passes.
void addPatternPasses(mlir::OpPassManager &passes);

void registerPipelines();

/// It takes the kernels out of their module.
mlir::FailureOr<DeviceCode> compileToPtx(mlir::gpu::GPUModuleOp kernels, const Chip &chip,
                                         bool assembles);

/// How much of a bundle is wanted: its launches, its PTX or Metal source too, or also its cubins.
enum class Output : uint8_t { Plan, Source, Binary };

/// Takes a module that `checkLanguage` has passed, or one that some of the passes have been
/// through. The search adds to `explanation` if there is one.
mlir::FailureOr<runtime::Bundle> compileModule(mlir::ModuleOp module, const CompileOptions &options,
                                               Output output, search::Explanation *explanation);

} // namespace luminal

#endif // LUMINAL_PIPELINES_PIPELINES_H
