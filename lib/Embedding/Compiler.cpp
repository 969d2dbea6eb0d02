#include "Luminal/Compiler.h"

#include "Luminal/Dialect/Luminal/Depth.h"
#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Fusion/Explanation.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

FailureOr<std::string> luminal::compileToBundle(ModuleOp module, StringRef options,
                                                std::string *explanation) {
  if (std::optional<TooDeep> found = findTooDeep(module))
    return emitError(found->place, found->message);
  PipelineOptions parsed;
  if (std::string problem = parsed.parse(options); !problem.empty())
    return emitError(module.getLoc()) << problem;
  // Unlike a parser, a builder has not checked what it made. A bundle holds no foreign code.
  if (failed(verify(module)) || failed(checkLanguage(module)))
    return failure();

  OwningOpRef<ModuleOp> copy = module.clone();
  search::Explanation explained;
  FailureOr<runtime::Bundle> bundle = compileModule(*copy, parsed.compiler.read(), Output::Binary,
                                                    explanation ? &explained : nullptr);
  if (failed(bundle))
    return failure();
  if (explanation)
    *explanation = search::writeText(explained);
  return runtime::writeBundle(*bundle);
}

LogicalResult luminal::addBlockOp(MLIRContext &context, BlockOp op) {
  PassManager prepare(&context);
  addPatternPasses(prepare);
  return search::addBlockOp(context, std::move(op), prepare);
}
