// Masked sums whose terms separate, as in y[i, e] = sum_{j <= i} (q[i] . k[j]) * v[j, e].
//
// Within a chunk of positions the sum stays as it is written. The chunks before it count through
// their state, s[d, e] = sum_j k[j, d] * v[j, e], which adds sum_d q[i, d] * s[d, e]. One launch
// stores each chunk's state, the next scans those, and the last has the results.
#include "Rules.h"
#include "Sides.h"

namespace luminal::search {
namespace {

constexpr std::array<int64_t, 2> kChunkLengths = {64, 256};

/// Terms as the sum over `inner` of the product of all factors.
struct Separation {
  /// Those that lack the scanned axis, and the others, which lack the result's.
  std::vector<TermId> ofResult, ofTerms;
  AxisSet inner;
};

/// A maximum, or what comes from one, may be a normaliser, and stays where it is.
bool mayLeaveSum(const Kernel &kernel, TermId factor) {
  std::vector<bool> needed = neededBy(kernel, {factor});
  for (TermId id = 0; id <= factor; ++id)
    if (const Term &term = kernel[id];
        needed[id] && (term.op == Op::Max || (term.op == Op::Load && term.comesFromMaximum)))
      return false;
  return true;
}

bool separate(Draft &draft, TermId id, int own, int scanned, Separation &parts) {
  constexpr size_t kMostFactors = 16;
  Term term = draft[id];
  if (term.varies != term.axes || parts.ofResult.size() + parts.ofTerms.size() == kMostFactors)
    return false;
  if (!term.axes.includes({own, scanned})) {
    (term.axes.contains(scanned) ? parts.ofTerms : parts.ofResult).push_back(id);
    return term.axes.contains(scanned) || mayLeaveSum(draft, id);
  }
  if (term.op == Op::Sum && !term.exclusiveId && parts.inner.empty()) {
    // Other factors may have an axis of the same name.
    int inner = draft.addAxis(Axis(draft.axes()[term.axis()]));
    parts.inner.insert(inner);
    return separate(draft, draft.at(term.operands, term.axis(), Index::variable(inner))[0], own,
                    scanned, parts);
  }
  bool keepsValue =
      term.op == Op::Cast && (term.rounding == Rounding::Implicit ||
                              (draft.narrowed(id) != id && term.type == ElementType::F32));
  bool isProduct = term.op == Op::Mul && term.operands[0] != term.operands[1];
  return (keepsValue || isProduct) && std::ranges::all_of(term.operands, [&](TermId operand) {
           return separate(draft, operand, own, scanned, parts);
         });
}

class Chunker {
public:
  Chunker(Draft draft, int axis, int64_t chunkLength)
      : draft(std::move(draft)), axis(axis), chunkLength(chunkLength) {}

  std::vector<Kernel> run(const std::vector<std::tuple<TermId, bool, Separation>> &sums) {
    length = draft.axes()[axis].extent;
    Index chunks = draft.ranges().ceilDiv(length, chunkLength);
    chunk = draft.addAxis({chunks});
    otherChunk = draft.addAxis({chunks});
    row = draft.addAxis({chunkLength});
    otherRow = draft.addAxis({chunkLength});
    Draft::Replacements results;
    for (const auto &[id, before, parts] : sums) {
      Term sum = draft[id];
      TermId within = sumOverChunk(sum, sum.operands[0], chunk, sum.exclusiveId);
      results[id] = draft.apply(Op::Add, within, fromOtherChunks(sum, before, parts));
    }
    draft.replaceInStores(results);
    Index position = Index::variable(chunk) * chunkLength + Index::variable(row);
    draft.stores = draft.at(draft.stores, axis, position, guardOf(position));
    return draft.finish();
  }

private:
  Index guardOf(const Index &position) const {
    return length.isMultipleOf(chunkLength) ? 0 : length - 1 - position;
  }

