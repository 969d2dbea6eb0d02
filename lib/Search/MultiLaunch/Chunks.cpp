// Masked sums whose terms separate, as in y[i, e] = sum_{j <= i} (q[i] . k[j]) * v[j, e].
//
// Within a chunk of positions the sum stays as it is written. The chunks before it count through
// their state, s[d, e] = sum_j k[j, d] * v[j, e], which adds sum_d q[i, d] * s[d, e]. Either a
// block walks along the chunks and holds the state, or one launch stores each chunk's state, the
// next scans those, and the last has the results.
//
// A decay exp2(a[i] + b[j]) is taken apart around r, the largest b of the earlier chunks. Then the
// state's terms have exp2(b[j] - r), which is at most 1, and the result has exp2(a[i] + r), which
// is a weight that the source has too. So nothing overflows that did not, however fast the decay
// is.
#include "Algebra/Variance.h"
#include "Decay.h"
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
  /// Powers that have both axes, and their product.
  std::vector<TermId> powers;
  std::optional<Decay> decay;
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
  if (term.op == Op::Exp2) {
    parts.powers.push_back(id);
    return mayLeaveSum(draft, id);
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
  Chunker(Draft draft, int axis, bool before, int64_t chunkLength, bool storesStates)
      : draft(std::move(draft)), axis(axis), before(before), chunkLength(chunkLength),
        storesStates(storesStates) {}

  std::vector<Kernel> run(const std::vector<std::pair<TermId, Separation>> &sums) {
    length = draft.axes()[axis].extent;
    Index chunks = draft.ranges().ceilDiv(length, chunkLength);
    chunk = draft.addAxis({chunks});
    start = (before ? Index::variable(chunk) : chunks - 1 - Index::variable(chunk)) * chunkLength;
    row = draft.addAxis({chunkLength});
    otherRow = draft.addAxis({chunkLength});
    Replacements results;
    for (const auto &[id, parts] : sums) {
      Term sum = draft[id];
      TermId within = sumOverChunk(sum, inChunk(sum.operands[0], sum.axis()));
      results[id] = draft.apply(Op::Add, within, fromOtherChunks(sum, parts));
    }
    draft.replaceInStores(results);
    Index position = start + Index::variable(row);
    draft.stores = draft.at(draft.stores, axis, position, {guardOf(position)});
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

  TermId inChunk(TermId terms, int scanned) {
    Index position = start + Index::variable(otherRow);
    return draft.at({terms}, scanned, position, {guardOf(position)})[0];
  }

  TermId isInside() { return draft.holds({guardOf(start + Index::variable(otherRow))}); }

  TermId sumOverChunk(Label sum, TermId terms) {
    sum.payload = otherRow;
    return draft.add(sum,
                     {length.isMultipleOf(chunkLength) ? terms : zeroed(terms, isInside(), true)});
  }

  TermId productOf(ElementType type, std::optional<TermId> product,
                   const std::vector<TermId> &factors) {
    for (TermId factor : factors) {
      factor = draft.cast(factor, type);
      product = product ? draft.apply(Op::Mul, *product, factor) : factor;
    }
    return product.value_or(draft.number(type, 1));
  }

  /// `value` as the launch after this one gets it. Its buffer has the axes that all factors share,
  /// then the chunk, and then the state's own.
  TermId handOn(TermId value, AxisSet shared, int step) {
    AxisSet axes = draft[value].axes.without(chunk);
    return storesStates
               ? draft.keep(value, inOrder({axes & shared, {chunk}, axes - shared}), launch + step)
               : value;
  }

  /// The state before each chunk. A decay adds its factor to `outside`.
  TermId stateBefore(Label sum, const Separation &parts, AxisSet shared,
                     std::vector<TermId> &outside) {
    sum.exclusiveId = 0;
    std::vector<TermId> factors =
        mapToVector(parts.ofTerms, [&](TermId id) { return inChunk(id, sum.axis()); });
    if (!parts.decay) {
      std::vector<TermId> step{
          handOn(sumOverChunk(sum, productOf(sum.type, {}, factors)), shared, 0)};
      if (!storesStates)
        step.push_back(draft.number(sum.type, 1));
      return handOn(draft.along(Op::PrefixSum, sum, chunk, step), shared, 1);
    }
    const Decay &decay = *parts.decay;
    Label maximum{Op::Max, draft[decay.ofTerms].type, otherRow};
    TermId exponent =
        draft.select(isInside(), inChunk(decay.ofTerms, sum.axis()), lowestOf(draft, maximum.type));
    TermId own = draft.add(maximum, {exponent});
    // The weight goes with the first factor, which leaves a matmul's other one as it is.
    factors.insert(factors.begin(), decay.weightOf(draft, exponent, own));
    TermId step = handOn(sumOverChunk(sum, productOf(sum.type, {}, factors)), shared, 0);
    own = handOn(own, shared, 0);
    auto [state, earlier] = decay.scan(draft, sum, chunk, {step, own}).first;
    outside.push_back(
        decay.powerOf(draft, draft.apply(Op::Add, decay.ofResult, handOn(earlier, shared, 1))));
    return handOn(state, shared, 1);
  }

  TermId fromOtherChunks(const Label &sum, const Separation &parts) {
    AxisSet shared;
    std::vector<TermId> inside, outside;
    for (TermId factor : parts.ofResult) {
      shared |= draft[factor].axes - parts.inner;
      ((draft[factor].axes & parts.inner).empty() ? outside : inside).push_back(factor);
    }
    TermId total = productOf(sum.type, stateBefore(sum, parts, shared, outside), inside);
    // States of different axes would multiply on one grid.
    launch += 2;
    for (int inner : parts.inner)
      total = draft.along(Op::Sum, sum, inner, {total});
    // With no chunk on that side there is no term, even where a factor is not finite.
    return draft.select(draft.holds({Index::variable(chunk) - 1}),
                        productOf(sum.type, total, outside), draft.number(sum.type, 0));
  }

  Draft draft;
  int axis;
  bool before;
  int64_t chunkLength;
  bool storesStates;
  /// The chunks are numbered in the order in which the state goes through them.
  Index length, start;
  /// The axes of the chunk, of the result's place in it, and of the terms'.
  int chunk = -1, row = -1, otherRow = -1;
  int launch = 0;
};

} // namespace

