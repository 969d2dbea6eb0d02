// Runs a static kernel's terms in doubles or floats, with tiles of one position.
#ifndef LUMINAL_TEST_UNIT_SEARCH_INTERPRETER_H
#define LUMINAL_TEST_UNIT_SEARCH_INTERPRETER_H

#include "Luminal/Kernel/Kernel.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace luminal::search {

using Memory = std::vector<std::vector<double>>;

struct Interpreter {
  using Position = std::map<int, int64_t>;
  const Kernel &kernel;
  Memory memory;
  bool roundsToFloat = false;
  std::map<std::pair<TermId, Position>, double> known;
  std::map<std::tuple<TermId, bool, Position>, double> prefixes;

  double rounded(double value) const { return roundsToFloat ? static_cast<float>(value) : value; }
  static double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }

  static int64_t valueOf(const Index &index, const Position &at) {
    return Ranges().substitute(index, [&](int axis) { return Index(at.at(axis)); }).constantTerm();
  }

  bool holds(const Term &term, const Position &at) const {
    return std::ranges::all_of(kernel.accessOf(term).conditions,
                               [&](const Index &condition) { return valueOf(condition, at) >= 0; });
  }

  double &element(const Term &term, const Position &at) {
    return memory.at(kernel.accessOf(term).buffer).at(valueOf(kernel.accessOf(term).offset, at));
  }

  double reduce(const Term &term, Position at) {
    const Axis &axis = kernel.axes()[term.axis()];
    bool adds = term.op != Op::Max;
    double total = adds ? 0 : -INFINITY;
    int64_t &step = at[term.axis()];
    for (step = 0; step < axis.extent.constantTerm() && valueOf(axis.limit, at) >= 0; ++step) {
      if (term.op == Op::Fold)
        total = rounded(total * evaluate(term.operands[1], at));
      double next = evaluate(term.operands[0], at);
      total = adds ? rounded(total + next) : larger(total, next);
    }
    return total;
  }

  /// The sum or the maximum of the term's operand over the first `count` positions of its axis.
  double prefix(const Term &term, bool adds, int64_t count, Position at) {
    if (count == 0)
      return adds ? 0 : -INFINITY;
    at[term.axis()] = count - 1;
    std::tuple key(term.operands[0], adds, at);
    if (auto found = prefixes.find(key); found != prefixes.end())
      return found->second;
    double before = prefix(term, adds, count - 1, at), next = evaluate(term.operands[0], at);
    return prefixes[key] = adds ? before + next : larger(before, next);
  }

  double soFar(const Term &term, const Position &at) {
    int64_t count = at.at(term.axis()) + (term.op == Op::RunningMax || term.op == Op::RunningMean);
    if (term.op == Op::RunningMax || term.op == Op::PreviousMax)
      return prefix(term, false, count, at);
    count = std::max<int64_t>(count, 1);
    return prefix(term, true, count, at) / static_cast<double>(count);
  }

  double compute(const Term &term, const Position &at) {
    auto operand = [&](int number) { return evaluate(term.operands[number], at); };
    switch (term.op) {
    case Op::Constant:
      return isFloat(term.type) ? term.real() : static_cast<double>(term.payload);
    case Op::Holds:
      return holds(term, at);
    case Op::Load:
      return holds(term, at) ? element(term, at) : 0;
    case Op::Position:
      return static_cast<double>(valueOf(kernel.accessOf(term).offset, at));
    case Op::Cast:
      return operand(0);
    case Op::Log2:
      return std::log2(operand(0));
    case Op::Sin:
      return std::sin(operand(0));
    case Op::Sqrt:
      return std::sqrt(operand(0));
    case Op::Divide:
      return operand(0) / operand(1);
    case Op::Exp2:
      return std::exp2(operand(0));
    case Op::Recip:
      return 1 / operand(0);
    case Op::Add:
      return operand(0) + operand(1);
    case Op::Mul:
      return operand(0) * operand(1);
    case Op::LessThan:
      return operand(0) < operand(1);
    case Op::Select:
      return operand(operand(0) != 0 ? 1 : 2);
    default:
      if (!hasAxis(term.op) || term.op == Op::FoldMax || isPrefix(term.op))
        throw std::invalid_argument("the interpreter lacks this op");
      return isReduction(term.op) ? reduce(term, at) : soFar(term, at);
    }
  }

  double evaluate(TermId id, Position at) {
    // A reduction's limit may depend on any axis but its own.
    if (isReduction(kernel[id].op))
      at.erase(kernel[id].axis());
    if (auto found = known.find({id, at}); found != known.end())
      return found->second;
    return known[{id, at}] = rounded(compute(kernel[id], at));
  }

  void store(const Term &term, AxisSet left, Position at) {
    if (left.empty()) {
      element(term, at) = evaluate(term.operands[0], at);
      return;
    }
    int axis = left.first();
    for (at[axis] = 0; at[axis] < kernel.axes()[axis].extent.constantTerm(); ++at[axis])
      store(term, left.without(axis), at);
  }
};

inline Memory interpret(const Kernel &kernel, const Memory &memory, bool roundsToFloat = false) {
  Interpreter interpreter{kernel, memory, roundsToFloat};
  for (TermId store : kernel.stores)
    interpreter.store(kernel[store], kernel[store].axes, {});
  return interpreter.memory;
}

} // namespace luminal::search

#endif // LUMINAL_TEST_UNIT_SEARCH_INTERPRETER_H
