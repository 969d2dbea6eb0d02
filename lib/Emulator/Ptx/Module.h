#ifndef LUMINAL_EMULATOR_PTX_MODULE_H
#define LUMINAL_EMULATOR_PTX_MODULE_H

#include "Machine/GlobalMemory.h"

namespace luminal::emulator {

/// A loaded PTX module: its variables in device memory, and its kernels decoded.
class Module {
public:
  /// Throws an Error for PTX that is malformed, unsupported, or not meant for this capability.
  Module(std::string ptx, int capability, GlobalMemory &memory);
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  struct Placement {
    Space space;
    /// In the variable's own space.
    uint64_t address;
    uint64_t globalAddress, bytes;
  };

  /// The text of a line without its indentation.
  std::string_view lineText(unsigned line) const;

  std::map<std::string, Placement> variables;
  std::vector<Kernel> kernels;

private:
  struct Allocations {
    ~Allocations();
    uint64_t add(uint64_t bytes);

    GlobalMemory &memory;
    std::vector<uint64_t> addresses;
  };

  void placeVariables(const syntax::Module &source);
  void initialise(const syntax::Variable &variable);

  std::string text;
  std::vector<std::string_view> lines;
  Allocations allocations;
  uint64_t constAddress = 0, constBytes = 0;
};

Kernel decodeKernel(const syntax::Function &function, const syntax::Module &source,
                    const Module &module);

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_PTX_MODULE_H
