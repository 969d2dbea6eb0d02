// How launches are run, from the environment and from the extensions, which take precedence.

#include "Driver/Device.h"

#include <charconv>
#include <cstdlib>

namespace luminal::emulator {

static constexpr int64_t kDefaultInstructionLimit = int64_t{1} << 30;

static std::optional<int64_t> parseInteger(std::string_view text) {
  int64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

int64_t environmentInteger(const char *name, int64_t otherwise, int64_t minimum, int64_t maximum) {
  const char *setting = std::getenv(name);
  if (!setting || !*setting)
    return otherwise;
  std::optional<int64_t> value = parseInteger(setting);
  if (!value || *value < minimum || *value > maximum)
    throw Error(Result::InvalidValue, name, " must be a number from ", minimum, " to ", maximum,
                ", not '", setting, "'");
  return *value;
}

static std::vector<int64_t> environmentBlocks() {
  const char *setting = std::getenv("LUMINAL_EMULATOR_BLOCKS");
  std::string_view text = setting ? setting : "";
  std::vector<int64_t> blocks;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    size_t end = std::min(text.find(',', start), text.size());
    std::optional<int64_t> block = parseInteger(text.substr(start, end - start));
    if (!block)
      throw Error(Result::InvalidValue,
                  "LUMINAL_EMULATOR_BLOCKS must be a list such as 0,7,-1, not '", text, "'");
    blocks.push_back(*block);
    start = end + 1;
  }
  return blocks;
}

LaunchSettings chooseSettings(const Device &device) {
  return {.sanitizes = environmentInteger("LUMINAL_EMULATOR_SANITIZE", 1, 0, 1) == 1,
          .seed = device.seed ? device.seed
                              : environmentInteger("LUMINAL_EMULATOR_SEED", 1, 1, INT64_MAX),
          .instructionLimit = static_cast<uint64_t>(environmentInteger(
              "LUMINAL_EMULATOR_INSTRUCTION_LIMIT", kDefaultInstructionLimit, 1, INT64_MAX)),
          .chosenBlocks = device.chosenBlocks.empty() ? environmentBlocks() : device.chosenBlocks,
          .isInterrupted = device.isInterrupted};
}

} // namespace luminal::emulator

using namespace luminal::emulator;

extern "C" {

int luminalEmulatorSetSeed(uint64_t seed) {
  return static_cast<int>(anyTime([&](Device &device) { device.seed = seed; }));
}

int luminalEmulatorChooseBlocks(const int64_t *blocks, uint64_t count) {
  return static_cast<int>(anyTime([&](Device &device) {
    requireValid(blocks || count == 0, "the list of blocks is null");
    device.chosenBlocks.assign(blocks, blocks + count);
  }));
}

void luminalEmulatorSetInterrupt(int (*isInterrupted)()) {
  anyTime([&](Device &device) { device.isInterrupted = isInterrupted; });
}

void luminalEmulatorHoldEvents(int holds) {
  anyTime([&](Device &device) { device.holdsEvents = holds != 0; });
}

} // extern "C"
