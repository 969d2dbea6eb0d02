// Finds the reductions that are scans: those whose terms depend on some axis of the result only
// through one comparison with their own position.
//
// The terms before that edge and those after it are then two sequences, and the reduction is a
// prefix of the one combined with a suffix of the other. A mask makes one of them neutral.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_PREFIXMASKS_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_PREFIXMASKS_H

#include "Draft.h"

namespace luminal::search {

/// A comparison that splits an axis: positions below `value + offset` come before the edge.
struct Edge {
  TermId comparison;
  bool holdsBefore;
  /// `value + offset`, where that is index arithmetic.
  std::optional<Index> position;
  /// Set otherwise.
  TermId value = -1;
  int offset = 0;
};

struct Scan {
  TermId reduction;
  Edge edge;
};

/// The scans that are worth more than their quadratic form.
std::vector<Scan> findScans(const Kernel &kernel);
/// Those whose results blocks share out. One beneath a reduction is the partition's to store.
std::vector<Scan> outermostScans(const Kernel &form);
/// The sums under an aligned edge whose terms depend on the result's position in other ways too.
std::vector<Scan> findAlignedSums(const Kernel &form);

/// The axis that all of the scans are aligned with.
std::optional<int> commonAxis(const Kernel &form, const std::vector<Scan> &scans);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_PREFIXMASKS_H
