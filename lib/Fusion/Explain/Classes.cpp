// A kernel's e-graph: the rules that it refused, and its classes as the page draws them.
#include "Parts.h"

#include "Luminal/Search/Algebra/Algebra.h"
#include "Luminal/Search/Axes.h"

using llvm::json::Array;
using llvm::json::Object;

namespace luminal::search {
namespace {

std::string describeOp(const Label &label) {
  if (label.op == Op::Constant)
    return isFloat(label.type) ? describeReal(label.real()) : std::to_string(label.payload);
  if (label.op == Op::Size)
    return nameOfVariable(static_cast<int>(label.payload));
  return nameOf(label.op) + (hasAxis(label.op) ? " over " + nameOfVariable(label.axis()) : "");
}

std::string describeAccess(const Label &label, const Access &access) {
  std::string text = label.op == Op::Holds ? "" : "[" + access.offset.str() + "] ";
  for (const Index &condition : access.conditions)
    text += (&condition == access.conditions.data() ? "if " : "and ") + condition.str() + " >= 0 ";
  return llvm::StringRef(text).rtrim().str();
}

/// Choosing axes copies each term with its operands in order, so the two are walked side by side.
std::map<TermId, TermId> pairTerms(const Kernel &from, const Kernel &to) {
  std::map<TermId, TermId> pairs;
  std::vector<std::pair<TermId, TermId>> pending;
  for (auto [own, other] : llvm::zip(from.stores, to.stores))
    pending.emplace_back(own, other);
  while (!pending.empty()) {
    auto [own, other] = pending.back();
    pending.pop_back();
    if (pairs.emplace(own, other).second && from[own].op == to[other].op &&
        from[own].operands.size() == to[other].operands.size())
      for (auto [operand, copy] : llvm::zip(from[own].operands, to[other].operands))
        pending.emplace_back(operand, copy);
  }
  return pairs;
}

class ClassWriter {
public:
  ClassWriter(const Algebra &algebra, const Trace &trace, int originalTerms, size_t form)
      : algebra(algebra), kernel(algebra.kernel) {
    for (TermId term = 0; term < originalTerms; ++term)
      original.insert(nodeOf(term));
    for (const Algebra::Node &node : form ? trace.extracted[form] : std::vector<Algebra::Node>())
      extracted.insert(canonical(node));
    if (form == 0)
      extracted = original;
    for (const auto &[term, rule] : trace.built)
      if (!original.contains(nodeOf(term)))
        rules.try_emplace(nodeOf(term), rule);
    findReachable();
  }

  std::optional<int> classOf(TermId term) const {
    auto found = numbers.find(algebra.leaderOf(term));
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }

  Object write() const {
    Array classes, axes;
    for (auto [leader, number] : numbers) {
      auto nodes = mapToVector(algebra.formsOf(leader),
                               [&](const Algebra::Node &node) { return write(canonical(node)); });
      std::string type = nameOf(kernel[leader].type);
      for (int axis : kernel[leader].axes)
        type += (axis == kernel[leader].axes.first() ? " along " : ", ") + nameOfVariable(axis);
      classes.push_back(Object{{"type", type}, {"nodes", nodes}});
    }
    for (auto [number, axis] : llvm::enumerate(kernel.axes()))
      axes.push_back(nameOfVariable(static_cast<int>(number)) + " < " + axis.extent.str());
    return Object{{"classes", std::move(classes)},
                  {"axes", std::move(axes)},
                  {"stores", classesOf(kernel.stores)}};
  }

private:
  Algebra::Node canonical(Algebra::Node node) const {
    for (TermId &operand : node.operands)
      operand = algebra.leaderOf(operand);
    return node;
  }
  Algebra::Node nodeOf(TermId term) const {
    return canonical({kernel[term], kernel[term].operands});
  }

  /// A rule that gives up halfway leaves terms that nothing uses.
  void findReachable() {
    for (std::vector<TermId> pending = kernel.stores; !pending.empty();) {
      TermId leader = algebra.leaderOf(pending.back());
      pending.pop_back();
      if (numbers.try_emplace(leader).second)
        for (const Algebra::Node &node : algebra.formsOf(leader))
          llvm::append_range(pending, node.operands);
    }
    int next = 0;
    for (auto &entry : numbers)
      entry.second = next++;
  }

  std::vector<int> classesOf(const std::vector<TermId> &terms) const {
    return mapToVector(terms, [&](TermId term) { return numbers.at(algebra.leaderOf(term)); });
  }

  llvm::json::Value write(const Algebra::Node &node) const {
    Object json{{"op", describeOp(node.label)},
                {"operands", classesOf(node.operands)},
                {"original", original.contains(node)},
                {"extracted", extracted.contains(node)}};
    if (hasAccess(node.label.op)) {
      const Access &access = kernel.accessOf(node.label);
      json["detail"] = describeAccess(node.label, access);
      if (access.buffer >= 0)
        json["buffer"] = access.buffer;
    }
    if (auto rule = rules.find(node); rule != rules.end())
      json["rule"] = rule->second;
    return json;
  }

  const Algebra &algebra;
  const Kernel &kernel;
  std::set<Algebra::Node> original, extracted;
  std::map<Algebra::Node, std::string> rules;
  /// The page's number for each class, by its leader.
  std::map<TermId, int> numbers;
};

} // namespace

std::map<TermId, int> explainAlgebra(const Decision &decision, bool isForPage,
                                     llvm::function_ref<std::string(TermId)> nameOf,
                                     ExplainedKernel &kernel) {
  // The search keeps no e-graph, and saturating gives the same one again.
  Kernel choice = chooseAxes(decision.imported.kernel)[decision.plan->axes];
  Trace trace;
  exploreForms(choice, &trace);
  const Algebra &algebra = trace.algebra ? *trace.algebra : trace.algebra.emplace(choice);
  std::map<TermId, TermId> pairs = pairTerms(decision.imported.kernel, choice);
  std::set<std::pair<std::string_view, std::string_view>> told;
  for (const auto &refusal : algebra.refusals) {
    if (!told.emplace(refusal.rule, refusal.reason).second)
      continue;
    // A term that a rule built is in the class of one that the program has.
    std::string name;
    for (TermId blamed : {refusal.culprit, refusal.term})
      for (auto [imported, chosen] : pairs)
        if (name.empty() && blamed != kNoTerm &&
            algebra.leaderOf(chosen) == algebra.leaderOf(blamed))
          name = nameOf(imported);
    kernel.refusedRules.push_back(
        concat(refusal.rule, ": ", refusal.reason, name.empty() ? "" : "; see ", name));
  }
  if (!isForPage)
    return {};

  ClassWriter writer(algebra, trace, choice.size(), decision.plan->form);
  kernel.egraph = writer.write();
  std::map<TermId, int> classes;
  for (auto [imported, chosen] : pairs)
    if (std::optional<int> number = writer.classOf(chosen))
      classes[imported] = *number;
  return classes;
}

} // namespace luminal::search
