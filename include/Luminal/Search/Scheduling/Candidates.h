// The plans of one kernel beyond the greedy one: for the tree search, and for tuning on a device.
#ifndef LUMINAL_SEARCH_SCHEDULING_CANDIDATES_H
#define LUMINAL_SEARCH_SCHEDULING_CANDIDATES_H

#include "Luminal/Search/Scheduling/Recipe.h"

namespace luminal::search {

class Candidates {
public:
  /// `thorough` adds outlines that only a measurement could prefer. The others keep their recipes.
  Candidates(const Kernel &kernel, const Options &options, bool thorough);

  /// The greedy plan, for a kernel that stores nothing or does not fit too.
  const Plan &greedy() { return outlineAt(0).plan; }
  /// Whether there is anything to choose from.
  bool hasRecipes() { return outlineAt(0).space.has_value(); }
  /// The best that the options' strategy finds in its budget.
  Recipe search();
  /// What is worth timing: `first`, and then a mix of the model's best and of the unlike.
  std::vector<Recipe> shortlist(const Recipe &first, size_t count);
  /// Nothing if it is no recipe of this kernel, or does not fit.
  std::optional<Plan> follow(const Recipe &recipe);

private:
  struct Outline {
    Plan plan;
    bool isPrepared = false;
    /// The launch that takes longest, its schedules, and the cycles of all others.
    Launch *longest = nullptr;
    std::optional<ScheduleSpace> space;
    double otherCycles = 0;
  };

  Outline &outlineAt(int number);

  const Kernel &kernel;
  const Options &options;
  std::vector<Outline> outlines;
};

} // namespace luminal::search

#endif // LUMINAL_SEARCH_SCHEDULING_CANDIDATES_H
