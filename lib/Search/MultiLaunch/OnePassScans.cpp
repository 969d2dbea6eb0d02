#include "OnePassScans.h"

#include "Sides.h"

namespace luminal::search {
namespace {

constexpr size_t kMostPowers = 4;

class Walker {
public:
  Walker(const Kernel &form, int axis, std::optional<LookBack::Shape> shape)
      : draft(form), axis(axis), length(form.axes()[axis].extent) {
    if (!length.asConstant() && length.countQuotients() == 0)
      draft.planForLongInputs();
    own = draft.addAxis({shape ? shape->tile : length});
    step = Index::variable(own);
    if (!shape)
      return;
    step = step + lookBack.emplace(draft, axis, *shape).start();
    if (!length.isMultipleOf(shape->tile))
      guards = {length - 1 - step};
  }

  std::optional<std::vector<Kernel>> run(const std::vector<Scan> &scans) {
    for (const Scan &scan : scans) {
      Label kind = draft[scan.reduction];
      Index edge = scan.edge.position.value_or(0);
      std::optional<TermId> total;
      for (const Side &side : sidesOf(draft, scan)) {
        std::optional<TermId> part =
            isUniform(draft, kind, side)
                ? uniformSide(draft, kind, side, edge, length)
                : scanOf(kind, side, side.before == (edge != Index::variable(axis)));
        if (!part)
          return std::nullopt;
        total = combine(draft, kind, total, *part);
      }
      results[scan.reduction] = total.value_or(neutralOf(draft, kind));
    }
    if (!position)
      return std::nullopt;
    draft.replaceInStores(results);
    draft.stores = draft.at(draft.stores, axis, *position, guards);
    if (lookBack)
      draft.stores.insert(draft.stores.begin(), lookBack->posts.begin(), lookBack->posts.end());
    return draft.finish();
  }

private:
  std::optional<TermId> scanOf(const Label &kind, const Side &side, bool isInclusive) {
    Index way = side.before ? step : length - 1 - step;
    if (position.value_or(way) != way)
      return std::nullopt;
    position = way;
    if (draft[side.terms].varies.contains(axis))
      return scanWithDecay(kind, side, way, isInclusive);
    TermId terms = draft.at({side.terms}, kind.axis(), way, guards)[0];
    TermId prefix =
        draft.along(kind.op == Op::Sum ? Op::PrefixSum : Op::PrefixMax, kind, own, {terms});
    if (lookBack)
      prefix = lookBack->complete(kind, nullptr, own, {terms, kNoTerm}, {prefix, kNoTerm}).sum;
    return isInclusive ? combine(draft, kind, prefix, terms) : prefix;
  }

  /// A side's sum if its terms are factors of their own position under a decay, as those of a
  /// running logsumexp are.
  std::optional<TermId> scanWithDecay(const Label &kind, const Side &side, const Index &way,
                                      bool isInclusive) {
    std::vector<TermId> powers;
    TermId product = draft.number(kind.type, 1);
    for (std::vector<TermId> pending{side.terms};
         !pending.empty() && powers.size() <= kMostPowers;) {
      TermId id = pending.back();
      pending.pop_back();
      if (!draft[id].varies.contains(axis))
        product = draft.apply(Op::Mul, product, id);
      else if (draft[id].op == Op::Exp2)
        powers.push_back(id);
      else if (draft[id].op == Op::Mul)
        pending.insert(pending.end(), draft[id].operands.begin(), draft[id].operands.end());
      else
        return std::nullopt;
    }
    std::optional<Decay> decay = powers.empty() || powers.size() > kMostPowers
                                     ? std::nullopt
                                     : separateDecay(draft, powers, axis, kind.axis());
    if (!decay)
      return std::nullopt;
    std::vector<TermId> moved = draft.at({product, decay->ofTerms}, kind.axis(), way, guards);
    Decay::Total steps{draft.replaced(moved[0], results), draft.replaced(moved[1], results)};
    auto [before, upTo] = decay->scan(draft, kind, own, steps);
    Decay::Total total = isInclusive ? upTo : before;
    if (lookBack)
      total = lookBack->complete(kind, &*decay, own, steps, total);
    TermId scale = decay->powerOf(draft, draft.apply(Op::Add, decay->ofResult, total.reference));
    // With no term there is no power either, even of an offset that is not finite.
    return draft.replaced(draft.select(draft.holds({step - !isInclusive}),
                                       draft.apply(Op::Mul, total.sum, scale),
                                       draft.number(kind.type, 0)),
                          results);
  }

  Draft draft;
  int axis, own;
  /// How far the walk has come, and where that is in the result.
  Index length, step;
  std::optional<Index> position;
  std::vector<Index> guards;
  std::optional<LookBack> lookBack;
  Replacements results;
};

} // namespace

std::optional<std::vector<Kernel>> scanInOnePass(const Kernel &form, const std::vector<Scan> &scans,
                                                 int axis, std::optional<LookBack::Shape> shape) {
  return Walker(form, axis, shape).run(scans);
}

} // namespace luminal::search
