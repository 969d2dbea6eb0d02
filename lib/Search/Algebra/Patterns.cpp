// Matches a rule's left side in the e-graph, and builds its right side.
#include "Rules.h"

namespace luminal::search {

template <typename Bindings>
static auto *lookUp(Bindings &bindings, std::string_view name) {
  auto found = std::find_if(bindings.rbegin(), bindings.rend(),
                            [&](const auto &binding) { return binding.first == name; });
  return found == bindings.rend() ? nullptr : &found->second;
}

TermId Match::operator[](std::string_view variable) const { return *lookUp(terms, variable); }

Label *Match::find(std::string_view op) { return lookUp(labels, op); }

TermId unlessEmpty(Kernel &kernel, int axis, TermId value) {
  TermId any = kernel.holds({kernel.axes()[axis].extent - 1});
  return kernel.select(any, value, kernel.number(kernel[value].type, 0));
}

namespace {

/// An op with operands, or a variable.
struct Pattern {
  std::string_view name;
  std::vector<Pattern> operands;
  /// What it matches. `Constant` for a variable, and for an op that may be absent.
  Op op = Op::Constant;

  static Pattern parse(std::string_view &text) {
    text.remove_prefix(text.find_first_not_of(' '));
    bool isOp = text.starts_with('(');
    text.remove_prefix(isOp);
    Pattern pattern{text.substr(0, text.find_first_of(" )"))};
    text.remove_prefix(pattern.name.size());
    while (isOp && !text.starts_with(')'))
      pattern.operands.push_back(parse(text));
    text.remove_prefix(isOp);
    pattern.op = isOp ? opNamed(pattern.name) : Op::Constant;
    for (auto [name, op] : {std::pair("inner", Op::Sum),
                            {"square", Op::Mul},
                            {"masked", Op::Select},
                            {"widen", Op::Cast},
                            {"narrow", Op::Cast},
                            {"implicit", Op::Cast}})
      pattern.op = isOp && pattern.name == name ? op : pattern.op;
    return pattern;
  }

  bool accepts(const Algebra::Node &form) const {
    const Label &label = form.label;
    if (label.op != op)
      return false;
    if (op == Op::Mul)
      return (name == "square") == (form.operands[0] == form.operands[1]) && !label.isUnfused;
    if (name == "cast")
      return isFloat(label.type);
    if (name == "widen")
      return label.type == ElementType::F32;
    return op != Op::Cast || label.rounding == Rounding::Implicit ||
           (name == "narrow" && label.rounding == Rounding::MayRescale);
  }
};

/// Tries every way, depth first. Each step leaves the match and the goals as it found them.
class Matcher {
public:
  explicit Matcher(Algebra &algebra) : algebra(algebra), match{algebra} {}

  std::vector<Match> run(const Pattern &pattern, TermId term) {
    solve(pattern, term);
    return std::exchange(found, {});
  }

private:
  void next() {
    if (goals.empty())
      return found.push_back(match);
    auto [pattern, term] = goals.back();
    goals.pop_back();
    solve(*pattern, term);
    goals.emplace_back(pattern, term);
  }

  void solve(const Pattern &pattern, TermId term) {
    if (pattern.operands.empty()) {
      const TermId *bound = lookUp(match.terms, pattern.name);
      if (bound && *bound != term)
        return;
      match.terms.emplace_back(pattern.name, term);
      next();
      match.terms.pop_back();
    } else if (pattern.op == Op::Constant) {
      solveOptional(pattern, term);
    } else if (algebra.hasForm(term, pattern.op)) {
      for (Algebra::Node &form : algebra.formsOf(term))
        if (pattern.accepts(form))
          pattern.op == Op::Select ? solveMasked(pattern, form) : solveOperands(pattern, form);
    }
  }

  void solveOperands(const Pattern &pattern, Algebra::Node &form) {
    size_t count = pattern.operands.size();
    match.labels.emplace_back(pattern.name, form.label);
    for (bool swapped : {false, true}) {
      if (swapped && (count == 1 || (pattern.op != Op::Add && pattern.op != Op::Mul)))
        break;
      if (swapped)
        std::swap(form.operands[0], form.operands[1]);
      for (size_t i = count; i-- > 0;)
        goals.emplace_back(&pattern.operands[i], form.operands[i]);
      next();
      goals.resize(goals.size() - count);
    }
    match.labels.pop_back();
  }

