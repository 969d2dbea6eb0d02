#include "Draft.h"

#include <cmath>

namespace luminal::search {

AxisSet parallelAxes(const Kernel &kernel) {
  AxisSet stored;
  for (TermId store : kernel.stores)
    stored |= kernel[store].axes;
  return stored - kernel.reducedAxes();
}

double longestOf(const Index &extent) {
  // No buffer is much longer than this, however many sizes multiply.
  double longest = 0;
  for (const auto &[product, coefficient] : extent.terms()) {
    double most = 1;
    for (const Index::Factor &factor : product)
      most = std::max(
          most, factor.quotient
                    ? longestOf(factor.quotient->dividend) /
                          static_cast<double>(factor.quotient->divisor.asConstant().value_or(1))
                    : kMaxSize);
    longest += most * static_cast<double>(std::max<int64_t>(coefficient, 0));
  }
  return longest;
}

AxisSet unboundedAxes(const Kernel &kernel) {
  AxisSet unbounded;
  for (int axis = 0; axis < kernel.rank(); ++axis)
    if (const Index &extent = kernel.axes()[axis].extent;
        !extent.asConstant() && longestOf(extent) > kLongAxis)
      unbounded.insert(axis);
  return unbounded;
}

TermId Draft::replaced(TermId id, Replacements &known) {
  if (auto found = known.find(id); found != known.end())
    return found->second;
  Term term = (*this)[id];
  for (TermId &operand : term.operands)
    operand = replaced(operand, known);
  return known[id] = add(term, term.operands);
}

void Draft::replaceInStores(Replacements &known) {
  for (TermId &store : stores)
    store = replaced(store, known);
}

std::vector<TermId> Draft::at(std::vector<TermId> ids, int axis, const Index &position,
                              const std::vector<Index> &guards) {
  Copier copier(*this, *this, {{axis, position}});
  Replacements moved;
  std::function<TermId(TermId)> move = [&](TermId id) {
    // This also leaves alone a reduction that binds the axis for itself.
    if (!(*this)[id].axes.contains(axis))
      return id;
    if (auto found = moved.find(id); found != moved.end())
      return found->second;
    Term term = (*this)[id];
    for (TermId &operand : term.operands)
      operand = move(operand);
    if (term.op == Op::Select)
      return moved[id] = select(term.operands[0], term.operands[1], term.operands[2]);
    if (!hasAccess(term.op))
      return moved[id] = add(term, term.operands);
    Access access = accessOf(term);
    access.offset = copier.substitute(access.offset);
    access.domain = copier.substitute(access.domain);
    for (Index &condition : access.conditions)
      condition = copier.substitute(condition);
    auto fails = [&](const Index &condition) { return ranges().bounds(condition).high < 0; };
    if (term.op == Op::Holds && std::ranges::any_of(access.conditions, fails))
      return moved[id] = number(ElementType::I1, 0);
    if (access.buffer >= 0)
      access.conditions.insert(access.conditions.end(), guards.begin(), guards.end());
    auto value = term.op == Op::Store ? std::optional(term.operands[0]) : std::nullopt;
    return moved[id] = addAccess(term, access, indicesOf(term), value);
  };
  for (TermId &id : ids)
    id = move(id);
  return ids;
}

TermId Draft::keep(TermId value, const std::vector<int> &order, int launch) {
  ElementType type = (*this)[value].type;
  Access access = addBuffer(type, order);
  launches[launch].push_back(addAccess({Op::Store, type}, access, {}, value));
  return addAccess({Op::Load, type}, access, {});
}

int Draft::addZeros(ElementType type, const Index &elements, int launch) {
  Access access = addBuffer(type, {addAxis({elements})});
  launches[launch].push_back(addAccess({Op::Store, type}, access, {}, number(type, 0)));
  return access.buffer;
}

void Draft::planForLongInputs() {
  constexpr double kManyResults = 1 << 20;
  if (typicalSize == kTypicalSize)
    typicalSize *= std::max(1.0, std::floor(kManyResults / volumeOf(*this, parallelAxes(*this))));
}

std::vector<Kernel> Draft::finish() {
  launches[INT32_MAX] = stores;
  std::vector<Kernel> kernels;
  for (const auto &[number, launch] : launches) {
    stores = launch;
    kernels.push_back(compact(*this));
  }
  return kernels;
}

} // namespace luminal::search
