// Integer additions give the same bits in any order. So each f32 term goes, as a whole number, to
// the i64 slot of its entry that serves its range of exponents, and the slots are summed
// afterwards:
//
//   slots[b, k] += x * 2^(150 - w b)   where b = exponent(x) / w
//   table[k]    += Σ_b slots[b, k] * 2^(w b - 150)
//
// Three further slots count the terms that are inf, -inf and NaN.
#include "ExactSums.h"

#include <cmath>

namespace luminal::search {
namespace {

constexpr int64_t kExponents = 256, kOne = 1 << 23, kInfinity = 255 * kOne, kCounters = 3;
constexpr double kMostSlots = 1 << 24;
using enum ElementType;

/// How many exponents share a slot. Each doubles the largest term, so the most terms halve.
int64_t widthOf(const Kernel &form) {
  const Term &store = form[form.stores[0]];
  AxisSet summed = store.axes - form.accessOf(store).offset.axes();
  double terms = 1;
  for (int axis : summed)
    terms *= longestOf(form.axes()[axis].extent);
  return terms <= 0x1p24 ? 16 : terms <= 0x1p32 ? 8 : 4;
}

class ExactSum {
public:
  explicit ExactSum(const Kernel &form)
      : store(form[form.stores[0]]), access(form.accessOf(store)),
        entries(form.buffers[access.buffer].elements), width(widthOf(form)),
        ranges(kExponents / width), draft(form),
        slots(draft.addZeros(I64, entries * (ranges + kCounters), 0)) {}

  std::vector<Kernel> write(const Index &rows) {
    addTerms();
    Index entry = draft.ranges().substitute(access.offset, kFirstOperand,
                                            Index::variable(draft.addAxis({rows})));
    draft.stores = {draft.addAccess({.op = Op::Store, .type = F32, .accumulates = true},
                                    {access.buffer, entry}, {}, sumSlots(entry))};
    return draft.finish();
  }

private:
  TermId integer(int64_t value) { return draft.number(I32, static_cast<double>(value)); }
  TermId isLess(TermId a, TermId b) { return draft.apply(Op::LessThan, a, b); }
  TermId times(TermId a, int64_t factor) { return draft.apply(Op::Mul, a, integer(factor)); }

  /// `x` times 2^(150 - w b), or divided by that. The factor alone would not fit an f32.
  TermId scale(TermId x, TermId slot, int sign) {
    TermId bits = draft.apply(Op::Add, times(slot, -sign * width / 2 * kOne),
                              integer((127 + sign * 75) * kOne));
    TermId root = draft.add({Op::Bitcast, F32}, {bits});
    return draft.multiplyUnfused(draft.multiplyUnfused(x, root), root);
  }

  void addTerms() {
    TermId x = store.operands[0], bits = draft.add({Op::Bitcast, I32}, {x});
    TermId isNegative = isLess(bits, integer(0));
    TermId size = draft.select(isNegative, draft.apply(Op::Add, bits, integer(INT32_MIN)), bits);
    TermId below = draft.apply(Op::Mod, size, integer(width * kOne));
    TermId first = draft.cast(draft.apply(Op::Add, size, times(below, -1)), F32);
    TermId range = draft.cast(
        draft.apply(Op::Mul, first, draft.number(F32, 1.0 / static_cast<double>(width * kOne))),
        I32);
    TermId counter = draft.select(isLess(integer(kInfinity), size), integer(ranges + 2),
                                  draft.select(isNegative, integer(ranges + 1), integer(ranges)));
    TermId isFinite = isLess(size, integer(kInfinity));
    TermId term = draft.cast(draft.select(isFinite, scale(x, range, 1), draft.number(F32, 1)), I64);
    Access target = access;
    target.buffer = slots;
    target.offset = target.offset + Index::variable(kFirstOperand + 1) * entries;
    draft.storeIn(1, draft.addAccess({.op = Op::Store, .type = I64, .accumulates = true}, target,
                                     {store.operands[1], draft.select(isFinite, range, counter)},
                                     term));
  }

  TermId sumSlots(const Index &entry) {
    auto load = [&](const Index &slot) {
      return draft.addAccess({Op::Load, I64}, {slots, entry + slot * entries}, {});
    };
    int range = draft.addAxis({ranges});
    TermId own = draft.addAccess({Op::Position, I32}, {-1, Index::variable(range)}, {});
    TermId total = draft.along(Op::Sum, store, range,
                               {scale(draft.cast(load(Index::variable(range)), F32), own, -1)});
    int64_t counter = ranges;
    for (double value : {INFINITY, -INFINITY, NAN})
      total = draft.apply(Op::Add, total,
                          draft.select(isLess(draft.number(I64, 0), load(counter++)),
                                       draft.number(F32, value), draft.number(F32, 0)));
    return total;
  }

  const Term &store;
  const Access &access;
  Index entries;
  int64_t width, ranges;
  Draft draft;
  int slots;
};

} // namespace

bool maySumExactly(const Kernel &form) {
  const Term &store = form[form.stores[0]];
  int64_t slots = kExponents / widthOf(form) + kCounters;
  return store.type == F32 &&
         form.estimate(form.buffers[form.accessOf(store).buffer].elements * slots) <= kMostSlots;
}

std::vector<Kernel> sumExactly(const Kernel &form, const Index &rows) {
  return ExactSum(form).write(rows);
}

} // namespace luminal::search
