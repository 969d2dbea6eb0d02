// A look-up or a logarithm of j - i is computed once for each distance, and then loaded:
//
//   f(j - i)  =  row[j - i + n]   where   row[d] = f(d - n)
//
// No vector of that row is aligned. A band of 128 shifted copies is larger, but its tiles can come
// by TMA.
#include "Diagonals.h"

#include "MultiLaunch.h"
#include "Rules.h"

#include "Luminal/Kernel/LiveTiles.h"

#include <ranges>

namespace luminal::search {

Diagonals::Diagonals(const Kernel &kernel, int i, int j)
    : i(i), j(j), lastRow(kernel.axes()[i].extent - 1), lastColumn(kernel.axes()[j].extent - 1) {
  const Ranges &ranges = kernel.ranges();
  // The first row is taken on to the left for every distance, and must not round or wrap there.
  auto isExactLeft = [&](TermId id, const Index &index) {
    Index left = ranges.substitute(ranges.substitute(index, i, 0), j, Index::variable(i) * -1);
    return holdsExactly(kernel[id].type, ranges.bounds(left));
  };
  auto slopeOfIndex = [&](const Index &index) {
    Index next = ranges.substitute(index, [&](int variable) {
      return Index::variable(variable) + (variable == i || variable == j);
    });
    return (next - index).asConstant();
  };
  // By how much each term grows from one element of a diagonal to the next.
  std::vector<std::optional<int64_t>> slopes;
  auto slopeOf = [&](TermId id) -> std::optional<int64_t> {
    const Term &term = kernel[id];
    if ((term.varies & AxisSet{i, j}).empty())
      return 0;
    if (std::ranges::any_of(term.operands, [&](TermId each) { return !slopes[each]; }))
      return std::nullopt;
    if (std::optional<Index> exact = indexOf(kernel, id, ranges); exact && isExactLeft(id, *exact))
      return slopeOfIndex(*exact);
    // With a run-time offset. The sum may wrap, but alike all along the diagonal.
    if (term.op == Op::Add && bytesOf(term.type) >= 4 && !isFloat(term.type))
      return *slopes[term.operands[0]] + *slopes[term.operands[1]];
    auto isFlat = [&](const Index &index) { return slopeOfIndex(index) == 0; };
    bool staysSame =
        !hasAxis(term.op) &&
        std::ranges::all_of(term.operands, [&](TermId each) { return slopes[each] == 0; }) &&
        (!hasAccess(term.op) || (isFlat(kernel.accessOf(term).offset) &&
                                 std::ranges::all_of(kernel.accessOf(term).conditions, isFlat)));
    return staysSame ? std::optional<int64_t>(0) : std::nullopt;
  };
  for (TermId id = 0; id < kernel.size(); ++id) {
    slopes.push_back(slopeOf(id));
    isConstant.push_back(slopes[id] == 0 && kernel[id].axes.includes({i, j}) &&
                         kernel[id].depth == 0);
  }
}

bool Diagonals::areLong(const Kernel &kernel, int i, int j) {
  constexpr double kLeastSide = 256;
  return std::ranges::all_of(std::array{i, j}, [&](int axis) {
    return kernel.estimate(kernel.axes()[axis].extent) >= kLeastSide &&
           kernel.axes()[axis].limit == 0;
  });
}

int Diagonals::addAxis(Draft &draft) const { return draft.addAxis({lastRow + lastColumn + 2}); }

TermId Diagonals::alongAxis(Draft &draft, TermId id, int axis) const {
  Index position = Index::variable(axis);
  return draft.at(draft.at({id}, j, position - lastRow), i, 0,
                  {lastRow, lastColumn, lastRow + lastColumn - position})[0];
}

static bool isSlow(const Term &term) {
  return (term.op >= Op::Exp2 && term.op <= Op::Recip) || term.op == Op::Divide ||
         term.op == Op::Mod || (term.op == Op::Load && !term.operands.empty());
}

std::vector<TermId> Diagonals::findSlowTerms(const Kernel &form) const {
  std::vector<bool> hasSlow, hasFill;
  for (TermId id = 0; id < form.size(); ++id) {
    const Term &term = form[id];
    auto isUnder = [&](const std::vector<bool> &flags) {
      return std::ranges::any_of(term.operands, [&](TermId each) { return flags[each]; });
    };
    hasSlow.push_back(isConstantAlong(id) && (isSlow(term) || isUnder(hasSlow)));
    hasFill.push_back(term.op == Op::Select && std::ranges::any_of(term.operands, [&](TermId each) {
                        return numberOf(form[each]) == -INFINITY && !hasSlow[term.operands[0]];
                      }));
    hasFill[id] = hasFill[id] || isUnder(hasFill);
  }
  std::vector<TermId> found;
  std::vector<bool> isUsed(form.size());
  for (TermId id = form.size() - 1; id >= 0; --id) {
    const Term &term = form[id];
    if (!isUsed[id] && term.op != Op::Store)
      continue;
    // A mask has to stay, to hide tiles. Another kernel may fuse a product into its addition.
    if (hasSlow[id] && !hasFill[id] && term.type != ElementType::I1 && term.op != Op::Store &&
        (term.op != Op::Mul || term.isUnfused))
      found.push_back(id);
    else
      for (TermId operand : term.operands)
        isUsed[operand] = true;
  }
  return found;
}

/// Stores the last `rows` rows of each term, taken on to the right. They repeat up the diagonal.
static std::vector<Kernel> keep(const Kernel &form, const Diagonals &diagonals,
                                const std::vector<TermId> &terms, int64_t rows) {
  Draft draft(form);
  Index i = Index::variable(diagonals.i), j = Index::variable(diagonals.j);
  Index above = diagonals.middle() + 1 - rows, within = form.ranges().mod(i, rows);
  int distance = diagonals.addAxis(draft), row = draft.addAxis({rows}),
      column = draft.addAxis({draft.axes()[distance].extent - (rows > 1 ? rows : 0)});
  Replacements loads;
  for (TermId id : terms) {
    // A tile is read in vectors, and single elements are ready as they are.
    TermId own = rows > 1 ? form.narrowed(id) : id;
    Index position =
        Index::variable(column) + (rows > 1 ? Index(rows - 1) - Index::variable(row) : 0);
    TermId band = draft.at({diagonals.alongAxis(draft, own, distance)}, distance, position)[0];
    AxisSet others = draft[band].axes - AxisSet{row, column};
    // Different axes would multiply on one grid.
    band = draft.keep(band, inOrder({others, draft[band].axes & AxisSet{row}, {column}}), id);
    band = draft.at(draft.at({band}, row, within), column, j + above - (i - within))[0];
    loads[id] = draft.cast(band, form[id].type);
  }
  draft.replaceInStores(loads);
  return draft.finish();
}

Offers storeDiagonals(const Kernel &form, const Kernel &) {
  // That rule's loops run along the diagonals, and do such work once.
  if (addsOutOfOrder(form))
    return {};
  for (TermId id = 0; id < form.size(); ++id) {
    auto factors = matricesOf(form, form[id]);
    if (!factors)
      continue;
    AxisSet first = form[factors->first].axes, second = form[factors->second].axes;
    for (int i : first - second)
      for (int j : second - first) {
        auto isSlowSquare = [&](TermId each) {
          return isSlow(form[each]) && form[each].depth == 0 && form[each].axes.includes({i, j});
        };
        if (!Diagonals::areLong(form, i, j) ||
            std::ranges::none_of(std::views::iota(0, form.size()), isSlowSquare))
          continue;
        Diagonals diagonals(form, i, j);
        std::vector<TermId> slow = diagonals.findSlowTerms(form);
        if (slow.empty())
          continue;
        Offers offers{keep(form, diagonals, slow, 1)};
        if (form.axes()[i].extent.isMultipleOf(kBandWidth))
          offers.push_back(keep(form, diagonals, slow, kBandWidth));
        return offers;
      }
  }
  return {};
}

} // namespace luminal::search
