// What the compiler knows about each chip. A new chip is a new record, not new code.
#ifndef LUMINAL_TARGET_CHIP_H
#define LUMINAL_TARGET_CHIP_H

#include <climits>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace luminal {

enum class Language : uint8_t { Ptx, Metal };

struct Rates;

/// Of a multiprocessor.
constexpr int kRegisterFile = 65536;

struct Chip {
  std::string_view name;
  /// The architecture that the PTX is written for, and the lowest PTX version that has it.
  std::string_view ptxTarget;
  int ptxVersion;
  int computeCapability;
  int multiprocessors;
  int sharedBytesPerBlock;
  int sharedBytesPerMultiprocessor;
  int threadsPerMultiprocessor;
  /// Dense 16-bit `mma.sync` work that one multiprocessor finishes in a cycle.
  double tensorFlopsPerCycle;
  /// f32 instructions, counted per thread, that one multiprocessor finishes in a cycle.
  double lanesPerCycle;
  /// Each multiprocessor's share of the bandwidth of device memory and of the L2 cache. The first
  /// is the data sheet's.
  double peakMemoryBytesPerCycle;
  double cacheBytesPerCycle;
  /// The boost clock. Modelled cycles are of this clock.
  double gigahertz;
  const Rates *rates;
  /// Whether one instruction takes the largest of three integers, and none that of three floats.
  bool hasMaximumOfThree = false;
  /// As `tensorFlopsPerCycle`, for `wgmma`. A chip that has it also has bulk copies and clusters.
  double warpgroupFlopsPerCycle = 0;
  Language language = Language::Ptx;
  /// See `Schedule::opaque`. `tensorFlopsPerCycle` is then of f32 work.
  bool hasOpaqueFragments = false;
  bool hasF64 = true;
  /// Of one kernel. Its run-time sizes together count as one.
  int mostBuffers = INT_MAX;
  int registersPerThread = 255;

  /// A kernel's other buffers are its result and its sizes.
  int mostInputs() const { return mostBuffers - 2; }
  /// What one multiprocessor gets of device memory in a cycle.
  double memoryBytesPerCycle() const;
};

inline constexpr std::string_view kAppleChip = "apple";

/// The chip of that name. A positive `multiprocessors` replaces the record's count.
std::optional<Chip> findChip(std::string_view name, int multiprocessors = 0);

/// The same for a name that is known to be a chip's.
Chip chipNamed(std::string_view name, int multiprocessors = 0);

/// The chip with the memory of one of its cards, named as the driver does. Nothing if that card has
/// no record, or is of another chip.
std::optional<Chip> findCard(Chip chip, std::string_view card);

/// The newest known chip whose programs run on a device of this compute capability (86 for 8.6).
std::optional<Chip> findChipForDevice(int computeCapability);

/// The diagnostic for a name that `findChip` rejects. It lists the known names.
std::string unknownChipMessage(std::string_view name);

} // namespace luminal

#endif // LUMINAL_TARGET_CHIP_H
