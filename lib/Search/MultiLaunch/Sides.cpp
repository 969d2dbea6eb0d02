#include "Sides.h"

namespace luminal::search {
namespace {

/// Whether a mask has made a factor of `id` zero. The dialect lets a contraction drop such a term,
/// whatever its other factors are.
bool isMaskedProduct(Draft &draft, TermId id, Replacements &known) {
  if (TermId masked = simplified(draft, id, known); numberOf(draft[masked]) == 0.0)
    return masked != id;
  Term term = draft[id];
  return (term.op == Op::Mul || term.op == Op::Cast) &&
         std::ranges::any_of(term.operands,
                             [&](TermId factor) { return isMaskedProduct(draft, factor, known); });
}

std::optional<TermId> termsBeside(Draft &draft, TermId reduction, const Edge &edge, bool before) {
  Term term = draft[reduction], written = draft[term.operands[0]];
  Replacements known{{edge.comparison, draft.number(ElementType::I1, before == edge.holdsBefore)}};
  if (term.op == Op::Sum && written.op == Op::Mul &&
      isMaskedProduct(draft, term.operands[0], known))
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

TermId uniformSide(Draft &draft, const Label &kind, const Side &side, const Index &edge,
                   const Index &length) {
  return draft.select(draft.holds({side.before ? edge - 1 : length - 1 - edge}), side.terms,
                      neutralOf(draft, kind));
}

TermId neutralOf(Kernel &kernel, const Label &reduction) {
  ElementType type = reduction.type;
  // Adding -0 changes no number, so LLVM drops it where it knows the mask.
  return reduction.op == Op::Sum ? kernel.number(type, -0.0) : lowestOf(kernel, type);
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