Offers carryStateAcrossChunks(const Kernel &form, const Kernel &) {
  std::vector<Scan> scans = findAlignedSums(form);
  std::optional<int> axis = scans.empty() ? std::nullopt : commonAxis(form, scans);
  if (!axis)
    return {};
  Draft draft(form);
  std::vector<std::pair<TermId, Separation>> sums;
  std::set<bool> ways;
  for (const Scan &scan : scans) {
    std::vector<Side> sides = sidesOf(draft, scan);
    int scanned = form[scan.reduction].axis();
    Separation parts;
    if (sides.size() != 1 || !separate(draft, sides[0].terms, *axis, scanned, parts))
      return {};
    if (!parts.powers.empty())
      parts.decay = separateDecay(draft, parts.powers, *axis, scanned);
    if (!parts.powers.empty() && !parts.decay)
      return {};
    ways.insert(sides[0].before);
    sums.emplace_back(scan.reduction, std::move(parts));
  }
  Offers offers;
  for (bool storesStates : {false, true})
    for (int64_t chunkLength : kChunkLengths)
      if (ways.size() == 1 && (storesStates || chunkLength == kChunkLengths[0]) &&
          form.estimate(form.axes()[*axis].extent) > 2 * static_cast<double>(chunkLength))
        offers.push_back(Chunker(draft, *axis, *ways.begin(), chunkLength, storesStates).run(sums));
  return offers;
}

} // namespace luminal::search
