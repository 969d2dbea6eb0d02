#include "Sides.h"

#include <cmath>

namespace luminal::search {
namespace {

/// The value of a pointwise op on constants, where it is the same in every type.
std::optional<double> fold(const Kernel &kernel, const Term &term) {
  std::vector<double> numbers;
  for (TermId operand : term.operands)
    if (std::optional<double> number = numberOf(kernel[operand]))
      numbers.push_back(*number);
  auto isUnit = [](double number) { return number == 0 || std::abs(number) == 1; };
  if (term.op == Op::Mul && !isFloat(term.type) && std::ranges::count(numbers, 0))
    return 0;
  if (numbers.size() < term.operands.size() || numbers.empty())
    return std::nullopt;
  double a = numbers.front(), b = numbers.back();
  if (term.op == Op::Cast && (isUnit(a) || (isFloat(term.type) && std::isinf(a))))
    return term.type == ElementType::I1 ? a != 0 : a;
  if (term.op == Op::Exp2 && a == -INFINITY)
    return 0;
  if (term.op == Op::LessThan && isUnit(a) && isUnit(b))
    return a < b;
  if (term.op == Op::Add && isUnit(a) && isUnit(b))
    return term.type == ElementType::I1 ? std::max(a, b) : a + b;
  if (term.op == Op::Mul && (isUnit(a) || isUnit(b)) && (isFloat(term.type) || isUnit(a * b)))
    return a * b;
  return std::nullopt;
}

/// `id` with the constants in `known` put in and folded.
TermId simplified(Draft &draft, TermId id, Draft::Replacements &known) {
  if (auto found = known.find(id); found != known.end())
    return found->second;
  Term term = draft[id];
  if (!isPointwise(term))
    return id;
  for (TermId &operand : term.operands)
    operand = simplified(draft, operand, known);
  if (term.operands == draft[id].operands)
    return known[id] = id;
  if (term.op == Op::Select)
    return known[id] = draft.select(term.operands[0], term.operands[1], term.operands[2]);
  if (std::optional<double> number = fold(draft, term))
    return known[id] = draft.number(term.type, *number);
  for (int i = 0; i < 2 && term.op == Op::Mul; ++i)
    if (numberOf(draft[term.operands[i]]) == 1.0)
      return known[id] = term.operands[1 - i];
  return known[id] = draft.add(term, term.operands);
}

std::optional<TermId> termsBeside(Draft &draft, TermId reduction, const Edge &edge, bool before) {
  Term term = draft[reduction], written = draft[term.operands[0]];
  Draft::Replacements known{
      {edge.comparison, draft.number(ElementType::I1, before == edge.holdsBefore)}};
  // The dialect lets a contraction drop a term that a mask made zero, whatever its other factor.
  if (term.op == Op::Sum && written.op == Op::Mul)
    for (TermId factor : written.operands)
      if (TermId masked = simplified(draft, factor, known);
          masked != factor && numberOf(draft[masked]) == 0.0)
        return std::nullopt;
  TermId terms = simplified(draft, term.operands[0], known), neutral = neutralOf(draft, term);
  bool isZeroSum = term.op == Op::Sum && numberOf(draft[terms]) == 0.0;
  return terms == neutral || isZeroSum ? std::nullopt : std::optional(terms);
}

} // namespace

std::vector<Side> sidesOf(Draft &draft, const Scan &scan) {
  std::vector<Side> sides;
  for (bool before : {true, false})
    if (std::optional<TermId> terms = termsBeside(draft, scan.reduction, scan.edge, before))
      sides.push_back({*terms, before});
  return sides;
}

bool isUniform(const Kernel &kernel, const Label &kind, const Side &side) {
  return kind.op == Op::Max && !kernel[side.terms].axes.contains(kind.axis());
}

TermId maskedReduction(Draft &draft, const Label &kind, int axis, const Side &side,
                       const Index &edge) {
  TermId own = positionOf(draft, Index::variable(axis)), other = positionOf(draft, edge);
  if (draft[own].type != draft[other].type)
    own = draft.cast(own, ElementType::I64), other = draft.cast(other, ElementType::I64);
  TermId isBefore = draft.apply(Op::LessThan, own, other), neutral = neutralOf(draft, kind);
  return draft.add({kind.op, kind.type, axis},
                   {side.before ? draft.select(isBefore, side.terms, neutral)
                                : draft.select(isBefore, neutral, side.terms)});
}

TermId neutralOf(Kernel &kernel, const Label &reduction) {
  ElementType type = reduction.type;
  // Adding -0 changes no number, so LLVM drops it where it knows the mask.
  if (reduction.op == Op::Sum || type == ElementType::I1)
    return kernel.number(type, -0.0);
  return kernel.number(type, isFloat(type) ? -INFINITY : -std::ldexp(1.0, 8 * bytesOf(type) - 1));
}

TermId combine(Kernel &kernel, const Label &reduction, std::optional<TermId> a, TermId b) {
  ElementType type = reduction.type;
  if (!a)
    return b;
  if (reduction.op == Op::Sum || type == ElementType::I1)
    return kernel.apply(Op::Add, *a, b);
  TermId larger = kernel.select(kernel.apply(Op::LessThan, b, *a), *a, b);
  if (!isFloat(type))
    return larger;
  // That keeps a NaN in `b` alone. Any other `a` is below 1 or above 0.
  TermId below = kernel.apply(Op::LessThan, *a, kernel.number(type, 1));
  TermId above = kernel.apply(Op::LessThan, kernel.number(type, 0), *a);
  return kernel.select(kernel.apply(Op::Add, below, above), larger, *a);
}

TermId positionOf(Kernel &kernel, const Index &index) {
  ElementType type =
      kernel.ranges().bounds(index).fitsInt32() ? ElementType::I32 : ElementType::I64;
  return kernel.addAccess({Op::Position, type}, {-1, index}, {});
}

} // namespace luminal::search
