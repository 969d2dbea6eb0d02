// A variance or covariance in the same pass as its means.
//
// With `m` the mean so far and `m'` the one that includes the present tile, the sum of
// `(x - m) * (x - m')` over all tiles is the sum of squares about the final mean. That is Welford's
// update, a tile at a time: only differences from a mean are ever multiplied.
#ifndef LUMINAL_LIB_SEARCH_ALGEBRA_VARIANCE_H
#define LUMINAL_LIB_SEARCH_ALGEBRA_VARIANCE_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal::search {

/// The `x` and `y` of a sum of `(x - m(x)) * (y - m'(y))`, if `sum` is one.
std::optional<std::array<TermId, 2>> matchMoment(const Kernel &kernel, TermId sum);

TermId subtract(Kernel &kernel, TermId a, TermId b);
/// A whole number as a float.
TermId countOf(Kernel &kernel, const Index &count, ElementType type);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_ALGEBRA_VARIANCE_H
