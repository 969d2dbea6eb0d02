// A kernel that a rule adds axes, buffers and terms to, and then cuts into launches.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_DRAFT_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_DRAFT_H

#include "Algebra/Constants.h"

namespace luminal::search {

constexpr double kLongAxis = 16384;

/// The axes of the stores that no reduction runs over. Blocks differ along these.
AxisSet parallelAxes(const Kernel &kernel);
/// The most positions that an axis of this extent can have.
double longestOf(const Index &extent);
/// The axes of run-time extent that may be longer than `kLongAxis`.
AxisSet unboundedAxes(const Kernel &kernel);

/// The form's terms keep their numbers. New ones move those in memory, so hold no `Term &`.
class Draft : public Kernel {
public:
  explicit Draft(const Kernel &form) : Kernel(form) {}

  /// `id` with some of the terms beneath it replaced. `known` gains what is made on the way.
  TermId replaced(TermId id, Replacements &known);
  void replaceInStores(Replacements &known);
  /// `ids` at `position` along `axis`. They touch memory only where no guard is negative.
  std::vector<TermId> at(std::vector<TermId> ids, int axis, const Index &position,
                         const std::vector<Index> &guards = {});
  /// Gives `value` a row-major buffer over `order`, which that launch fills. Returns a load.
  TermId keep(TermId value, const std::vector<int> &order, int launch);
  void storeIn(int launch, TermId store) { launches[launch].push_back(store); }
  /// A new buffer, which that launch fills with zeros.
  int addZeros(ElementType type, const Index &elements, int launch);
  /// Raises the guess of run-time sizes until the results fill a chip. A schedule for a few
  /// thousand would spread them thin, and have every block repeat what they share.
  void planForLongInputs();
  /// The launches, and last the kernel of `stores`.
  std::vector<Kernel> finish();

private:
  std::map<int, std::vector<TermId>> launches;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_DRAFT_H
