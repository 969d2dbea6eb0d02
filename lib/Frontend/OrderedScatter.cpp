// A scatter without a race. The rows are sorted by their indices, and of each run of equal ones
// only the last is written, with the run's sum if the scatter accumulates.
#include "Luminal/Frontend/Node.h"

namespace luminal::frontend {

/// Along axis 1, `x` moved towards the end by `distance`, which may be negative.
static Tensor shifted(const Tensor &x, int64_t distance, const Tensor &fill) {
  int64_t low = std::max<int64_t>(distance, 0), high = low - distance;
  return narrow(pad(x, {0, low, 0}, {0, high, 0}, fill), 1, high, x.size(1));
}

/// The last row of each run gets the run's sum. `keys` is (1, count, 1).
static Tensor sumRuns(Tensor rows, const Tensor &keys) {
  std::optional<int64_t> count = rows.size(1).number();
  if (!count)
    return sum(where(equal(unsqueeze(keys, 2), unsqueeze(keys, 1)), unsqueeze(rows, 1), 0), {2});
  for (int64_t reach = 1; reach < *count; reach *= 2)
    rows = where(equal(keys, shifted(keys, reach, -1)), rows + shifted(rows, reach, 0), rows);
  return rows;
}

Tensor scatterInOrder(const Tensor &x, const Tensor &indices, const Tensor &values, int axis,
                      bool accumulate) {
  Size count = productOf(indices.shape()), outer = productOf(part(x.shape(), 0, axis)),
       inner = productOf(part(x.shape(), axis + 1, x.rank()));
  auto [sorted, order] = sort(reshape(indices, {count}), 0, false);
  Tensor keys = reshape(sorted, {1, count, 1});
  Tensor rows = full(replaced(x.shape(), axis, 1, indices.shape()), values, x.dtype());
  rows = gather(reshape(rows, {outer, count, inner}), order, 1);
  if (accumulate)
    rows = sumRuns(widen(rows), keys);
  Tensor targets = where(equal(keys, shifted(keys, -1, -1)), -1, keys);
  return scatter(x, reshape(targets, {count}), reshape(rows, replaced(x.shape(), axis, 1, {count})),
                 axis, accumulate);
}

} // namespace luminal::frontend
