// The terms on each side of a scan's edge, and the pieces that rules build scans of.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_SIDES_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_SIDES_H

#include "PrefixMasks.h"

namespace luminal::search {

struct Side {
  TermId terms;
  bool before;
};

/// Without a side whose terms leave the total as it is.
std::vector<Side> sidesOf(Draft &draft, const Scan &scan);
/// Whether a side is one value, such as a finite fill, that is its own maximum.
bool isUniform(const Kernel &kernel, const Label &kind, const Side &side);
/// The maximum of such a side.
TermId uniformSide(Draft &draft, const Label &kind, const Side &side, const Index &edge,
                   const Index &length);

/// What a `Sum` or a `Max` starts from, and how it joins two totals.
TermId neutralOf(Kernel &kernel, const Label &reduction);
TermId combine(Kernel &kernel, const Label &reduction, std::optional<TermId> a, TermId b);
/// A reduction like `kind` over `axis`, of the terms on one side of position `edge`.
TermId maskedReduction(Draft &draft, const Label &kind, int axis, const Side &side,
                       const Index &edge);
TermId positionOf(Kernel &kernel, const Index &index);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_SIDES_H
