// A prefix mask that ends anywhere: at an offset, along another length, or where a tensor says. One
// launch stores the total up to each position, which is a plain scan, and the next reads from that.
#include "Rules.h"
#include "Sides.h"

namespace luminal::search {
namespace {

/// How many of the scanned positions come before the edge.
TermId countBefore(Draft &draft, const Edge &edge, const Index &length) {
  TermId count = edge.position ? positionOf(draft, *edge.position) : edge.value;
  ElementType type = draft[count].type == ElementType::I64 ? ElementType::I64 : ElementType::I32;
  count = draft.cast(count, type);
  TermId low = draft.number(type, -edge.offset);
  TermId high = draft.cast(positionOf(draft, length - edge.offset), type);
  count = draft.select(draft.apply(Op::LessThan, count, low), low, count);
  count = draft.select(draft.apply(Op::LessThan, high, count), high, count);
  return draft.apply(Op::Add, draft.cast(count, ElementType::I32),
                     draft.number(ElementType::I32, edge.offset));
}

/// Stores a side's total up to each position, and reads the one at `place`, which is -1 for none.
TermId lookUp(Draft &draft, const Label &kind, const Side &side, TermId place, int launch) {
  Index length = draft.axes()[kind.axis()].extent;
  TermId total = side.terms;
  if (!isUniform(draft, kind, side)) {
    // With its other axes as one, the launch has room for the digits.
    std::vector<int> batch = inOrder({draft[side.terms].axes.without(kind.axis())});
    auto sizes = mapToVector(batch, [&](int other) { return draft.axes()[other].extent; });
    int row = draft.addAxis({product(sizes)}), own = draft.addAxis({length});
    std::vector<Index> parts = draft.ranges().delinearize(Index::variable(row), sizes);
    for (size_t i = 0; i < batch.size(); ++i)
      total = draft.at({total}, batch[i], parts[i])[0];
    total = maskedReduction(draft, kind, kind.axis(), {total, side.before},
                            Index::variable(own) + side.before);
    Access access = draft.accessOf(draft[draft.keep(total, {row, own}, launch)]);
    access.offset = linearize(mapToVector(batch, Index::variable), sizes) * length +
                    Index::variable(kFirstOperand);
    access.conditions = {Index::variable(kFirstOperand)};
    total = draft.addAccess({Op::Load, kind.type}, access, {place});
  }
  TermId any = draft.apply(Op::LessThan, draft.number(ElementType::I32, -1), place);
  return draft.select(any, total, neutralOf(draft, kind));
}

} // namespace

Offers scanAndLookUp(const Kernel &form, const Kernel &) {
  constexpr int kRoomyRank = 6;
  constexpr size_t kMostScans = 8;
  std::vector<Scan> scans = outermostScans(form);
  if (scans.empty() || (commonAxis(form, scans) && form.rank() <= kRoomyRank))
    return {};
  Draft draft(form);
  Replacements results;
  int launch = 0;
  scans.resize(std::min(scans.size(), kMostScans));
  for (const Scan &scan : scans) {
    Label kind = form[scan.reduction];
    Index length = form.axes()[kind.axis()].extent;
    if (!form.ranges().bounds(length).fitsInt32())
      return {};
    TermId count = countBefore(draft, scan.edge, length), none = draft.number(ElementType::I32, -1);
    TermId last = draft.apply(Op::Add, count, none);
    TermId first =
        draft.select(draft.apply(Op::LessThan, count, positionOf(draft, length)), count, none);
    std::optional<TermId> total;
    for (const Side &side : sidesOf(draft, scan))
      total = combine(draft, kind, total,
                      lookUp(draft, kind, side, side.before ? last : first, launch++));
    results[scan.reduction] = total.value_or(neutralOf(draft, kind));
  }
  draft.replaceInStores(results);
  return {draft.finish()};
}

} // namespace luminal::search
