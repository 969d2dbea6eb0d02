// The JSON that says how to launch Metal kernels. docs/metal.md lists its fields.
#ifndef LUMINAL_TOOLS_COMMON_MANIFEST_H
#define LUMINAL_TOOLS_COMMON_MANIFEST_H

#include "Luminal/Runtime/Bundle.h"

#include <array>

namespace luminal::tools {

constexpr std::string_view kManifestFormat = "luminal-metal";
/// A manifest has the lowest version that can say it, so that older hosts run what they can.
constexpr int kFirstManifestVersion = 1, kManifestVersionWithChecks = 2;

/// In the order of `SizeOpcode` and of `Operand::Kind`.
// clang-format off
constexpr auto kSizeOpNames = std::to_array<std::string_view>({
    "constant", "dimension", "check", "truncate", "zero_extend", "add", "subtract", "multiply",
    "divide", "divide_unsigned", "ceil_divide", "ceil_divide_unsigned", "floor_divide",
    "remainder", "remainder_unsigned", "maximum", "maximum_unsigned", "minimum",
    "minimum_unsigned", "and", "or", "xor", "shift_left", "shift_right", "shift_right_unsigned",
    "equal", "not_equal", "less", "less_unsigned", "less_or_equal", "less_or_equal_unsigned",
    "select"});
// clang-format on
constexpr auto kBufferKinds =
    std::to_array<std::string_view>({"argument", "result", "constant", "workspace"});
static_assert(kSizeOpNames.size() == static_cast<size_t>(runtime::SizeOpcode::Last) + 1);
static_assert(kBufferKinds.size() == static_cast<size_t>(runtime::Operand::Kind::Size));

/// The bundle's plans, which hold only launches, copies and checks.
std::string writeManifest(const runtime::Bundle &bundle);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_COMMON_MANIFEST_H
