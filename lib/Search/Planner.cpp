#include "Luminal/Search/Planner.h"

#include "Luminal/Search/Greedy.h"
#include "Luminal/Search/Scheduling/Candidates.h"
#include "Luminal/Search/ShortSizes.h"

#include <algorithm>

namespace luminal::search {

static Options withMemory(Options options) {
  options.memory = std::make_shared<ModelMemory>();
  return options;
}

Planner::Planner(const Options &options) : options(withMemory(options)) {}

double Planner::estimateCycles(const Kernel &kernel, double toBeat) {
  auto [entry, isNew] = estimates.try_emplace(kernel.key());
  Bounded &known = entry->second;
  // One that was given up on may do against a bound that is easier.
  if (isNew || (known.cycles >= known.toBeat && toBeat > 1.1 * known.toBeat))
    known = {planGreedily(kernel, options, toBeat).cycles, toBeat};
  return known.cycles;
}

const Plan &Planner::plan(const Kernel &kernel) {
  auto [entry, isNew] = plans.try_emplace(kernel.key());
  if (!isNew)
    return entry->second;
  Candidates candidates(kernel, options, false);
  bool searches = candidates.hasRecipes() && !options.randomSeed;
  std::optional<Plan> found = searches ? candidates.follow(candidates.search()) : std::nullopt;
  return entry->second = found.value_or(candidates.greedy());
}

std::string Planner::recipeOf(const Kernel &kernel) const {
  Candidates candidates(kernel, options, false);
  return candidates.hasRecipes() ? candidates.search().str() : "";
}

std::optional<Plan> Planner::follow(const Kernel &kernel, const TunedRecipe &tuned) const {
  std::optional<Plan> found;
  if (tuned.recipe == kLibraryRecipe)
    found = planLibraryCall(kernel, options);
  else if (std::optional<Recipe> recipe = Recipe::parse(tuned.recipe))
    found = Candidates(kernel, options, true).follow(*recipe);
  if (found)
    found->tuned = &tuned;
  return found;
}

const Plan &Planner::choose(const Kernel &kernel, const TunedRecipe *tuned) {
  auto [entry, isNew] = choices.try_emplace({kernel.key(), tuned});
  if (!isNew)
    return entry->second;
  std::optional<Plan> found = options.useCublas ? planLibraryCall(kernel, options) : std::nullopt;
  if (!found && tuned)
    found = follow(kernel, *tuned);
  Plan &chosen = entry->second = found ? *found : plan(kernel);
  // What was measured, or handed to a library, stands for every size.
  if (!chosen.tuned && !options.useCublas)
    specializeForShortSizes(chosen, kernel, options);
  // A rule may have left plain contractions among its stages. The parts of a split are not meant.
  if (options.useCublas && std::ranges::count(chosen.rules, "split-reduction") == 0)
    for (Launch &launch : chosen.launches)
      launch.library = matchLibraryCall(launch.kernel, options);
  return chosen;
}

} // namespace luminal::search
