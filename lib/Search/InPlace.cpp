// An update is safe in place if each element is loaded once, by the block that stores it, and the
// store waits for that load.
#include "Luminal/Search/InPlace.h"

#include "Luminal/Kernel/BlockPlan.h"

namespace luminal::search {

/// `kNoTerm` unless there is just one.
static TermId findAccess(const Kernel &kernel, int buffer) {
  TermId found = kNoTerm;
  for (TermId id = 0; id < kernel.size(); ++id)
    if (hasAccess(kernel[id].op) && kernel.accessOf(kernel[id]).buffer == buffer) {
      if (found != kNoTerm)
        return kNoTerm;
      found = id;
    }
  return found;
}

static bool dependsByElement(const Kernel &kernel, TermId store, TermId load) {
  std::vector<bool> depends(kernel.size());
  depends[load] = true;
  for (TermId id = load + 1; id < store; ++id)
    depends[id] =
        isPointwise(kernel[id]) &&
        std::ranges::any_of(kernel[id].operands, [&](TermId each) { return depends[each]; });
  return depends[kernel[store].operands[0]];
}

static bool mayOverwrite(const Launch &launch, int read, int written, const Options &options) {
  const Kernel &kernel = launch.kernel;
  const Schedule &schedule = launch.scheduled.schedule;
  TermId load = findAccess(kernel, read), store = findAccess(kernel, written);
  if (launch.library || load == kNoTerm || store == kNoTerm)
    return false;
  AxisSet axes = kernel[store].axes;
  if (kernel.accessOf(kernel[load]).offset != kernel.accessOf(kernel[store]).offset ||
      !kernel[load].operands.empty() || kernel[load].axes != axes ||
      !axes.includes(schedule.grid) || !dependsByElement(kernel, store, load))
    return false;
  BlockPlanner planner(kernel, options.chip, options.allowTf32);
  using Step = BlockPlan::Step;
  std::vector<Step> steps = planner.plan(schedule).steps;
  std::erase_if(steps, [&](const Step &step) {
    return (step.term != load && step.term != store) || step.kind == Step::Read;
  });
  if (steps.size() != 2 || steps[0].loop != steps[1].loop)
    return false;
  // A thread that has a copy of another's element could read it too late.
  return steps[0].kind == Step::Stage ||
         (steps[0].kind == Step::Load &&
          steps[0].layout.countUsedThreadBits() == schedule.threadBits());
}

bool mayOverwrite(const Plan &plan, int read, int written, const Options &options) {
  auto mayBoth = [&](const auto &each) { return mayOverwrite(each, read, written, options); };
  return plan.launches.size() == 1 && mayBoth(plan.launches[0]) &&
         std::ranges::all_of(plan.launches[0].aligned, mayBoth) &&
         std::ranges::all_of(plan.forShortSizes, mayBoth);
}

} // namespace luminal::search
