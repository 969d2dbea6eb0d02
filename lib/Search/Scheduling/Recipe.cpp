#include "Luminal/Search/Scheduling/Recipe.h"

#include "Luminal/Support/Concat.h"

#include <charconv>

namespace luminal::search {

std::string Recipe::str() const {
  std::string code;
  for (int number : {outline, setting.family, setting.launch})
    code += std::to_string(number) + '/';
  for (int knob : setting.knobs.values())
    code += std::to_string(knob) + '.';
  code.pop_back();
  return code;
}

std::optional<Recipe> Recipe::parse(std::string_view code) {
  std::vector<int> numbers;
  for (const char *at = code.data(), *end = at + code.size(); at < end;) {
    at = std::from_chars(at, end, numbers.emplace_back()).ptr;
    at += at < end;
  }
  int count = static_cast<int>(numbers.size()) - 3;
  if (count < Knobs::kOfKernel || count > Knobs::kMost || (count - Knobs::kOfKernel) % 2 != 0)
    return std::nullopt;
  Recipe recipe{numbers[0], {numbers[1], Knobs((count - Knobs::kOfKernel) / 2), numbers[2]}};
  std::copy(numbers.begin() + 3, numbers.end(), recipe.setting.knobs.values().begin());
  return recipe.str() == code ? std::optional(recipe) : std::nullopt;
}

std::string describe(const Kernel &kernel, const Schedule &schedule) {
  std::string tiles, threads;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const char *separator = axis ? "x" : "";
    tiles += separator + std::to_string(schedule.tile[axis]);
    threads += separator + std::to_string(1 << schedule.claims[axis].countUsedThreadBits());
  }
  std::string text = kernel.rank() ? "tiles of " + tiles : "one element";
  if (schedule.family)
    text.append(" on ").append(nameOf(*schedule.family));
  else if (kernel.rank())
    text += " over " + threads + " threads";
  if (schedule.tma && schedule.family != MatrixFamily::Wgmma)
    text += " with TMA";
  text += ", " + counted(schedule.warps, "warp");
  if (schedule.stages > 1)
    text += ", " + counted(schedule.stages, "stage");
  if (schedule.keepInShared)
    text += ", reused operands in shared memory";
  if (schedule.task)
    text += ", as tasks of a megakernel";
  if (schedule.group > 1)
    text += ", groups of " + counted(schedule.group, "row");
  if (schedule.clusterAxis >= 0)
    text += ", clusters along axis " + std::to_string(schedule.clusterAxis);
  return text;
}

std::string describe(const Plan &plan) {
  std::string text;
  for (const std::string &rule : plan.rules)
    text += rule + (&rule == &plan.rules.back() ? ": " : ", ");
  for (const Launch &launch : plan.launches) {
    const Launch &usual = launch.usual();
    text += &launch == plan.launches.data() ? "" : "; then ";
    text +=
        launch.library
            ? "cuBLASLt"
            : describe(usual.kernel, usual.scheduled.schedule) + ", " +
                  counted(static_cast<int>(std::min(usual.scheduled.estimate.blocks, 2e9)), "tile");
  }
  return text;
}

} // namespace luminal::search