  /// `value` where `inside`, and else zero. A product stays one of 16-bit factors.
  TermId zeroed(TermId value, TermId inside, bool enterProduct) {
    Term term = draft[value];
    if (term.op == Op::Mul && enterProduct) {
      TermId first = zeroed(term.operands[0], inside, false);
      return draft.add(term, {first, zeroed(term.operands[1], inside, false)});
    }
    TermId narrow = draft.narrowed(value);
    if (draft[narrow].op == Op::Load && draft[narrow].axes.contains(otherRow))
      return value;
    return draft.cast(draft.select(inside, narrow, draft.number(draft[narrow].type, 0)), term.type);
  }

  TermId sumOverChunk(const Label &sum, TermId terms, int chunkAxis, int exclusiveId) {
    Index position = Index::variable(chunkAxis) * chunkLength + Index::variable(otherRow);
    terms = draft.at({terms}, sum.axis(), position, guardOf(position))[0];
    if (!length.isMultipleOf(chunkLength))
      terms = zeroed(terms, draft.holds({guardOf(position)}), true);
    return draft.add({Op::Sum, sum.type, otherRow, exclusiveId}, {terms});
  }

  TermId productOf(ElementType type, std::optional<TermId> product,
                   const std::vector<TermId> &factors) {
    for (TermId factor : factors) {
      factor = draft.cast(factor, type);
      product = product ? draft.apply(Op::Mul, *product, factor) : factor;
    }
    return product.value_or(draft.number(type, 1));
  }

  /// The axes of a state's buffer: those that all factors share, the chunk, and the state's own.
  std::vector<int> orderOf(TermId state, int chunkAxis, AxisSet shared) const {
    AxisSet axes = draft[state].axes.without(chunkAxis);
    return inOrder({axes & shared, {chunkAxis}, axes - shared});
  }

  TermId fromOtherChunks(const Label &sum, bool before, const Separation &parts) {
    AxisSet shared;
    for (TermId factor : parts.ofResult)
      shared |= draft[factor].axes - parts.inner;
    // States of different axes would multiply on one grid.
    TermId state = sumOverChunk(sum, productOf(sum.type, {}, parts.ofTerms), otherChunk, 0);
    state = draft.keep(state, orderOf(state, otherChunk, shared), launch++);
    state =
        maskedReduction(draft, sum, otherChunk, {state, before}, Index::variable(chunk) + !before);
    state = draft.keep(state, orderOf(state, chunk, shared), launch++);

    std::vector<TermId> inside, outside;
    for (TermId factor : parts.ofResult)
      ((draft[factor].axes & parts.inner).empty() ? outside : inside).push_back(factor);
    TermId total = productOf(sum.type, state, inside);
    for (int inner : parts.inner)
      total = draft.add({Op::Sum, sum.type, inner}, {total});
    // With no chunk on that side there is no term, even where a factor is not finite.
    Index own = Index::variable(chunk);
    TermId any = draft.holds({before ? own - 1 : draft.axes()[chunk].extent - 2 - own});
    return draft.select(any, productOf(sum.type, total, outside), draft.number(sum.type, 0));
  }

  Draft draft;
  int axis;
  int64_t chunkLength;
  Index length;
  /// The axes of the result's chunk and its place in it, and those of the terms'.
  int chunk = -1, row = -1, otherChunk = -1, otherRow = -1;
  int launch = 0;
};

} // namespace

Offers carryStateAcrossChunks(const Kernel &form, const Kernel &) {
  std::vector<Scan> scans = findAlignedSums(form);
  std::optional<int> axis = scans.empty() ? std::nullopt : commonAxis(form, scans);
  if (!axis)
    return {};
  Draft draft(form);
  std::vector<std::tuple<TermId, bool, Separation>> sums;
  for (const Scan &scan : scans) {
    std::vector<Side> sides = sidesOf(draft, scan);
    Separation parts;
    if (sides.size() != 1 ||
        !separate(draft, sides[0].terms, *axis, form[scan.reduction].axis(), parts))
      return {};
    sums.emplace_back(scan.reduction, sides[0].before, std::move(parts));
  }
  Offers offers;
  for (int64_t chunkLength : kChunkLengths)
    if (form.estimate(form.axes()[*axis].extent) > 2 * static_cast<double>(chunkLength))
      offers.push_back(Chunker(draft, *axis, chunkLength).run(sums));
  return offers;
}

} // namespace luminal::search
