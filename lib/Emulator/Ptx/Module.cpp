#include "Ptx/Module.h"

#include "Error.h"

#include <algorithm>

namespace luminal::emulator {

static constexpr uint64_t kMaximumConstBytes = 65536;

Module::Module(std::string ptx, int capability, GlobalMemory &memory)
    : text(std::move(ptx)), allocations{memory} {
  syntax::Module source = syntax::parse(text);
  if (source.isArchitectureSpecific ? source.capability != capability
                                    : source.capability > capability)
    throw Error(Result::InvalidPtx, "the PTX is for sm_", source.capability,
                (source.isArchitectureSpecific ? "a" : ""), " but the emulator plays sm_",
                capability);
  for (size_t start = 0; start <= text.size();) {
    size_t end = std::min(text.find('\n', start), text.size());
    lines.push_back(std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  placeVariables(source);
  for (const syntax::Function &function : source.functions) {
    if (!function.isKernel)
      continue;
    kernels.push_back(decodeKernel(function, source, *this));
    kernels.back().constAddress = constAddress;
    kernels.back().constBytes = constBytes;
  }
}

Module::Allocations::~Allocations() {
  for (uint64_t address : addresses)
    memory.free(address);
}

uint64_t Module::Allocations::add(uint64_t bytes) {
  addresses.push_back(memory.allocate(bytes));
  memory.fill(addresses.back(), 0, bytes);
  return addresses.back();
}

std::string_view Module::lineText(unsigned line) const {
  std::string_view whole = lines[std::min<size_t>(line, lines.size()) - 1];
  whole.remove_prefix(std::min(whole.find_first_not_of(" \t"), whole.size()));
  return whole.substr(0, whole.find_last_not_of(" \t\r") + 1);
}

void Module::placeVariables(const syntax::Module &source) {
  for (const syntax::Variable &variable : source.variables) {
    if (variable.space == Space::Shared)
      continue;
    if ((variable.space != Space::Global && variable.space != Space::Const) || !variable.bytes)
      rejectPtx(variable.line, "'", variable.name,
                "' must be shared, or a global or const variable with a size");
    if (variables.contains(variable.name))
      rejectPtx(variable.line, "'", variable.name, "' is declared twice");
    uint64_t address = 0;
    if (variable.space == Space::Const) {
      address = alignUp(constBytes, variable.alignment);
      constBytes = address + variable.bytes;
      if (constBytes > kMaximumConstBytes)
        rejectPtx(variable.line, "the const variables need more than 64 KiB");
    } else {
      uint64_t padding = variable.alignment > kAllocationAlignment ? variable.alignment : 0;
      address = alignUp(allocations.add(variable.bytes + padding), variable.alignment);
    }
    variables[variable.name] = {variable.space, address, address, variable.bytes};
  }
  if (constBytes > 0)
    constAddress = allocations.add(constBytes);
  for (const syntax::Variable &variable : source.variables) {
    if (variable.space == Space::Const)
      variables[variable.name].globalAddress += constAddress;
    if (variable.space != Space::Shared)
      initialise(variable);
  }
}

void Module::initialise(const syntax::Variable &variable) {
  uint64_t next = variables[variable.name].globalAddress;
  for (const syntax::Operand &element : variable.initialiser) {
    uint64_t bits = 0;
    if (element.isNumber()) {
      bits = syntax::numberBits(element, variable.type);
    } else {
      auto named = variables.find(element.name);
      if (named == variables.end() || named->second.space != Space::Global)
        rejectPtx(variable.line, "an initialiser must be a number or a global variable's address");
      bits = named->second.address + element.value;
    }
    allocations.memory.write(next, reinterpret_cast<const uint8_t *>(&bits),
                             std::min<size_t>(variable.type.bytes(), sizeof(bits)));
    next += variable.type.bytes();
  }
}

} // namespace luminal::emulator
