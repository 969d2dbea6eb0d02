// Polynomials that stand in for a function, computed when a graph is recorded.
#ifndef LUMINAL_FRONTEND_SERIES_H
#define LUMINAL_FRONTEND_SERIES_H

#include "Luminal/Frontend/Node.h"

#include <cmath>

namespace luminal::frontend {

/// `function(x)` for `x` from `low` to `high`, by the shortest Chebyshev series whose error, as a
/// share of the function's least magnitude there, is below a rounding of `result`. The function is
/// never called at the two ends.
Tensor approximate(long double (*function)(long double), double low, double high,
                   ElementType result, const Tensor &x);

/// An odd function near 0, as x times a polynomial in x^2.
template <long double (*Function)(long double)>
Tensor oddSeries(const Tensor &x, double limit, ElementType result) {
  auto slope = [](long double square) { return Function(std::sqrt(square)) / std::sqrt(square); };
  return x * approximate(slope, 0, limit * limit, result, x * x);
}

} // namespace luminal::frontend

#endif // LUMINAL_FRONTEND_SERIES_H
