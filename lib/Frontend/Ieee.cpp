// Functions with the NaNs and signed zeros that IEEE 754 and C give them.
#include "Luminal/Frontend/Node.h"

#include <cmath>

namespace luminal::frontend {

/// `direction` is 1 for the larger, and -1 for the smaller.
static Tensor extreme(const Tensor &a, const Tensor &b, double direction) {
  auto plain = direction > 0 ? maximum : minimum;
  if (!isFloat(promote(a, b)))
    return plain(a, b);
  if (uniformValue(a) && !uniformValue(b))
    return extreme(b, a, direction);
  std::optional<double> known = uniformValue(b);
  if (!known) {
    Tensor losesTie = direction > 0 ? signBit(a) && a <= b : !signBit(a) && b <= a;
    return where(losesTie, b, plain(a, b));
  }
  if (*known == -direction * kInfinity)
    return full(broadcastShapes(a.shape(), b.shape()), a, promote(a, b));
  // `plain` keeps `a` in a tie, which is wrong only against the zero that wins.
  if (*known == 0 && std::signbit(*known) == (direction < 0))
    return direction > 0 ? plain(a, b) + 0 : where(b <= a, b, a);
  return plain(a, b);
}

Tensor ieeeMaximum(const Tensor &a, const Tensor &b) { return extreme(a, b, 1); }
Tensor ieeeMinimum(const Tensor &a, const Tensor &b) { return extreme(a, b, -1); }

/// The choice between `a` and `b`, where `b` is taken if `a` is NaN.
static Tensor unlessNan(const Tensor &keepsA, const Tensor &a, const Tensor &b) {
  bool mayBeNan = std::isnan(uniformValue(b).value_or(kNan));
  return where(mayBeNan ? keepsA || isNan(b) : keepsA, a, b);
}

Tensor maximumNumber(const Tensor &a, const Tensor &b) { return unlessNan(a > b, a, b); }
Tensor minimumNumber(const Tensor &a, const Tensor &b) { return unlessNan(a < b, a, b); }

Tensor largestNumber(const Tensor &x, const std::function<Tensor(const Tensor &)> &largest) {
  if (!isFloat(x.dtype()))
    return largest(x);
  return where(largest(!isNan(x)), largest(maximumNumber(x, -kInfinity)), kNan);
}

Tensor roundAway(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) {
    Tensor whole = trunc(v);
    return where(magnitude(v - whole) < 0.5, whole, whole + sign(v));
  });
}

Tensor ieeePow(const Tensor &base, const Tensor &exponent) {
  std::optional<double> known = uniformValue(exponent);
  if (!known || !isFloat(base.dtype()))
    return pow(base, exponent);
  // Only a bare number is still known to `pow` once it has been widened.
  Tensor x = full(broadcastShapes(base.shape(), exponent.shape()), base, base.dtype());
  return pow(std::abs(*known) == 0.5 ? where(isInf(x), kInfinity, x + 0) : x, *known);
}

} // namespace luminal::frontend
