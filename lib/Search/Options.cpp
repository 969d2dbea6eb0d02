#include "Luminal/Search/Options.h"

#include <cassert>

namespace luminal::search {

static const std::map<std::string, Strategy> kStrategies = {
    {"greedy", Strategy::Greedy}, {"random", Strategy::Random}, {"mcts", Strategy::Tree}};
static const std::map<std::string, Megakernels> kMegakernels = {
    {"off", Megakernels::Off}, {"auto", Megakernels::Auto}, {"on", Megakernels::On}};

std::string findProblem(const CompileOptions &options) {
  std::optional<Chip> chip = findChip(options.chip);
  if (!chip)
    return unknownChipMessage(options.chip);
  if (!chip->has(kCooperativeLaunch) && options.megakernel == "on")
    return "Metal cannot run a megakernel, because its threadgroups may not wait for each other; "
           "leave out megakernel=on";
  if (chip->language == Language::Metal && options.useCublas)
    return "Metal cannot call cuBLASLt, which is NVIDIA's; leave out use-cublas";
  if (options.multiprocessors < 0)
    return "sm-count is " + std::to_string(options.multiprocessors) +
           "; expected a positive number";
  if (!kStrategies.contains(options.strategy))
    return "search is '" + options.strategy + "'; expected mcts, greedy or random";
  if (options.steps > kMostSearchSteps)
    return "search-steps is " + std::to_string(options.steps) + "; expected at most " +
           std::to_string(kMostSearchSteps);
  if (!kMegakernels.contains(options.megakernel))
    return "megakernel is '" + options.megakernel + "'; expected auto, on or off";
  if (options.megakernel == "on" && options.useCublas)
    return "a megakernel cannot call cuBLASLt; leave out use-cublas or megakernel=on";
  if (options.megakernel == "on" && !options.tuningDatabase.empty())
    return "a tuning database holds launches, and no tasks of a megakernel; leave out tuning-db or "
           "megakernel=on";
  return "";
}

Options resolve(const CompileOptions &options) {
  assert(findProblem(options).empty());
  Chip chip = chipNamed(options.chip, options.multiprocessors);
  return {.chip = chip,
          .allowTf32 = options.allowTf32,
          .randomSeed = options.randomSeed,
          .useCublas = options.useCublas,
          .strategy = kStrategies.at(options.strategy),
          .steps = options.steps,
          .seed = options.seed,
          .megakernels = chip.has(kCooperativeLaunch) ? kMegakernels.at(options.megakernel)
                                                      : Megakernels::Off};
}

} // namespace luminal::search
