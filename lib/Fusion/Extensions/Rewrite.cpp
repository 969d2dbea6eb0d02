#include "Rewrite.h"

#include "Luminal/Search/Algebra/Algebra.h"
#include "Luminal/Search/RunTimeSizes.h"

namespace luminal::search {
namespace {

double roundedTo(ElementType type, double number) {
  return type == ElementType::F32 ? static_cast<float>(number) : number;
}

/// One pass from the loads to the stores, so that a rule sees what it made of the operands.
class Rewriter {
public:
  Rewriter(const Kernel &original, std::set<TermId> fixed)
      : algebra(original), kernel(algebra.kernel), fixed(std::move(fixed)) {}

  std::optional<Rewritten> run(llvm::ArrayRef<OutsideRule> rules) {
    std::vector<std::string> applied;
    std::vector<TermId> results;
    for (TermId id = 0, count = kernel.size(); id < count; ++id) {
      std::vector<TermId> operands = kernel[id].operands;
      for (TermId &operand : operands)
        operand = results[operand];
      TermId &result = results.emplace_back(kernel.add(Label(kernel[id]), operands));
      if (fixed.contains(id))
        fixed.insert(result);
      for (const OutsideRule &rule : rules)
        if (apply(rule, result) && !llvm::is_contained(applied, rule.name))
          applied.push_back(rule.name);
    }
    if (applied.empty())
      return std::nullopt;
    for (TermId &store : kernel.stores)
      store = results[store];
    Rewritten rewritten{compact(kernel), {}, std::move(applied)};
    rewritten.sizes = renumberSizes(rewritten.kernel);
    return rewritten;
  }

private:
  struct Binding {
    std::map<std::string, TermId> terms;
    int axis = 0;
  };
  using Bindings = std::vector<Binding>;

  bool apply(const OutsideRule &rule, TermId &term) {
    for (const Binding &binding : match(rule.from, term, {})) {
      if (rule.holds && !rule.holds(boundsOf(binding)))
        continue;
      // A variable that varies along the sum cannot leave it.
      TermId built = build(rule.to, binding, kernel[term].type);
      if (built != term && kernel[term].axes.includes(kernel[built].axes)) {
        term = built;
        return true;
      }
    }
    return false;
  }

  std::map<std::string, Bounds> boundsOf(const Binding &binding) {
    algebra.equate({});
    std::map<std::string, Bounds> bounds;
    for (const auto &[name, term] : binding.terms)
      bounds[name] = {algebra.factsOf(term).range.low, algebra.factsOf(term).range.high};
    return bounds;
  }

  Bindings match(const Formula &formula, TermId id, Binding binding) const {
    const Term &term = kernel[id];
    if (!formula.variable.empty()) {
      bool agrees = binding.terms.try_emplace(formula.variable, id).first->second == id;
      return agrees ? Bindings{binding} : Bindings();
    }
    if (term.op != formula.op || !isFloat(term.type))
      return {};
    if (formula.operands.empty())
      return term.real() == roundedTo(term.type, formula.number) ? Bindings{binding} : Bindings();
    if (fixed.contains(id))
      return {};
    if (term.op == Op::Sum)
      binding.axis = term.axis();
    if (formula.operands.size() == 1)
      return match(formula.operands[0], term.operands[0], binding);
    Bindings found;
    for (int first : {0, 1})
      for (const Binding &partial : match(formula.operands[0], term.operands[first], binding))
        llvm::append_range(found, match(formula.operands[1], term.operands[1 - first], partial));
    return found;
  }

  TermId build(const Formula &formula, const Binding &binding, ElementType type) {
    if (!formula.variable.empty())
      return binding.terms.at(formula.variable);
    if (formula.operands.empty())
      return kernel.number(type, roundedTo(type, formula.number));
    std::vector<TermId> operands = mapToVector(
        formula.operands, [&](const Formula &operand) { return build(operand, binding, type); });
    return kernel.add({formula.op, type, formula.op == Op::Sum ? binding.axis : 0}, operands);
  }

  /// Only for the ranges of the terms.
  Algebra algebra;
  Kernel &kernel;
  std::set<TermId> fixed;
};

} // namespace

std::vector<Rewritten> applyOutsideRules(const Kernel &kernel, llvm::ArrayRef<OutsideRule> rules,
                                         const std::set<TermId> &fixed) {
  std::vector<Rewritten> all;
  auto offer = [&](llvm::ArrayRef<OutsideRule> some) {
    if (std::optional<Rewritten> rewritten = Rewriter(kernel, fixed).run(some))
      all.push_back(std::move(*rewritten));
  };
  llvm::for_each(rules, offer);
  // One rule may match only what another has made.
  if (!all.empty() && rules.size() > 1)
    offer(rules);
  return all;
}

void takeFastestRewrite(Imported &imported, Planner &planner) {
  if (imported.rewritten.empty())
    return;
  double cycles = planner.plan(imported.kernel).cycles;
  for (const Rewritten &other : imported.rewritten)
    if (double own = planner.plan(other.kernel).cycles; own < cycles) {
      static_cast<Rewritten &>(imported) = other;
      cycles = own;
    }
  for (const Rewritten &other : imported.rewritten)
    if (other.rules.size() == 1 && !llvm::is_contained(imported.rules, other.rules[0]))
      imported.outweighed.push_back({other.rules[0], planner.plan(other.kernel).cycles, cycles});
}

} // namespace luminal::search
