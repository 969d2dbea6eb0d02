// The one way from a module to a bundle, for luminal-compile and for compilers that embed Luminal.
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Fusion/Explanation.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "Luminal/Target/Bundle.h"
#include "Luminal/Target/Metal.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace luminal {

FailureOr<runtime::Bundle> compileModule(ModuleOp module, const CompileOptions &options,
                                         Output output, search::Explanation *explanation) {
  Chip chip = chipNamed(options.chip, options.multiprocessors);
  PassManager passes(module.getContext());
  if (!module->hasAttr(chipAttrName)) {
    addGraphPasses(passes, options);
    passes.addPass(createLuminalFormKernels(options, /*alwaysOnline=*/false, explanation));
  }
  if (!module->hasAttr(gpu::GPUDialect::getContainerModuleAttrName())) {
    addTilePasses(passes);
    passes.addPass(createConvertLuminalToGPU());
  }
  addPlanPasses(passes);
  if (failed(passes.run(module)))
    return failure();
  if (module.getOps<func::FuncOp>().empty())
    return emitError(module.getLoc(), "the program has no public function");
  if (explanation)
    search::nameKernels(*explanation, module);

  FailureOr<DeviceCode> code = DeviceCode();
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    if (!code->entryNames.empty())
      return kernels.emitOpError("is a second module of kernels, but a bundle holds one");
    code = output == Output::Plan ? DeviceCode{.entryNames = chooseEntryNames(kernels)}
           : chip.language == Language::Metal
               ? translateToMetal(kernels, chip)
               : compileToPtx(kernels, chip, output == Output::Binary);
    if (failed(code))
      return failure();
  }
  return translateToBundle(module, chip, std::move(*code));
}

} // namespace luminal
