// A scan whose tiles are blocks of one launch (Merrill and Garland's decoupled look-back).
//
// Each block posts the total of its tile, and waits for those of the tiles before it. Tiles form
// groups, whose last block posts the group's total, and so on. So a block adds up a fixed set of
// totals in a fixed order, and the result has the same bits in every run.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_LOOKBACK_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_LOOKBACK_H

#include "Decay.h"

namespace luminal::search {

class LookBack {
public:
  struct Shape {
    /// The positions of a tile, and the tiles of a group.
    int64_t tile, group;
  };
  /// The longest tile that a block may hold, and shorter ones for scans that need more registers.
  static std::vector<Shape> shapesFor(const Kernel &form, int scanned);
  /// Its reference is `kNoTerm` without a decay.
  using Total = Decay::Total;

  /// `scanned` is the axis of the result that is cut into tiles.
  LookBack(Draft &draft, int scanned, Shape shape);

  /// The first position of a block's tile.
  Index start() const { return Index::variable(tiles) * shape.tile; }
  /// `prefix`, which is of the `steps` in one tile along `axis`, after all earlier tiles.
  Total complete(const Label &kind, const Decay *decay, int axis, Total steps, Total prefix);

  /// These must come before the kernel's other stores, in this order.
  std::vector<TermId> posts;

private:
  struct Level {
    /// The axis over a group's members, and the tiles in each member.
    int members;
    int64_t span;
  };
  /// A buffer of totals by level, and by their other axes.
  struct Board {
    int buffer;
    ElementType type;
    AxisSet others;
  };

  Board addBoard(TermId total);
  Access placeOn(const Board &board, size_t level, const Index &member, const Index &condition);
  void post(const Board &board, size_t level, TermId total);
  TermId awaitEarlier(const Board &board, size_t level, TermId neutral);

  Draft &draft;
  int scanned;
  Shape shape;
  Index count;
  int tiles;
  std::vector<Level> levels;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_LOOKBACK_H
