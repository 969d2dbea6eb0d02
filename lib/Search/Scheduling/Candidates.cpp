#include "Luminal/Search/Scheduling/Candidates.h"

#include "Luminal/Search/Greedy.h"
#include "Luminal/Search/Scheduling/Scheduler.h"
#include "Luminal/Search/Strategy.h"

#include <utility>

namespace luminal::search {

/// A trial holds at most this many knobs away from a descent's end, and descends with the rest.
constexpr int kMostHeld = 3;
/// An outline that the model finds this many times slower than the greedy plan is not looked at.
constexpr double kHopeless = 3;
/// A kernel gets all the steps if this share of its cycles is above the memory bound.
constexpr double kAmpleRoom = 0.2;

Candidates::Candidates(const Kernel &kernel, const Options &options, bool thorough)
    : kernel(kernel), options(options) {
  std::vector<Plan> plans = listOutlines(kernel, options, thorough);
  double bound = kHopeless * plans[0].cycles;
  std::erase_if(plans, [&](const Plan &plan) { return plan.cycles > bound; });
  outlines = std::vector<Outline>(plans.size());
  for (size_t i = 0; i < plans.size(); ++i)
    outlines[i].plan = std::move(plans[i]);
}

Candidates::Outline &Candidates::outlineAt(int number) {
  Outline &outline = outlines[number];
  Plan &plan = outline.plan;
  if (std::exchange(outline.isPrepared, true) || plan.launches.empty() || std::isinf(plan.cycles))
    return outline;
  specializeForAlignedSizes(plan, options);
  outline.longest = &std::ranges::max_element(plan.launches, {}, [](const Launch &launch) {
                       return launch.usual().scheduled.estimate.cycles;
                     })->usual();
  outline.space.emplace(outline.longest->kernel, options);
  outline.otherCycles = plan.cycles - outline.longest->scheduled.estimate.cycles;
  return outline;
}

namespace {

struct Jump {
  Setting setting;
  int knob;
};

/// The settings that differ in one knob that is not held, the fastest first.
std::vector<Jump> listJumps(ScheduleSpace &space, const Setting &from, const std::set<int> &held) {
  std::multimap<double, Jump> byCycles;
  for (int knob = 0; knob < from.knobs.size(); ++knob)
    for (int distance : {-3, -2, -1, 1, 2, 3}) {
      Jump jump{from, knob};
      jump.setting.knobs.values()[knob] += distance;
      // What changes next to nothing, as a stage more, leads nowhere new.
      double cycles = held.contains(knob) ? INFINITY : space.cyclesOf(jump.setting);
      if (std::isfinite(cycles) && std::abs(cycles / space.cyclesOf(from) - 1) > 1e-4)
        byCycles.emplace(cycles, jump);
    }
  return mapToVector(byCycles, [](const auto &entry) { return entry.second; });
}

/// The settings that fit within two moves of a descent's end, the fastest first.
std::vector<Setting> listNeighbours(ScheduleSpace &space, const std::vector<Setting> &ends) {
  std::set<std::pair<double, Setting>> byCycles;
  auto add = [&](const Setting &setting) {
    if (double cycles = space.cyclesOf(setting); cycles < kUnfitCycles)
      byCycles.emplace(cycles, setting);
  };
  for (const Setting &end : ends)
    for (int move = 0; move < end.countMoves(); ++move) {
      add(end.moved(move));
      for (int second = move; second < end.countMoves(); ++second)
        add(end.moved(move).moved(second));
    }
  return mapToVector(byCycles, [](const auto &entry) { return entry.second; });
}

} // namespace

Recipe Candidates::search() {
  const Scheduled &first = outlineAt(0).longest->scheduled;
  // The nearer the memory bound, the less room for a clear gain, and the fewer steps it is worth.
  double room = 1 - first.estimate.leastCycles / greedy().cycles;
  double share = greedy().launches.size() == 1 && room >= 0
                     ? std::clamp((room - kLeastGain) / (kAmpleRoom - kLeastGain), 0.0, 1.0)
                     : 1;
  if (share == 0)
    return {0, first.setting};
  // No measurement has tuned how well `mma.sync` hides other instructions.
  bool isGuess = first.schedule.family == options.chip.warpFamily();
  double mostInstructions = isGuess ? (1 + kLeastGain) * first.estimate.instructions : INFINITY;

  Recipe recipe;
  auto trial = [&](const Choose &choose) -> double {
    recipe.outline = choose(static_cast<int>(outlines.size()));
    Outline &outline = outlineAt(recipe.outline);
    const std::vector<Setting> &ends = outline.longest->scheduled.ends;
    Setting setting = ends[choose(static_cast<int>(ends.size()))];
    for (std::set<int> held; held.size() < kMostHeld;) {
      std::vector<Jump> jumps = listJumps(*outline.space, setting, held);
      int choice = choose(static_cast<int>(jumps.size()) + 1);
      if (choice == 0)
        break;
      held.insert(jumps[choice - 1].knob);
      setting = settle(*outline.space, jumps[choice - 1].setting, held);
    }
    recipe.setting = settle(*outline.space, setting);
    double cycles = outline.space->cyclesOf(recipe.setting);
    bool isFair =
        cycles < kUnfitCycles &&
        (std::isinf(mostInstructions) ||
         outline.space->launchesOf(recipe.setting)[0].estimate.instructions <= mostInstructions);
    return isFair ? outline.otherCycles + cycles : INFINITY;
  };
  auto steps = static_cast<unsigned>(std::ceil(share * options.steps));
  Found found = explore(options.strategy, steps, randomFor(kernel.key(), options.seed), trial);
  if (found.cost > (1 - kLeastGain) * greedy().cycles)
    return {0, first.setting};
  trial(replay(found.choices));
  return recipe;
}

std::optional<Plan> Candidates::follow(const Recipe &recipe) {
  if (recipe.outline < 0 || recipe.outline >= std::ssize(outlines) || !hasRecipes())
    return std::nullopt;
  Outline &outline = outlineAt(recipe.outline);
  std::optional<Scheduled> scheduled = outline.space->realize(recipe.setting);
  if (!scheduled || !scheduled->estimate.fits)
    return std::nullopt;
  Scheduled &own = outline.longest->scheduled;
  scheduled->tensorCoreCycles = own.tensorCoreCycles;
  std::swap(own, *scheduled);
  Plan plan = outline.plan;
  plan.cycles = outline.otherCycles + own.estimate.cycles;
  std::swap(own, *scheduled);
  return plan;
}

std::vector<Recipe> Candidates::shortlist(const Recipe &first, size_t count) {
  struct Entry {
    Recipe recipe;
    double cycles;
    Point tile;
  };
  constexpr size_t kMostOfOutline = 400;
  std::vector<Entry> pool;
  for (int number = 0; number < std::ssize(outlines); ++number) {
    Outline &outline = outlineAt(number);
    ScheduleSpace &space = *outline.space;
    std::vector<Setting> settings = listNeighbours(space, outline.longest->scheduled.ends);
    settings.resize(std::min(settings.size(), kMostOfOutline));
    std::vector<Schedule> seen;
    for (const Setting &setting : settings)
      for (const Scheduled &each : space.launchesOf(setting))
        if (!each.estimate.hasIdleSetting && std::ranges::find(seen, each.schedule) == seen.end()) {
          seen.push_back(each.schedule);
          pool.push_back({{number, each.setting},
                          outline.otherCycles + each.estimate.cycles,
                          each.schedule.tile});
        }
  }

  // The model errs most between candidates that are unlike, so each choice makes its like dearer.
  std::vector<Recipe> chosen{first};
  while (chosen.size() < count && !pool.empty()) {
    auto cheapest = std::ranges::min_element(pool, {}, [](const Entry &entry) {
      return entry.cycles * (1 + 0.01 * entry.recipe.setting.launch);
    });
    Entry taken = *cheapest;
    pool.erase(cheapest);
    if (taken.recipe != first)
      chosen.push_back(taken.recipe);
    for (Entry &entry : pool) {
      if (entry.recipe.outline != taken.recipe.outline)
        continue;
      bool sameFamily = entry.recipe.setting.family == taken.recipe.setting.family;
      entry.cycles *= !sameFamily ? 1.01 : entry.tile != taken.tile ? 1.02 : 1.05;
    }
  }
  return chosen;
}

} // namespace luminal::search
