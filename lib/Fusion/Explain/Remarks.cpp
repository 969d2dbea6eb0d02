// An explanation as MLIR's remarks.
#include "Parts.h"

#include "mlir/IR/Remarks.h"

using namespace mlir;

namespace luminal::search {

static remark::RemarkOpts named(StringRef name) {
  return remark::RemarkOpts::name(name).category("luminal");
}

bool wantsRemarks(MLIRContext &context) {
  // The engine tells what its filters pass only by opening a remark, which is dropped unsent.
  for (auto open : {remark::passed, remark::missed, remark::analysis})
    if (auto probe = open(UnknownLoc::get(&context), named("Kernel"))) {
      probe = {};
      return true;
    }
  return false;
}

/// The engine's `final` policy keeps one remark of a name at a place, so each has all its reasons.
void emitRemarks(const ExplainedFunction &function) {
  auto options = [&](StringRef name) { return named(name).function(function.name); };
  for (const ExplainedKernel &kernel : function.kernels) {
    Location location = headOf(function, kernel).location;
    remark::passed(location, options("Kernel"))
        << remark::metric("Stores", describeStores(function, function.groups[kernel.groups[0]]))
        << remark::metric("Rules", kernel.rules.empty() ? "none" : llvm::join(kernel.rules, ", "))
        << remark::metric("Count", kernel.groups.size())
        << remark::metric("Places", describeRepeats(function, kernel));

    if (!kernel.refusedRules.empty())
      remark::missed(location, options("Rule"))
          << remark::metric("Reason", llvm::join(kernel.refusedRules, "; "));

    std::vector<std::string> schedules, reasons;
    for (const ExplainedLaunch &launch : kernel.launches) {
      schedules.push_back(launch.schedule);
      llvm::append_range(reasons, launch.withoutTensorCores);
    }
    if (auto remark = remark::analysis(location, options("Schedule"))) {
      remark << remark::metric("Schedule", llvm::join(schedules, ". Then: "))
             << remark::metric("Cost", kernel.cost);
      if (kernel.cycles)
        remark << remark::metric("ModelledCycles", std::llround(std::min(*kernel.cycles, 1e18)));
    }
    if (!reasons.empty())
      remark::missed(location, options("TensorCores"))
          << remark::metric("Reason", llvm::join(reasons, "; "));

    std::map<int, std::vector<std::string>> fusions;
    for (const MissedFusion &fusion : kernel.missedFusions)
      fusions[fusion.value].push_back(describeFusion(function, fusion));
    for (const auto &[value, sentences] : fusions)
      remark::missed(function.values[value].location, options("Fusion"))
          << remark::metric("Reason", llvm::join(sentences, "; "));
  }
}

} // namespace luminal::search
