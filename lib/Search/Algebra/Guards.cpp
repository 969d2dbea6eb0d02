// Finds a maximum that the program replaces where it is not finite, as in `isfinite(m) ? m : 0`.
// The test has many spellings, so it is evaluated for each class of floats and not matched.
#include "Luminal/Search/Algebra/Facts.h"

#include <cfloat>

namespace luminal::search {
namespace {

constexpr int kDeepestTest = 16;

bool isOnly(Range range, double number) { return range == Range{number, number}; }

Range negated(Range range) { return {-range.high, -range.low}; }

/// What terms of one maximum and numbers give while that maximum is in a range. Both ends are NaN
/// for a NaN. Nothing if a comparison could go either way, or an op might round.
struct Evaluator {
  const TermGraph &graph;
  const Statistic &maximum;
  Range given;

  std::optional<Range> evaluate(int id, int depth) const {
    const Facts &facts = graph.facts(id);
    for (const Statistic &own : facts.statistics)
      if (own.kind == Statistic::Maximum && !own.replaced.any() && own.axis == maximum.axis &&
          graph.find(own.of) == graph.find(maximum.of) && std::abs(own.factor) == 1)
        return own.factor > 0 ? given : negated(given);
    return depth < kDeepestTest ? evaluate(graph.nodes(id).front(), depth + 1) : std::nullopt;
  }

  std::optional<Range> evaluate(const TermGraph::Node &node, int depth) const {
    const auto &[label, operands] = node;
    if (std::optional<double> number = numberOf(label))
      return Range{*number, *number};
    std::optional<Range> a =
        operands.empty() || label.op > Op::Select ? std::nullopt : evaluate(operands[0], depth);
    if (!a)
      return a;
    if (label.op == Op::Select)
      return evaluate(operands[a->low != 0 ? 1 : 2], depth);
    if (label.op == Op::Cast)
      return isExactCast(label.type, operands[0]) ? a : std::nullopt;
    std::optional<Range> b = operands.size() == 2 ? evaluate(operands[1], depth) : std::nullopt;
    if (b && label.op == Op::LessThan) {
      bool mayHold = a->low < b->high && graph.find(operands[0]) != graph.find(operands[1]);
      return !mayHold ? Range{0, 0} : a->high < b->low ? std::optional(Range{1, 1}) : std::nullopt;
    }
    if (!b || (label.op != Op::Add && label.op != Op::Mul))
      return std::nullopt;
    for (auto [value, number] : {std::pair(*a, *b), {*b, *a}})
      if (isOnly(number, label.op == Op::Mul) || (label.type == ElementType::I1 && value == number))
        return value;
      else if (label.op == Op::Mul && isOnly(number, -1))
        return negated(value);
    return std::nullopt;
  }

  /// A value that is not finite is so in every type, and `given` stands for those of the maximum's.
  bool isExactCast(ElementType type, int source) const {
    ElementType from = graph.facts(source).exactIn;
    return isFloat(type) && isFloat(from) && (type == from || bytesOf(type) > bytesOf(from));
  }
};

} // namespace

std::optional<Statistic> findGuardedMaximum(const TermGraph &graph, const TermGraph::Node &choice) {
  int kept = graph.facts(choice.operands[1]).constant ? 2 : 1;
  const std::vector<Statistic> &known = graph.facts(choice.operands[kept]).statistics;
  auto maximum = std::ranges::find(known, Statistic::Maximum, &Statistic::kind);
  if (maximum == known.end() || !graph.facts(choice.operands[3 - kept]).constant)
    return std::nullopt;

  double largest = graph.facts(maximum->of).exactIn == ElementType::F64 ? DBL_MAX : FLT_MAX;
  Range positive{DBL_TRUE_MIN, largest};
  for (Range finite : {negated(positive), Range{0, 0}, positive})
    if (std::optional<Range> mask =
            Evaluator{graph, *maximum, finite}.evaluate(choice.operands[0], 0);
        !mask || !isOnly(*mask, kept == 1))
      return std::nullopt;

  Statistic guarded = *maximum;
  for (auto [special, isReplaced] : {std::pair(-INFINITY, &guarded.replaced.minusInfinity),
                                     {INFINITY, &guarded.replaced.infinity},
                                     {NAN, &guarded.replaced.nan}}) {
    std::optional<Range> value = Evaluator{graph, *maximum, {special, special}}.evaluate(choice, 0);
    if (!value)
      return std::nullopt;
    *isReplaced = std::isfinite(value->low);
    bool isKept =
        std::isnan(special) ? std::isnan(value->low) : isOnly(*value, special * maximum->factor);
    if (!*isReplaced && !isKept)
      return std::nullopt;
  }
  return guarded;
}

} // namespace luminal::search
