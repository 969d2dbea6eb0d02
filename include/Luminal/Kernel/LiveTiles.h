// The model's guess at how many of a loop's tiles its masks leave. --luminal-tile decides for real,
// and with proof; a wrong guess here only costs speed.
#ifndef LUMINAL_KERNEL_LIVETILES_H
#define LUMINAL_KERNEL_LIVETILES_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal {

class LiveTiles {
public:
  explicit LiveTiles(const Kernel &kernel);

  /// The mean number of tiles that a loop over `axis` visits.
  double count(int axis, const Point &tile);
  /// The tiles' work over that of the positions which count.
  double waste(int axis, const Point &tile);

  /// The axes whose loops are longer in some blocks than in others.
  AxisSet ofUnequalLength() const { return maskedAxes; }
  /// Whether blocks at different places along `other` visit different tiles of `axis`.
  bool variesAlong(int axis, int other) const;
  /// The axes that end at a run-time number, which is taken to lie halfway.
  AxisSet endingEarly() const { return cutAxes; }

private:
  std::optional<Index> linearFormOf(TermId id, int depth = 0) const;
  void addMask(int axis, TermId comparison, bool keeps);
  double countAt(int axis, const Point &tile, double place) const;

  const Kernel &kernel;
  /// By axis. Its positions count where none of these is negative.
  std::map<int, std::set<Index>> margins;
  AxisSet maskedAxes, cutAxes;
  std::map<std::pair<int, Point>, double> counts;
};

} // namespace luminal

#endif // LUMINAL_KERNEL_LIVETILES_H
