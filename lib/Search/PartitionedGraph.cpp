#include "PartitionedGraph.h"

#include "Extensions/Table.h"
#include "Nesting.h"
#include "Normalize.h"
#include "Scales.h"

using namespace mlir;

namespace luminal::search {

std::unique_ptr<PartitionedGraph> rewriteAndPartition(func::FuncOp function, Planner &planner,
                                                      std::vector<PassedOver> *passedOver) {
  // A kernel's other buffers are its result and its sizes.
  int mostInputs = planner.options.chip.mostBuffers - 2;
  normalize(function, mostInputs);
  const ExtensionTable *extensions = ExtensionTable::find(function.getContext());
  FailureOr<DenseSet<Operation *>> matched = DenseSet<Operation *>();
  if (extensions)
    matched = findMatchedOps(function, extensions->blockOps);
  if (failed(matched))
    return nullptr;
  gatherScales(function, *matched);
  reduceRowsFirst(function, *matched);
  auto result = std::make_unique<PartitionedGraph>(function, mostInputs);
  if (extensions) {
    result->graph.outsideRules = extensions->rules;
    if (failed(result->sites.choose(function, extensions->blockOps, result->graph, planner)))
      return nullptr;
  }
  result->groups = partition(result->graph, planner, passedOver);
  return result;
}

} // namespace luminal::search