  /// The payload of the label that it binds is the side that is kept.
  void solveMasked(const Pattern &pattern, const Algebra::Node &form) {
    for (int side : {1, 2})
      if (algebra.factsOf(form.operands[3 - side]).constant == 0.0) {
        Algebra::Node kept{{Op::Select, form.label.type, side},
                           {form.operands[0], form.operands[side]}};
        solveOperands(pattern, kept);
      }
  }

  /// The label that it binds is the number, or the narrowing cast.
  void solveOptional(const Pattern &pattern, TermId term) {
    auto through = [&](const Label &label, TermId operand) {
      match.labels.emplace_back(pattern.name, label);
      solve(pattern.operands[0], operand);
      match.labels.pop_back();
    };
    solve(pattern.operands[0], term);
    const Kernel &kernel = algebra.kernel;
    if (const Term &narrow = kernel[kernel.narrowed(term)];
        pattern.name == "kept" && narrow.op == Op::Cast && narrow.rounding == Rounding::Implicit)
      through(narrow, algebra.leaderOf(narrow.operands[0]));
    for (int i = 0; pattern.name == "scaled" && kernel[term].op == Op::Mul && i < 2; ++i)
      if (const Term &factor = kernel[kernel[term].operands[i]]; factor.op == Op::Constant)
        through(factor, algebra.leaderOf(kernel[term].operands[1 - i]));
  }

  Algebra &algebra;
  Match match;
  std::vector<std::pair<const Pattern *, TermId>> goals;
  std::vector<Match> found;
};

TermId build(const Pattern &pattern, Match &match) {
  if (pattern.operands.empty())
    return match[pattern.name];
  std::vector<TermId> operands =
      mapToVector(pattern.operands, [&](const Pattern &operand) { return build(operand, match); });
  Kernel &kernel = match.algebra.kernel;
  std::string_view name = pattern.name;
  const Label *matched = match.find(name);
  TermId first = operands.front(), last = operands.back();
  // A sum of nothing is zero even where a factor that left it is not finite. The product may feed
  // a maximum now, so it is never fused.
  if (name == "scale" || name == "nonempty")
    return unlessEmpty(kernel, match.find("sum")->axis(),
                       name == "scale" ? kernel.multiplyUnfused(first, last) : first);
  if (name == "mul" || name == "square" || name == "add")
    return kernel.apply(pattern.op, std::min(first, last), std::max(first, last));
  if (name == "masked") {
    TermId zero = kernel.number(kernel[last].type, 0);
    return matched->payload == 1 ? kernel.select(first, last, zero)
                                 : kernel.select(first, zero, last);
  }
  if (name == "scaled")
    return matched ? kernel.apply(Op::Mul, first, kernel.add(*matched)) : first;
  // What fits the accumulator fits bf16 too, which keeps tensor cores. It need not fit f16.
  if (name == "kept")
    return matched && matched->type == ElementType::BF16
               ? kernel.cast(kernel.cast(first, matched->type, Rounding::Implicit),
                             ElementType::F32)
               : first;
  return kernel.add(*matched, operands);
}

const std::array<Pattern, 2> &sidesOf(const Rule &rule) {
  static const auto kSides = [] {
    std::vector<std::array<Pattern, 2>> sides;
    for (Rule each : allRules())
      sides.push_back({Pattern::parse(each.left), Pattern::parse(each.right)});
    return sides;
  }();
  return kSides[&rule - allRules().data()];
}

} // namespace

bool applyRule(const Rule &rule, Algebra &algebra, Trace *trace) {
  const auto &[left, right] = sidesOf(rule);
  Matcher matcher(algebra);
  std::vector<std::pair<TermId, TermId>> equalities;
  for (TermId term = 0, known = algebra.kernel.size(); term < known; ++term) {
    if (algebra.leaderOf(term) != term)
      continue;
    for (Match &match : matcher.run(left, term)) {
      if (!rule.applies(match))
        continue;
      if (!rule.guard || rule.guard(match))
        equalities.emplace_back(term, build(right, match));
      else if (Refusal refusal{rule.name, match.refusal, term, match.culprit};
               !match.refusal.empty() && std::ranges::count(algebra.refusals, refusal) == 0)
        algebra.refusals.push_back(refusal);
    }
  }
  if (trace)
    for (auto [term, built] : equalities)
      if (built >= algebra.countKnownTerms())
        trace->built.emplace_back(built, rule.name);
  return algebra.equate(equalities);
}

} // namespace luminal::search
