#include "Luminal/Search/Scheduling/Scheduler.h"

#include "Luminal/Target/Rates.h"

#include <unordered_set>

namespace luminal::search {
namespace {

/// A descent tries pairs of moves until the model has visited this many terms.
constexpr int kTermVisits = 20000;

class Scheduler {
public:
  Scheduler(const Kernel &kernel, const Options &options, double toBeat, Effort effort)
      : kernel(kernel), options(options), toBeat(toBeat), effort(effort), space(kernel, options) {}

  Scheduled run() {
    bool wellFilled = false;
    for (int family = 1; family < space.countFamilies() && !options.withoutTensorCores; ++family) {
      descendFromSeeds(family);
      wellFilled |= space.hasManyRows(family) && fewest < kUnfitCycles;
    }
    double tensorCoreCycles = fewest < kUnfitCycles ? fewest : INFINITY;
    if (!wellFilled || effort == Effort::Broad)
      descendFromSeeds(0);
    Scheduled found = space.realize(best).value_or(Scheduled{{}, {{INFINITY}}});
    std::ranges::sort(ends, {},
                      [&](const Setting &end) { return std::pair(space.cyclesOf(end), end); });
    found.ends = ends;
    found.tensorCoreCycles = tensorCoreCycles;
    return found;
  }

private:
  void descendFromSeeds(int family) {
    for (const Setting &seed : space.seedsOf(family))
      descend(seed);
  }

  /// Takes the best single move until none helps, then tries two at once, which trades one axis's
  /// threads or registers for another's.
  void descend(Setting setting) {
    double cycles = INFINITY;
    Setting next = setting;
    int budget = effort == Effort::Broad ? 0 : kTermVisits;
    auto consider = [&](const Setting &candidate) {
      double own = tried.insert(candidate.key()).second ? space.cyclesOf(candidate) : INFINITY;
      budget -= std::isfinite(own) ? kernel.size() : 0;
      if (own < cycles) {
        cycles = own;
        next = candidate;
      }
      if (own < fewest) {
        fewest = own;
        best = candidate;
      }
    };
    consider(setting);
    int moves = setting.countMoves();
    double launch = options.chip.rates->launchCycles;
    do {
      setting = next;
      for (int move = 0; move < moves; ++move)
        if (setting.allows(move))
          consider(setting.moved(move));
      if (std::optional<Setting> longer = space.withLongerFold(setting); longer && next == setting)
        consider(*longer);
      bool hopeless =
          cycles < kUnfitCycles && cycles - launch > 2 * (std::min(toBeat, fewest) - launch);
      if (next == setting && !hopeless && budget > 0)
        for (int move = 0; move < moves; ++move)
          for (int second = move; second < moves && budget > 0; ++second)
            if (setting.allows(move) && setting.allows(second) && space.interact(move, second))
              consider(setting.moved(move).moved(second));
    } while (next != setting);
    if (cycles < kUnfitCycles)
      ends.push_back(setting);
  }

  const Kernel &kernel;
  const Options &options;
  double toBeat;
  Effort effort;
  ScheduleSpace space;
  std::unordered_set<Setting::Key, Setting::Hash> tried;
  std::vector<Setting> ends;
  Setting best;
  double fewest = INFINITY;
};

} // namespace

std::mt19937 randomFor(const std::string &subject, unsigned seed) {
  std::string text = subject + std::to_string(seed);
  std::seed_seq sequence(text.begin(), text.end());
  return std::mt19937(sequence);
}

Scheduled findSchedule(const Kernel &kernel, const Options &options, double toBeat, Effort effort) {
  return Scheduler(kernel, options, toBeat, effort).run();
}

Setting settle(ScheduleSpace &space, Setting setting, const std::set<int> &held) {
  for (Setting from; from != setting;) {
    from = setting;
    for (int move = 0; move < from.countMoves(); ++move)
      if (Setting next = from.moved(move);
          !held.contains(move / 2) && space.cyclesOf(next) < space.cyclesOf(setting))
        setting = next;
  }
  return setting;
}

} // namespace luminal::search
