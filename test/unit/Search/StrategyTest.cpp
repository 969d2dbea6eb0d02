#include "Luminal/Search/Strategy.h"
#include "Luminal/Search/Scheduling/Recipe.h"

#include <gtest/gtest.h>
#include <set>

using namespace luminal::search;

namespace {

constexpr std::array kStrategies{Strategy::Greedy, Strategy::Random, Strategy::Tree};

/// Six decisions of four options. Changing one alone always loses, but the pairs (1, 2) and (3, 1)
/// at the first and the third gain.
double deceptive(const Choose &choose) {
  double cost = 100;
  for (int pair = 0; pair < 3; ++pair) {
    int first = choose(4), second = choose(4);
    bool pays =
        (pair == 0 && first == 1 && second == 2) || (pair == 1 && first == 3 && second == 1);
    cost += pays ? -30 : 4 * (first != 0) + 4 * (second != 0);
  }
  return cost;
}

Found run(Strategy strategy, unsigned steps, unsigned seed, const Trial &trial) {
  return explore(strategy, steps, std::mt19937(seed), trial);
}

TEST(Strategy, KeepsToItsBudgetAndIsNeverWorseThanTheFirstPlan) {
  for (Strategy strategy : kStrategies)
    for (unsigned steps : {0, 1, 7, 50}) {
      unsigned trials = 0;
      Found found = run(strategy, steps, steps, [&](const Choose &choose) {
        ++trials;
        return deceptive(choose);
      });
      EXPECT_EQ(trials, steps + 1);
      EXPECT_LE(found.cost, 100);
      EXPECT_EQ(found.cost, deceptive(replay(found.choices)));
    }
}

TEST(Strategy, RepeatsItsChoicesForASeed) {
  for (Strategy strategy : kStrategies) {
    auto costsOf = [&](unsigned seed) {
      std::vector<double> costs;
      run(strategy, 60, seed,
          [&](const Choose &choose) { return costs.emplace_back(deceptive(choose)); });
      return costs;
    };
    EXPECT_EQ(costsOf(1), costsOf(1));
    EXPECT_NE(costsOf(1), costsOf(2));
  }
}

TEST(Strategy, TreeSearchVisitsEachLeafOnceAndThenStops) {
  std::multiset<std::vector<int>> leaves;
  Found found = run(Strategy::Tree, 1000, 0, [&](const Choose &choose) {
    std::vector<int> choices{choose(3)};
    for (int more = choices[0]; more > 0; --more)
      choices.push_back(choose(4));
    leaves.insert(choices);
    return choices == std::vector{2, 3, 1} ? 1 : choices[0] == 1 ? INFINITY : 5.0;
  });
  EXPECT_EQ(leaves.size(), 1u + 4 + 16);
  EXPECT_EQ(std::set(leaves.begin(), leaves.end()).size(), leaves.size());
  EXPECT_EQ(found.choices, (std::vector{2, 3, 1}));
}

TEST(Strategy, TreeSearchBeatsRandomWhereSingleChangesLose) {
  auto total = [](Strategy strategy) {
    double sum = 0;
    for (unsigned seed = 0; seed < 20; ++seed)
      sum += run(strategy, 150, seed, deceptive).cost;
    return sum;
  };
  EXPECT_LT(total(Strategy::Tree), total(Strategy::Random));
}

TEST(Recipe, ReadsWhatItWritesAndNothingElse) {
  Recipe recipe{2, {1, Knobs(2), 3}};
  recipe.setting.knobs.share(1) = 10;
  EXPECT_EQ(recipe.str(), "2/1/3/0.0.0.0.0.0.10");
  EXPECT_EQ(Recipe::parse(recipe.str()), recipe);
  for (const char *code :
       {"", "2/1", "cublaslt", "2/1/3/0.x", "2/1/3/0.", "2.1.3/0", "99999999999/1/3/0"})
    EXPECT_FALSE(Recipe::parse(code)) << code;
  // No kernel has this many knobs.
  std::string tooLong = "2/1/3/0";
  for (int knob = 1; knob < Knobs::kMost + 2; ++knob)
    tooLong += ".0";
  EXPECT_FALSE(Recipe::parse(tooLong));
}

} // namespace
