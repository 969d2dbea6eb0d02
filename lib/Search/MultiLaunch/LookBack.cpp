#include "LookBack.h"

#include "Sides.h"

namespace luminal::search {
namespace {

constexpr size_t kMostLevels = 3;

using Total = LookBack::Total;

Total reduce(Draft &draft, const Label &kind, const Decay *decay, int axis, Total steps) {
  if (!decay)
    return {draft.along(kind.op, kind, axis, {steps.sum}), kNoTerm};
  TermId largest = draft.add({Op::Max, draft[steps.reference].type, axis}, {steps.reference});
  TermId weight = draft.cast(decay->weightOf(draft, steps.reference, largest), kind.type);
  return {draft.along(Op::Sum, kind, axis, {draft.apply(Op::Mul, steps.sum, weight)}), largest};
}

Total join(Draft &draft, const Label &kind, const Decay *decay, Total a, Total b) {
  if (!decay)
    return {combine(draft, kind, a.sum, b.sum), kNoTerm};
  TermId largest = combine(draft, {Op::Max, draft[a.reference].type}, a.reference, b.reference);
  auto weighted = [&](Total part) {
    return draft.apply(Op::Mul, part.sum,
                       draft.cast(decay->weightOf(draft, part.reference, largest), kind.type));
  };
  TermId first = weighted(a);
  return {draft.apply(Op::Add, first, weighted(b)), largest};
}

} // namespace

/// A block takes the rows that lie side by side in memory together, and so less of each. The totals
/// that it reads are then a larger share of its bytes, which smaller groups make up for.
std::vector<LookBack::Shape> LookBack::shapesFor(const Kernel &form, int scanned) {
  constexpr int64_t kLongestTile = 8192, kMostRows = 16, kTileOverGroup = 64, kLeastGroup = 16;
  double rows = 1;
  for (int axis : parallelAxes(form))
    rows *= axis > scanned ? form.estimate(form.axes()[axis].extent) : 1;
  int64_t longest =
      kLongestTile / std::bit_floor(static_cast<unsigned>(std::clamp<double>(rows, 1, kMostRows)));
  std::vector<Shape> shapes;
  for (int64_t tile : {longest, longest / 2, longest / 4})
    shapes.push_back({tile, std::max(tile / kTileOverGroup, kLeastGroup)});
  return shapes;
}

LookBack::LookBack(Draft &draft, int scanned, Shape shape)
    : draft(draft), scanned(scanned), shape(shape),
      count(draft.ranges().ceilDiv(draft.axes()[scanned].extent, shape.tile)),
      tiles(draft.addAxis({count})) {
  for (int64_t span = 1;; span *= shape.group) {
    Index members = draft.ranges().ceilDiv(count, span);
    bool isLast =
        levels.size() + 1 == kMostLevels || longestOf(members) <= static_cast<double>(shape.group);
    levels.push_back({draft.addAxis({isLast ? members : shape.group}), span});
    if (isLast)
      break;
  }
}

LookBack::Board LookBack::addBoard(TermId total) {
  ElementType type = bytesOf(draft[total].type) >= 4 ? draft[total].type
                     : isFloat(draft[total].type)    ? ElementType::F32
                                                     : ElementType::I32;
  AxisSet others = draft[total].axes.without(tiles);
  Index places = count * std::ssize(levels);
  for (int axis : others)
    places = places * draft.axes()[axis].extent;
  return {draft.addZeros(type, (places + 1) * 2, 0), type, others};
}

/// A total and its flag take two elements. The first two count the blocks that have started.
Access LookBack::placeOn(const Board &board, size_t level, const Index &member,
                         const Index &condition) {
  Index place = static_cast<int64_t>(level);
  for (int axis : board.others.with(scanned))
    place = axis == scanned ? place * count + member
                            : place * draft.axes()[axis].extent + Index::variable(axis);
  return {board.buffer, (place + 1) * 2, {condition}};
}

void LookBack::post(const Board &board, size_t level, TermId total) {
  Index tile = Index::variable(tiles);
  int64_t span = levels[level].span;
  Access access = placeOn(board, level, draft.ranges().floorDiv(tile, span),
                          draft.ranges().mod(tile, span) - (span - 1));
  posts.push_back(draft.addAccess({.op = Op::Store, .type = board.type, .isLookBack = true}, access,
                                  {}, draft.cast(total, board.type)));
}

/// The totals of the members before this block's in its group.
TermId LookBack::awaitEarlier(const Board &board, size_t level, TermId neutral) {
  Index own = draft.ranges().floorDiv(Index::variable(tiles), levels[level].span);
  Index other = Index::variable(levels[level].members);
  if (level + 1 < levels.size())
    other = other + draft.ranges().floorDiv(own, shape.group) * shape.group;
  Index isEarlier = own - 1 - other;
  TermId total = draft.addAccess({.op = Op::Load, .type = board.type, .isLookBack = true},
                                 placeOn(board, level, other, isEarlier), {});
  total = draft.cast(total, draft[neutral].type);
  return draft.select(draft.holds({isEarlier}), total, neutral);
}

Total LookBack::complete(const Label &kind, const Decay *decay, int axis, Total steps,
                         Total prefix) {
  Total own = reduce(draft, kind, decay, axis, steps);
  Board sums = addBoard(own.sum), references = decay ? addBoard(own.reference) : sums;
  std::optional<Total> before;
  for (size_t level = 0; level < levels.size(); ++level) {
    Total whole = before ? join(draft, kind, decay, *before, own) : own;
    post(sums, level, whole.sum);
    Total members{awaitEarlier(sums, level, neutralOf(draft, kind)), kNoTerm};
    if (decay) {
      post(references, level, whole.reference);
      members.reference =
          awaitEarlier(references, level, lowestOf(draft, draft[own.reference].type));
    }
    Total earlier = reduce(draft, kind, decay, levels[level].members, members);
    before = before ? join(draft, kind, decay, earlier, *before) : earlier;
  }
  return join(draft, kind, decay, before.value_or(own), prefix);
}

} // namespace luminal::search
