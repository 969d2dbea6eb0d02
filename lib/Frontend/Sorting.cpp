// A stable sort. Each element of a short run counts those that come before it, and goes there.
// Longer rows are merged from such runs: an element finds its place in the other run by bisection.
#include "Luminal/Frontend/Node.h"

namespace luminal::frontend {

static constexpr int64_t kLongestRun = 512;

/// Integers in the order of the values. NaN is last, and the two zeros are one.
static Tensor keysOf(const Tensor &x) {
  if (!isFloat(x.dtype()))
    return cast(x, std::max(x.dtype(), ElementType::I32));
  ElementType type = x.dtype() == ElementType::F64 ? ElementType::I64 : ElementType::I32;
  Tensor bits = bitcast(widen(x), type), lowest = lowestOf(type);
  return where(isNan(x), ~lowest, where(bits < 0, lowest - bits, bits));
}

/// For each key of these (rows, length), how many come before it in its row.
static Tensor ranksOf(const Tensor &keys, ElementType type) {
  Shape pairs = joined(keys.shape(), {keys.size(1)});
  Tensor own = expand(keys, {0, 1}, pairs), other = expand(keys, {0, 2}, pairs);
  Tensor isEarlier = iota(pairs, 2, type) < iota(pairs, 1, type);
  return sum(cast(where(isEarlier, other <= own, other < own), type), {2});
}

/// Where each key goes when sorted runs of this length are merged in pairs.
static Tensor mergedPlaces(const Tensor &keys, int64_t run, ElementType type) {
  Tensor place = iota(keys.shape(), 0, type), inPair = fmod(place, 2 * run);
  Tensor isFirst = inPair < run, pair = place - inPair;
  Tensor otherRun = where(isFirst, pair + run, pair), count = cast(0, type);
  for (int64_t reach = run; reach > 0; reach /= 2) {
    // Halves add up to one less than the run, so the last step is taken twice.
    int64_t step = std::max<int64_t>(reach / 2, 1);
    Tensor probe = gather(keys, otherRun + count + (step - 1), 0);
    count = where(where(isFirst, probe < keys, probe <= keys), count + step, count);
  }
  return pair + fmod(place, run) + count;
}

/// For each place of these (rows, length), the position of the key that belongs there.
static Tensor orderOf(const Tensor &rows) {
  Size count = rows.size(0), length = rows.size(1), run = length, padded = length;
  if (length.number().value_or(0) > kLongestRun)
    for (padded = run = kLongestRun / 2; padded.constantTerm() < length.constantTerm();)
      padded = padded * 2;
  Size total = count * padded, runs = run == padded ? count : total / run;
  ElementType type = indexTypeFor(total);
  // The sort is stable, so the padding stays last.
  Tensor keys = pad(rows, {0, 0}, {0, padded - length}, ~lowestOf(rows.dtype()));
  Tensor order = reshape(iota({count, padded}, 1, type), {total});
  auto move = [&](const Tensor &places) {
    for (Tensor *moved : {&keys, &order})
      *moved = scatter(full({total}, 0, moved->dtype()), reshape(places, {total}),
                       reshape(*moved, {total}), 0, false);
  };
  move(iota({runs, run}, 0, type) * run + ranksOf(reshape(keys, {runs, run}), type));
  for (; run != padded; run = run * 2)
    move(mergedPlaces(keys, run.constantTerm(), type));
  return narrow(reshape(order, {count, padded}), 1, 0, length);
}

Picked topk(const Tensor &x, const Size &count, int axis, bool largest) {
  Tensor last = moveAxis(x, axis, -1), keys = keysOf(last);
  Shape rows{productOf(part(last.shape(), 0, x.rank() - 1)), last.size(-1)};
  Tensor order = reshape(orderOf(reshape(largest ? ~keys : keys, rows)), last.shape());
  order = moveAxis(narrow(order, -1, 0, count), -1, axis);
  return {takeAlong(x, order, axis, kTrusted), cast(order, ElementType::I64)};
}

Picked sort(const Tensor &x, int axis, bool descending) {
  return topk(x, x.size(axis), axis, descending);
}

Tensor searchSorted(const Tensor &rows, const Tensor &values, bool afterEquals) {
  Tensor row = rows.rank() == 1 ? rows : unsqueeze(rows, -2), value = unsqueeze(values, -1);
  return sum(!(afterEquals ? row > value : row >= value), {-1});
}

} // namespace luminal::frontend
