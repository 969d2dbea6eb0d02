// Terms that depend on two axes only through their distance j - i, as a relative bias does.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_DIAGONALS_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_DIAGONALS_H

#include "Draft.h"

namespace luminal::search {

/// The rows of a band along the diagonal: those of a matmul's usual tile.
constexpr int64_t kBandWidth = 128;

class Diagonals {
public:
  Diagonals(const Kernel &kernel, int i, int j);

  /// Whether both axes are long enough for a row to be far smaller than their square.
  static bool areLong(const Kernel &kernel, int i, int j);
  /// Whether the term has both axes, and stays the same when both grow by one.
  bool isConstantAlong(TermId id) const { return isConstant[id]; }
  /// The last such terms that have slow work beneath them.
  std::vector<TermId> findSlowTerms(const Kernel &form) const;

  /// Adds an axis with a position for each distance, and one to spare.
  int addAxis(Draft &draft) const;
  /// Such a term at each position of that axis.
  TermId alongAxis(Draft &draft, TermId id, int axis) const;
  /// The position of the distance j - i = 0 on it.
  const Index &middle() const { return lastRow; }

  int i, j;

private:
  Index lastRow, lastColumn;
  std::vector<bool> isConstant;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_DIAGONALS_H
