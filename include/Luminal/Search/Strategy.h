// Strategies that spend a budget of steps on a tree of decisions. They know nothing of kernels.
//
// A trial builds one candidate. It calls `choose(n)` at each decision, gets a number below n, and
// returns the candidate's cost. The tree is never written out: it is what the trials ask.
#ifndef LUMINAL_SEARCH_STRATEGY_H
#define LUMINAL_SEARCH_STRATEGY_H

#include "Luminal/Search/Options.h"

#include <functional>
#include <random>
#include <vector>

namespace luminal::search {

/// A plan replaces the greedy one only if it takes this share less. Measured, the model errs by as
/// much between unlike candidates.
constexpr double kLeastGain = 0.05;

using Choose = std::function<int(int options)>;
/// The same choices must bring the same questions and the same positive cost, which is infinite for
/// no candidate. Likelier options come first, and 0 everywhere is the plan to improve on.
using Trial = std::function<double(const Choose &)>;

struct Found {
  std::vector<int> choices;
  double cost;
};

/// Runs the trial of all zeros, and then at most `steps` others. So it never finds a worse one.
Found explore(Strategy strategy, unsigned steps, std::mt19937 random, const Trial &trial);

/// Makes these choices, and 0 after them.
Choose replay(std::vector<int> choices);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_STRATEGY_H
