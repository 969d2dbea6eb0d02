#include "Luminal/Pipelines/Registration.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Passes.h"
#include "Luminal/Dialect/Plan/Passes.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void luminal::registerPasses() {
  // A host may also load the plugin, and MLIR refuses a pipeline that it knows already.
  if (PassPipelineInfo::lookup("luminal-to-gpu"))
    return;
  registerLuminalDialectPasses();
  registerLuminalConversionPasses();
  registerLuminalKernelPasses();
  registerLuminalPlanPasses();
  registerPipelines();
  registerPass([] { return createCanonicalizerPass(); });
  registerPass([] { return createCSEPass(); });
  registerPass([] { return createInlinerPass(); });
  registerPass([] { return createLoopInvariantCodeMotionPass(); });
  registerPass([] { return memref::createResolveRankedShapeTypeResultDimsPass(); });
  registerPass([] { return createSymbolDCEPass(); });
}
