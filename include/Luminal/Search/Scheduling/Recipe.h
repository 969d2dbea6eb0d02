// Names for a kernel's candidates: a code that a tuning database stores, and words for people.
#ifndef LUMINAL_SEARCH_SCHEDULING_RECIPE_H
#define LUMINAL_SEARCH_SCHEDULING_RECIPE_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// It means something only to the compiler that wrote it.
struct Recipe {
  /// Which of `listOutlines`, and the schedule of its longest launch.
  int outline = 0;
  Setting setting;

  /// Such as `0/1/0/3.0.3.0.0.4.0.2`: the outline, the family, the launch and the knobs.
  std::string str() const;
  static std::optional<Recipe> parse(std::string_view code);
  auto operator<=>(const Recipe &) const = default;
};

inline constexpr std::string_view kLibraryRecipe = "cublaslt";

/// Such as `tiles of 128x256x64 on wgmma, 8 warps, 4 stages`.
std::string describe(const Kernel &kernel, const Schedule &schedule);
std::string describe(const Plan &plan);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_SCHEDULING_RECIPE_H
