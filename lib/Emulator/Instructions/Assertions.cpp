// The system call behind CUDA's `assert`, as the PTX interoperability guide declares it:
//
//   __assertfail(const char *message, const char *file, unsigned line, const char *function,
//                size_t charSize)

#include "Instructions/Opcodes.h"
#include "Machine/Warp.h"

#include <cstring>

namespace luminal::emulator {
namespace {

enum Parameter : uint8_t { Message, File, Line, Function, CharSize, Parameters };

/// The instruction's operands are the parameters' addresses in the caller's frame.
template <typename T>
T readParameter(const Site &site, Parameter which) {
  T value{};
  size_t frame = site.lane * site.warp.launch.kernel.localBytes;
  std::memcpy(&value, &site.warp.local[frame + site.operand<uint64_t>(which)], sizeof value);
  return value;
}

std::string readText(const Site &site, Parameter which) {
  GlobalMemory &memory = site.warp.launch.memory;
  std::string text;
  for (auto address = readParameter<uint64_t>(site, which);; ++address) {
    if (!memory.holds(address))
      site.fault(Result::IllegalAddress, "a text of the assertion is not in global memory");
    uint8_t character = 0;
    memory.read(address, &character, 1);
    if (character == 0)
      return text;
    text.push_back(static_cast<char>(character));
  }
}

void failAssertion(Warp &warp, const Instruction &instruction, Mask lanes) {
  Site site{warp, instruction, static_cast<unsigned>(std::countr_zero(lanes))};
  throw Error(Result::Assert, readText(site, File), ":", readParameter<uint32_t>(site, Line), ": ",
              readText(site, Function), ": assertion failed: ", readText(site, Message));
}

} // namespace

void decodeAssertion(Form &form, std::span<const Symbol> arguments) {
  form.require(arguments.size() == Parameters);
  for (size_t i = 0; i < arguments.size(); ++i) {
    form.require(arguments[i].space == Space::Local &&
                 arguments[i].type.bits == (i == Line ? 32 : 64));
    form.constant(arguments[i].location);
  }
  form.instruction.execute = failAssertion;
}

} // namespace luminal::emulator
