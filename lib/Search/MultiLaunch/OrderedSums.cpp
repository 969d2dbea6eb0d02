// Atomic additions land in any order. A scatter that must repeat becomes a sum for each row:
//
//   table[k] += Σ select(index[i, j] == k, x[i, j], 0)
//
// Where the index depends on j - i alone, the diagonals of x are summed first. That goes by whole
// tiles, so that x may come from matmuls and needs no buffer:
//
//   band[p, q] = Σ_a x[128 a + p, 128 a + q]   for q < 128, and likewise above the main diagonal
#include "Diagonals.h"
#include "ExactSums.h"
#include "MultiLaunch.h"
#include "Rules.h"

#include "Luminal/Kernel/LiveTiles.h"

namespace luminal::search {
namespace {

/// Each row looks at every update, unless the diagonals have made those few.
constexpr int64_t kMostRows = 1024;

class OrderedSum {
public:
  explicit OrderedSum(const Kernel &form)
      : form(form), store(form[form.stores[0]]), updates(store.operands[0]),
        index(store.operands[1]), kept(form.accessOf(store).offset.axes()),
        summed(store.axes - kept),
        rows(form.ranges().floorDiv(form.buffers[form.accessOf(store).buffer].elements,
                                    product(mapToVector(inOrder({kept}), [&](int axis) {
                                      return form.axes()[axis].extent;
                                    })))) {
    if (summed.size() == 2 && Diagonals::areLong(form, summed.first(), summed.last()))
      if (Diagonals found(form, summed.first(), summed.last()); found.isConstantAlong(index))
        diagonals = std::move(found);
  }

  static bool isWanted(const Kernel &form) {
    if (form.stores.size() != 1)
      return false;
    const Term &store = form[form.stores[0]];
    return store.isOrdered && store.operands.size() == 2 && isFloat(store.type) &&
           !isHalf(store.type) &&
           (form[store.operands[1]].axes & form.accessOf(store).offset.axes()).empty();
  }

  bool isAffordable() const { return goesByRows() || maySumExactly(form); }

  std::vector<Kernel> write() {
    if (!goesByRows())
      return sumExactly(form, rows);
    Draft draft(form);
    if (diagonals) {
      distance = diagonals->addAxis(draft);
      int i = summed.first(), j = summed.last();
      Index apart = Index::variable(distance) - diagonals->middle();
      TermId lower = sumBand(draft, i, j, 0, Index(0) - apart);
      TermId both = draft.apply(Op::Add, lower, sumBand(draft, j, i, kBandWidth, apart));
      updates = draft.keep(both, inOrder({draft[both].axes.without(distance), {distance}}), 2);
      index = diagonals->alongAxis(draft, index, distance);
      summed = {distance};
    }
    int row = draft.addAxis({rows});
    TermId own = draft.addAccess({Op::Position, draft[index].type}, {-1, Index::variable(row)}, {});
    TermId differs = draft.apply(Op::Add, draft.apply(Op::LessThan, own, index),
                                 draft.apply(Op::LessThan, index, own));
    TermId total = draft.select(differs, draft.number(store.type, 0), updates);
    for (AxisSet left = summed; !left.empty(); left = left.without(left.last()))
      total = draft.along(Op::Sum, store, left.last(), {total});

    Access target{form.accessOf(store).buffer,
                  draft.ranges().substitute(form.accessOf(store).offset, kFirstOperand,
                                            Index::variable(row))};
    draft.stores = {draft.addAccess({.op = Op::Store, .type = store.type, .accumulates = true},
                                    target, {}, total)};
    return draft.finish();
  }

private:
  bool goesByRows() const {
    return diagonals || rows.asConstant().value_or(INT64_MAX) <= kMostRows;
  }

  /// The sum of the updates whose position along `outer` is `lead` ahead of that along `inner`, of
  /// those that are at least `skipped` into their strip of tiles.
  TermId sumBand(Draft &draft, int outer, int inner, int64_t skipped, const Index &lead) {
    const Index length = form.axes()[outer].extent, width = form.axes()[inner].extent;
    int along = draft.addAxis({length}), across = draft.addAxis({kBandWidth}),
        strip = draft.addAxis({draft.ranges().ceilDiv(width, kBandWidth)});
    Index start = Index::variable(strip) * kBandWidth;
    // A sum over the batch goes outside, since the strips make the longer loop.
    bool isSum = draft[updates].op == Op::Sum;
    TermId terms = isSum ? draft[updates].operands[0] : updates;
    Index ahead = Index::variable(along) + skipped - Index::variable(across);
    terms = withSlowWorkAt(draft, terms, outer == diagonals->j ? ahead : Index(0) - ahead);
    std::vector<Index> inside;
    for (const auto &[axis, position] : {std::pair(outer, start + skipped + Index::variable(along)),
                                         {inner, start + Index::variable(across)}}) {
      inside.push_back(form.axes()[axis].extent - 1 - position);
      terms = draft.at({terms}, axis, position, {inside.back()})[0];
    }
    terms = withoutDecidedMasks(draft, terms);
    if (numberOf(draft[terms]) == 0.0)
      return terms;
    TermId band =
        draft.along(Op::Sum, store, strip,
                    {draft.select(draft.holds(inside), terms, draft.number(store.type, 0))});
    if (isSum)
      band = draft.along(Op::Sum, store, draft[updates].axis(), {band});
    TermId stored = draft.keep(band, inOrder({draft[band].axes & kept, {across}, {along}}),
                               skipped == 0 ? 0 : 1);
    Index position = lead - skipped + Index::variable(across);
    return draft.along(Op::Sum, store, across,
                       draft.at({stored}, along, position, {position, length - 1 - position}));
  }

  /// Such work is the same in every strip.
  TermId withSlowWorkAt(Draft &draft, TermId terms, const Index &apart) {
    Replacements known;
    for (TermId slow : diagonals->findSlowTerms(form))
      known[slow] = draft.at({diagonals->alongAxis(draft, slow, distance)}, distance,
                             diagonals->middle() + apart)[0];
    return draft.replaced(terms, known);
  }

  /// A causal mask hides all of the upper band.
  static TermId withoutDecidedMasks(Draft &draft, TermId terms) {
    Replacements known;
    std::vector<bool> needed = neededBy(draft, {terms});
    for (TermId id = 0; id < terms; ++id)
      if (std::optional<bool> holds = needed[id] ? decide(draft, id) : std::nullopt)
        known[id] = draft.number(ElementType::I1, *holds);
    return known.empty() ? terms : simplified(draft, terms, known);
  }

  const Kernel &form;
  const Term &store;
  TermId updates, index;
  AxisSet kept, summed;
  Index rows;
  std::optional<Diagonals> diagonals;
  /// The draft's axis that has a position for each of them.
  int distance = -1;
};

} // namespace

bool addsOutOfOrder(const Kernel &form) {
  return OrderedSum::isWanted(form) && OrderedSum(form).isAffordable();
}

Offers sumInOrder(const Kernel &form, const Kernel &) {
  return addsOutOfOrder(form) ? Offers{OrderedSum(form).write()} : Offers();
}

} // namespace luminal::search
