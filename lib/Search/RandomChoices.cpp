#include "RandomChoices.h"

#include "Luminal/Search/Scheduling/Scheduler.h"

namespace luminal::search {

/// A walk from where some descent ended, among schedules that a test can afford to run.
Plan planLaunchAtRandom(const Kernel &kernel, const Options &options) {
  Scheduled best = findSchedule(kernel, options, INFINITY, Effort::Broad);
  if (best.ends.empty())
    return {{{kernel, best}}};
  ScheduleSpace space(kernel, options);
  std::mt19937 random = randomFor(kernel.key(), options.randomSeed);
  double fewest = space.cyclesOf(best.setting);
  Setting setting = best.ends[random() % best.ends.size()], last = best.setting;
  for (auto steps = random() % 48; steps-- > 0;)
    if (Setting next = setting.moved(static_cast<int>(random() % setting.countMoves()));
        space.cyclesOf(next) < 8 * fewest)
      last = setting = next;
  std::vector<Scheduled> launches = space.launchesOf(last, /*withEveryCluster=*/true);
  Launch launch{kernel, launches[random() % launches.size()]};
  return {{launch}, {}, fewest * std::exp2(static_cast<double>(random() % 64) / 16 - 2)};
}

std::optional<size_t> pickOfferAtRandom(const Kernel &kernel, const Options &options,
                                        size_t count) {
  size_t choice = count ? randomFor(kernel.key(), ~options.randomSeed)() % (2 * count) : 0;
  return choice < count ? std::optional(choice) : std::nullopt;
}

int pickPartsAtRandom(const Kernel &kernel, const Options &options) {
  std::mt19937 random = randomFor(kernel.key(), options.randomSeed);
  return random() % 2 ? 2 + static_cast<int>(random() % 7) : 0;
}

} // namespace luminal::search
