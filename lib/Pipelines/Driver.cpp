// The one way from a module to a bundle, for luminal-compile and for compilers that embed Luminal.
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Fusion/Explanation.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "Luminal/Target/Bundle.h"
#include "Luminal/Target/Ptx.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

FailureOr<luminal::runtime::Bundle> luminal::compileModule(ModuleOp module,
                                                           const CompileOptions &options,
                                                           Output output,
                                                           search::Explanation *explanation) {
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
  if (output != Output::Plan && chip.language == Language::Ptx)
    addNVVMPasses(passes);
  if (failed(passes.run(module)))
    return failure();
  if (module.getOps<func::FuncOp>().empty())
    return emitError(module.getLoc(), "the program has no public function");
  if (explanation)
    search::nameKernels(*explanation, module);

  FailureOr<runtime::Bundle> bundle = translateToBundle(module, chip, output != Output::Plan);
  if (failed(bundle) || output != Output::Binary)
    return bundle;
  FailureOr<std::string> cubin = assemblePtx(bundle->ptx, chip, module.getLoc());
  if (failed(cubin))
    return failure();
  bundle->cubin = std::move(*cubin);
  return bundle;
}
