// Plans kernels. Equal ones, as repeated layers have, are planned once.
#ifndef LUMINAL_SEARCH_PLANNER_H
#define LUMINAL_SEARCH_PLANNER_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

class Planner {
public:
  explicit Planner(const Options &options);

  /// What the greedy plan would take. Little effort goes into one that cannot beat `toBeat` cycles.
  double estimateCycles(const Kernel &kernel, double toBeat);
  /// The best that the model finds in the options' budget.
  const Plan &plan(const Kernel &kernel);
  /// Which recipe that plan is. It searches anew.
  std::string recipeOf(const Kernel &kernel) const;
  /// The plan to run: a library's where the options ask for it, else the `tuned` one if that is a
  /// recipe of this kernel, else the model's.
  const Plan &choose(const Kernel &kernel, const TunedRecipe *tuned);

  const Options options;

private:
  struct Bounded {
    double cycles, toBeat;
  };

  std::optional<Plan> follow(const Kernel &kernel, const TunedRecipe &tuned) const;

  std::map<std::string, Bounded> estimates;
  std::map<std::string, Plan> plans;
  std::map<std::pair<std::string, const TunedRecipe *>, Plan> choices;
};

} // namespace luminal::search

#endif // LUMINAL_SEARCH_PLANNER_H
