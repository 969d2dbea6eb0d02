// What the model counted of each launch, for a measurement to keep.
#include "Parts.h"

#include "Luminal/Fusion/WorkJson.h"
#include "llvm/Support/FormatVariadic.h"

namespace luminal::search {

namespace json = llvm::json;

json::Value explainCounts(const Launch &launch, const Options &options) {
  if (!launch.kernel.sizeVariables().empty() || launch.scheduled.schedule.task)
    return nullptr;
  CostModel model(launch.kernel, options.chip, options.allowTf32);
  Schedule schedule = launch.scheduled.schedule;
  model.evaluate(schedule);
  return json::Object{{"work", model.countedWork()}, {"scopes", model.countedScopes()}};
}

std::string writeCounts(const Explanation &explanation) {
  json::Array launches;
  for (const ExplainedFunction &function : explanation.functions)
    for (const ExplainedGroup &group : function.groups)
      for (const ExplainedLaunch &launch : function.kernels[group.kernel].launches)
        launches.push_back(json::Object{{"schedule", launch.schedule}, {"counts", launch.counts}});
  return llvm::formatv("{0}\n", json::Value(std::move(launches)));
}

} // namespace luminal::search
