// Sums over packed and grouped operands.
//
// Where a byte holds two weights and 64 weights share a scale, a sum over k loads at k / 2 and at
// k / 64, an element at a time. With k = 64 g + 2 b + h it is a sum over g of one sum over b for
// each h: bytes are read once and in vectors, each h knows its half, and a scale is read once.
#include "Rules.h"

namespace luminal::search {
namespace {

/// Runs up to this long are written out, and longer ones become a sum of their own.
constexpr int64_t kMostUnrolled = 8;

/// The lengths of the runs along `axis` in which some load stays at one element.
std::set<int64_t> findRuns(const Kernel &form, int axis) {
  std::set<int64_t> runs;
  for (TermId id = 0; id < form.size(); ++id) {
    if (form[id].op != Op::Load || form.accessOf(form[id]).offset.strideOf(axis) != 0)
      continue;
    std::set<int64_t> own;
    for (auto [divided, divisor] : form.accessOf(form[id]).offset.dividedAxes())
      if (divided == axis)
        own.insert(divisor);
    if (!own.empty() && *own.begin() > 1 && form.axes()[axis].extent.isMultipleOf(*own.begin()))
      runs.insert(*own.begin());
  }
  return runs;
}

/// Whether only sums run over `axis`, and their terms are pointwise along it.
bool isOnlySummed(const Kernel &form, int axis) {
  std::vector<bool> beneath(form.size());
  for (TermId id = form.size() - 1; id >= 0; --id) {
    const Term &term = form[id];
    bool reduces = hasAxis(term.op) && term.axis() == axis;
    if (reduces ? term.op != Op::Sum || beneath[id] : hasAxis(term.op) && term.axes.contains(axis))
      return false;
    for (TermId operand : term.operands)
      beneath[operand] = beneath[operand] || beneath[id] || reduces;
  }
  return true;
}

std::vector<Kernel> regroup(const Kernel &form, int axis, int64_t unrolled, int64_t group) {
  Draft draft(form);
  Index extent = form.axes()[axis].extent, start;
  std::optional<int> outer;
  if (group > 0) {
    outer = draft.addAxis({form.ranges().floorDiv(extent, group)});
    start = Index::variable(*outer) * group;
    extent = group;
  }
  int inner = draft.addAxis({form.ranges().floorDiv(extent, unrolled)});
  start = start + Index::variable(inner) * unrolled;

  Replacements sums;
  for (TermId id = 0; id < form.size(); ++id) {
    const Term &sum = form[id];
    if (sum.op != Op::Sum || sum.axis() != axis)
      continue;
    TermId total = -1;
    for (int step = 0; step < unrolled; ++step) {
      Label label = sum;
      label.payload = inner;
      label.exclusiveId = step == 0 && !outer ? sum.exclusiveId : 0;
      TermId part = draft.add(label, draft.at(sum.operands, axis, start + step));
      total = step == 0 ? part : draft.apply(Op::Add, total, part);
    }
    sums[id] = outer ? draft.add({Op::Sum, sum.type, *outer, sum.exclusiveId}, {total}) : total;
  }
  draft.replaceInStores(sums);
  return draft.finish();
}

} // namespace

Offers unpackSums(const Kernel &form, const Kernel &) {
  for (int axis : form.reducedAxes()) {
    std::set<int64_t> runs = findRuns(form, axis);
    if (runs.empty() || !isOnlySummed(form, axis))
      continue;
    int64_t unrolled = *runs.begin() <= kMostUnrolled ? *runs.begin() : 1;
    auto group = std::ranges::find_if(
        runs, [&](int64_t run) { return run > unrolled && run % unrolled == 0; });
    Offers offers;
    if (unrolled > 1)
      offers.push_back(regroup(form, axis, unrolled, 0));
    if (group != runs.end())
      offers.push_back(regroup(form, axis, unrolled, *group));
    return offers;
  }
  return {};
}

} // namespace luminal::search
