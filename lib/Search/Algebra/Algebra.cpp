// Keeps a kernel's terms and their e-graph in step, and extracts.
#include "Luminal/Search/Algebra/Algebra.h"

namespace luminal::search {

Algebra::Algebra(const Kernel &original) : kernel(original) { equate({}); }

std::vector<Algebra::Node> Algebra::formsOf(TermId term) const {
  std::vector<Node> forms = graph.nodes(classOfTerm[term]);
  for (Node &form : forms)
    for (int &operand : form.operands)
      operand = termOfClass[operand];
  return forms;
}

bool Algebra::hasForm(TermId term, Op op) const {
  return std::ranges::any_of(graph.nodes(classOfTerm[term]),
                             [&](const Node &node) { return node.label.op == op; });
}

std::vector<bool> Algebra::sourcesOf(TermId term) const {
  std::vector<bool> seen(kernel.size());
  std::vector<int> pending{classOfTerm[term]};
  while (!pending.empty()) {
    int id = pending.back();
    pending.pop_back();
    if (seen[leaderOfClass(id)])
      continue;
    seen[leaderOfClass(id)] = true;
    for (const Node &node : graph.nodes(id))
      pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return seen;
}

bool Algebra::equate(const std::vector<std::pair<TermId, TermId>> &equalities) {
  auto analyzeNode = [&](const Node &node) { return analyze(kernel, graph, node); };
  for (auto term = static_cast<TermId>(classOfTerm.size()); term < kernel.size(); ++term) {
    Node node{kernel[term], kernel[term].operands};
    for (int &operand : node.operands)
      operand = classOfTerm[operand];
    classOfTerm.push_back(graph.add(std::move(node), analyzeNode));
    termOfClass.resize(graph.size(), term);
  }
  bool changed = false;
  for (auto [a, b] : equalities)
    changed |= graph.merge(classOfTerm[a], classOfTerm[b]);
  graph.rebuild(analyzeNode);
  return changed;
}

/// Whether it is a product of 16-bit factors, which is work for tensor cores.
static bool suitsTensorCores(const Kernel &kernel, Op op, const std::vector<TermId> &operands) {
  return op == Op::Mul && std::ranges::all_of(operands, [&](TermId factor) {
           return kernel[factor].axes != (kernel[operands[0]].axes | kernel[operands[1]].axes) &&
                  kernel.narrowed(factor) != factor;
         });
}

/// An op counts over its operands' axes alone, so a sum inside another is counted as if stored.
static double workOf(const Kernel &kernel, Op op, const std::vector<TermId> &operands,
                     Algebra::Goal goal) {
  AxisSet domain;
  for (TermId operand : operands)
    domain |= kernel[operand].axes;
  double volume = volumeOf(kernel, domain);
  bool isMatmul = isReduction(op) &&
                  suitsTensorCores(kernel, kernel[operands[0]].op, kernel[operands[0]].operands);
  // Shared terms count once for each user, so the several folds of a split need a clear lead.
  constexpr double kOffTensorCores = 1000;
  if (goal == Algebra::FewestPassesOnTensorCores && op == Op::Fold && !isMatmul)
    return kOffTensorCores * volume;
  return (goal == Algebra::LeastWork && op == Op::Sum && isMatmul) ||
                 suitsTensorCores(kernel, op, operands)
             ? volume / kWarpTileSide
             : volume;
}

double countWork(const Kernel &kernel) {
  double work = 0;
  for (TermId id = 0; id < kernel.size(); ++id)
    work += workOf(kernel, kernel[id].op, kernel[id].operands, Algebra::LeastWork);
  return work;
}

Kernel Algebra::extract(Goal goal, std::vector<Node> *chosen) const {
  struct Cost {
    /// Passes, or for the least work, running values.
    int first = 0;
    double work = 0;
    // Sums in another order differ in their last bits, which is no reason to leave the original.
    bool operator<(const Cost &other) const {
      return first != other.first ? first < other.first : work < other.work * (1 - 1e-9);
    }
  };
  std::vector<TermId> terms;
  auto best = graph.extract<Cost>([&](const Node &node, const std::vector<Cost> &operands) {
    Cost cost;
    terms.clear();
    for (size_t i = 0; i < operands.size(); ++i) {
      cost = {std::max(cost.first, operands[i].first), cost.work + operands[i].work};
      terms.push_back(termOfClass[node.operands[i]]);
    }
    Op op = node.label.op;
    bool counts = goal != LeastWork ? isReduction(op) : hasAxis(op) && !isReduction(op);
    return Cost{cost.first + counts, cost.work + workOf(kernel, op, terms, goal)};
  });

  Kernel result = emptyLike(kernel);
  Copier copier(kernel, result);
  std::map<int, TermId> built;
  std::function<TermId(int)> build = [&](int id) {
    id = graph.find(id);
    if (auto found = built.find(id); found != built.end())
      return found->second;
    std::vector<TermId> operands = best[id]->operands;
    if (chosen)
      for (int &operand : chosen->emplace_back(*best[id]).operands)
        operand = termOfClass[operand];
    std::ranges::transform(operands, operands.begin(), build);
    return built[id] = copier.copy(best[id]->label, operands);
  };
  for (TermId store : kernel.stores)
    result.stores.push_back(build(classOfTerm[store]));
  return compact(result);
}

} // namespace luminal::search
