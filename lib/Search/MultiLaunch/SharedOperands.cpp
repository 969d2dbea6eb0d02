// Matmuls of different widths that share an operand.
//
// Results of equal width share an axis already (Axes.cpp). Axes of different widths would multiply
// on the grid, and blocks would repeat one another. So the wide results are cut into slices of one
// width, and a block computes the same columns of every slice from one tile of the operand.
#include "Rules.h"

#include <numeric>

namespace luminal::search {
namespace {

/// Each slice has totals of its own in every thread.
constexpr int64_t kMostSlices = 12;
/// With more rows than this each matmul fills the chip by itself.
constexpr double kMostRows = 512;

/// The parallel axes of constant extent that some stores have and others lack.
AxisSet findColumns(const Kernel &form) {
  AxisSet common = form[form.stores[0]].axes, columns;
  for (TermId store : form.stores)
    common = common & form[store].axes;
  for (int axis : parallelAxes(form) - common)
    if (form.axes()[axis].extent.asConstant() &&
        std::ranges::none_of(form.stores, [&](TermId store) {
          return form[store].axes.contains(axis) && !(form[store].axes & columns).empty();
        }))
      columns.insert(axis);
  return columns;
}

/// Whether one load lies beneath sums along each of `columns`, and has none of them itself.
bool shareOperand(const Kernel &form, AxisSet columns) {
  std::vector<AxisSet> summedAlong(form.size());
  for (TermId id = form.size() - 1; id >= 0; --id) {
    const Term &term = form[id];
    if (term.op == Op::Load && (term.axes & columns).empty() && summedAlong[id].includes(columns))
      return true;
    for (TermId operand : term.operands)
      summedAlong[operand] |= term.op == Op::Sum ? summedAlong[id] | term.axes : summedAlong[id];
  }
  return false;
}

} // namespace

Offers sliceToOneWidth(const Kernel &form, const Kernel &) {
  AxisSet columns = findColumns(form);
  if (columns.size() < 2 || volumeOf(form, parallelAxes(form) - columns) > kMostRows ||
      !shareOperand(form, columns))
    return {};
  std::vector<int64_t> widths =
      mapToVector(columns, [&](int axis) { return form.axes()[axis].extent.constantTerm(); });
  auto countSlices = [&](int64_t width) {
    int64_t count = 0;
    for (int64_t each : widths)
      count += divideUp(each, width);
    return count;
  };
  // Failing a width that divides them all, the last slice of each is ragged.
  int64_t width = std::reduce(widths.begin(), widths.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
  if (countSlices(width) > kMostSlices)
    width = std::ranges::min(widths);
  while (countSlices(width) > kMostSlices && width < std::ranges::max(widths))
    width *= 2;

  Draft draft(form);
  Index column = Index::variable(draft.addAxis({width}));
  std::erase_if(draft.stores, [&](TermId id) { return !(form[id].axes & columns).empty(); });
  for (int axis : columns) {
    std::vector<TermId> stores = form.stores;
    std::erase_if(stores, [&](TermId id) { return !form[id].axes.contains(axis); });
    int64_t extent = form.axes()[axis].extent.constantTerm();
    for (int64_t start = 0; start < extent; start += width)
      for (TermId slice : draft.at(stores, axis, column + start, {extent - 1 - start - column}))
        draft.stores.push_back(slice);
  }
  return {draft.finish()};
}

} // namespace luminal::search
