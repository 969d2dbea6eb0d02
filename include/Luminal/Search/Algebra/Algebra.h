// The equivalent forms of one kernel's algebra, held in an e-graph.
#ifndef LUMINAL_SEARCH_ALGEBRA_ALGEBRA_H
#define LUMINAL_SEARCH_ALGEBRA_ALGEBRA_H

#include "Luminal/Search/Algebra/Facts.h"

namespace luminal::search {

/// A rule matched `term`, and its guard found the result unstable.
struct Refusal {
  std::string_view rule, reason;
  TermId term;
  /// The term beneath it that is to blame.
  TermId culprit = kNoTerm;
  bool operator==(const Refusal &) const = default;
};

/// A class goes by the number of its oldest term, so that a rule builds its result with the
/// kernel's own functions, and reads a class's axes from the kernel.
class Algebra {
public:
  using Node = TermGraph::Node;

  explicit Algebra(const Kernel &original);

  Kernel kernel;
  std::vector<Refusal> refusals;

  /// The forms of a term. Their operands are terms that stand for their classes.
  std::vector<Node> formsOf(TermId term) const;
  bool hasForm(TermId term, Op op) const;
  TermId leaderOf(TermId term) const { return leaderOfClass(classOfTerm[term]); }
  /// For the classes that facts name.
  TermId leaderOfClass(int id) const { return termOfClass[graph.find(id)]; }
  const Facts &factsOf(TermId term) const { return graph.facts(classOfTerm[term]); }
  /// Later terms are those that a rule is still building.
  int countKnownTerms() const { return static_cast<int>(classOfTerm.size()); }
  /// By leader: whether some form of `term` is computed from it.
  std::vector<bool> sourcesOf(TermId term) const;
  /// Each pair is two equal terms. False if that was all known.
  bool equate(const std::vector<std::pair<TermId, TermId>> &equalities);

  enum Goal : uint8_t {
    /// The fewest reductions that wait for one another, and then the least work.
    FewestPasses,
    /// The same, where a fold on tensor cores counts as little work.
    FewestPassesOnTensorCores,
    /// The least work, with nothing online.
    LeastWork,
  };
  /// `chosen` gets the nodes that the form is made of, as `formsOf` gives them.
  Kernel extract(Goal goal, std::vector<Node> *chosen = nullptr) const;

private:
  TermGraph graph;
  std::vector<int> classOfTerm;
  std::vector<TermId> termOfClass;
};

/// Operations, if each term is computed once for each position of its own axes.
double countWork(const Kernel &kernel);

struct Form {
  Kernel kernel;
  /// The rules that had applied when it was extracted.
  std::vector<std::string> rules;
};

/// How the forms came about, for explanations and tests.
struct Trace {
  /// After every rule has run. Its first terms are the given kernel's, with the same numbers.
  std::optional<Algebra> algebra;
  /// For each form, its nodes, whose operands are terms of `algebra->kernel`. The first has none,
  /// and a reordered form that was rewritten further has those of its order.
  std::vector<std::vector<Algebra::Node>> extracted;
  /// The term that a rule built as its right side, and that rule.
  std::vector<std::pair<TermId, std::string>> built;
};

/// The kernel itself, and what each phase of rules makes of it.
std::vector<Form> exploreForms(const Kernel &kernel, Trace *trace = nullptr);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_ALGEBRA_ALGEBRA_H
