// A weight of two positions that is a power of a sum, as exp(t[i] - t[j]) is.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_DECAY_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_DECAY_H

#include "Draft.h"

namespace luminal::search {

/// The weight is exp2(rate * (ofResult + ofTerms)), and `rate` is not negative. The sum stays
/// inside the product, since its parts are often large and nearly cancel.
struct Decay {
  TermId rate, ofResult, ofTerms;

  TermId powerOf(Draft &draft, TermId exponent) const;
  /// The weight of `exponent` beside `reference`, which may still be -inf.
  TermId weightOf(Draft &draft, TermId exponent, TermId reference) const;

  /// A sum of weighted terms, which is that much times the power of `reference`.
  struct Total {
    TermId sum, reference;
  };
  /// Along `axis`, the totals of all `steps` before each position, and of those up to it.
  std::pair<Total, Total> scan(Draft &draft, const Label &kind, int axis, Total steps) const;
};

/// The product of `powers` in that form. `ofResult` lacks the axis `scanned`, and `ofTerms` lacks
/// `own`.
std::optional<Decay> separateDecay(Draft &draft, const std::vector<TermId> &powers, int own,
                                   int scanned);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_DECAY_H
