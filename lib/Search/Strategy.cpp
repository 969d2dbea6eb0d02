#include "Luminal/Search/Strategy.h"

#include <cmath>

namespace luminal::search {
namespace {

/// How much an untried option counts beside a cost that is lower by this share.
constexpr double kExploration = 1.5;

/// A trial as it went.
struct Path : Found {
  std::vector<int> counts;
};

Path walk(const Trial &trial, const Choose &policy) {
  Path path;
  path.cost = trial([&](int options) {
    path.counts.push_back(options);
    return path.choices.emplace_back(policy(options));
  });
  return path;
}

Choose uniformly(std::mt19937 &random) {
  return [&](int options) { return static_cast<int>(random() % options); };
}

void keepBetter(Found &best, const Found &other) {
  if (other.cost < best.cost)
    best = other;
}

Found sample(unsigned steps, std::mt19937 &random, const Trial &trial) {
  Found best = walk(trial, replay({}));
  while (steps-- > 0)
    keepBetter(best, walk(trial, uniformly(random)));
  return best;
}

/// Changes one decision at a time and keeps what helps. Where nothing does, it starts anew.
Found climb(unsigned steps, std::mt19937 &random, const Trial &trial) {
  Path current = walk(trial, replay({}));
  Found best = current;
  for (size_t decision = 0, change = 0; steps > 0;) {
    bool stuck = decision >= current.choices.size();
    if (!stuck && static_cast<int>(++change) >= current.counts[decision]) {
      ++decision;
      change = 0;
      continue;
    }
    std::vector<int> choices = current.choices;
    if (!stuck)
      choices[decision] = (choices[decision] + static_cast<int>(change)) % current.counts[decision];
    Path next = walk(trial, stuck ? uniformly(random) : replay(choices));
    --steps;
    if (stuck || next.cost < current.cost) {
      keepBetter(best, current = next);
      decision = change = 0;
    }
  }
  return best;
}

/// Monte Carlo tree search. A cost is exact and only the best one matters, so a node is worth the
/// best leaf beneath it, and no leaf is visited twice.
class TreeSearch {
public:
  explicit TreeSearch(std::mt19937 &random) : random(random) {}

  Found run(unsigned steps, const Trial &trial) {
    Path first = walk(trial, replay({}));
    Found best = first;
    record(first);
    while (steps-- > 0 && !root.exhausted) {
      const Node *at = &root;
      Path path = walk(trial, [&](int options) {
        if (!at)
          return rollOut(options);
        int choice = select(*at);
        at = at->children[choice].get();
        return choice;
      });
      record(path);
      keepBetter(best, path);
    }
    return best;
  }

private:
  struct Node {
    std::vector<std::unique_ptr<Node>> children;
    int visits = 0;
    double least = INFINITY;
    bool exhausted = false;
  };

  /// Below the tree, often the likeliest option.
  int rollOut(int options) { return random() % 4 ? static_cast<int>(random() % options) : 0; }

  double worthOf(const Node &node) const {
    return std::isfinite(node.least) ? root.least / node.least : 0;
  }

  /// The highest upper confidence bound. An untried option is taken to be as good as the average of
  /// its parent and its siblings.
  int select(const Node &node) const {
    double sum = worthOf(node), tried = 1, highest = -1;
    for (const auto &child : node.children)
      if (child) {
        sum += worthOf(*child);
        ++tried;
      }
    int chosen = 0;
    for (int option = 0; option < std::ssize(node.children); ++option) {
      const Node *child = node.children[option].get();
      double prior = 1 / std::sqrt(1.0 + option);
      double bound =
          (child ? worthOf(*child) : sum / tried) +
          kExploration * prior * std::sqrt(node.visits) / (1 + (child ? child->visits : 0));
      if (!(child && child->exhausted) && bound > highest) {
        highest = bound;
        chosen = option;
      }
    }
    return chosen;
  }

  void record(const Path &path) {
    std::vector<Node *> nodes{&root};
    for (size_t depth = 0; depth < path.choices.size(); ++depth) {
      auto &children = nodes.back()->children;
      children.resize(path.counts[depth]);
      std::unique_ptr<Node> &child = children[path.choices[depth]];
      if (!child)
        child = std::make_unique<Node>();
      nodes.push_back(child.get());
    }
    for (; !nodes.empty(); nodes.pop_back()) {
      Node &node = *nodes.back();
      ++node.visits;
      node.least = std::min(node.least, path.cost);
      node.exhausted = std::ranges::all_of(
          node.children, [](const auto &child) { return child && child->exhausted; });
    }
  }

  std::mt19937 &random;
  Node root;
};

} // namespace

Choose replay(std::vector<int> choices) {
  return [choices = std::move(choices), next = size_t{0}](int options) mutable {
    return next < choices.size() ? std::min(choices[next++], options - 1) : 0;
  };
}

Found explore(Strategy strategy, unsigned steps, std::mt19937 random, const Trial &trial) {
  if (strategy == Strategy::Tree)
    return TreeSearch(random).run(steps, trial);
  return (strategy == Strategy::Greedy ? climb : sample)(steps, random, trial);
}

} // namespace luminal::search
