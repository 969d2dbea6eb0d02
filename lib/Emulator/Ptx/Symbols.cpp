#include "Ptx/Symbols.h"

#include "Error.h"

#include <algorithm>
#include <charconv>

namespace luminal::emulator {

static constexpr uint64_t kMaximumStaticSharedBytes = 48 << 10, kMaximumLocalBytes = 512 << 10;

/// Appends a variable to a segment of `bytes` bytes, and returns its offset.
static uint64_t append(const Kernel &kernel, const syntax::Variable &variable, uint64_t &bytes,
                       uint64_t limit) {
  uint64_t offset = alignUp(bytes, variable.alignment);
  bytes = offset + variable.bytes;
  if (bytes > limit)
    rejectPtx(variable.line, "with '", variable.name, "', kernel ", kernel.name, " declares ",
              bytes, " bytes of ", spaceName(variable.space), " memory; the limit is ", limit);
  return offset;
}

Symbols::Symbols(Kernel &kernel, const syntax::Module &source, const Module &module,
                 uint64_t dynamicSharedStart)
    : source(source), kernel(kernel), dynamicSharedStart(dynamicSharedStart),
      maximumParameterBytes(source.version >= std::pair(8, 1) ? 32764 : 4352), scopes(1) {
  Row row = 0;
  for (const char *name : kSpecialVectors)
    for (const char *axis : {".x", ".y", ".z"})
      bind(concat(name, axis), {Space::Register, kU32, row++});
  for (const char *name : kSpecialScalars)
    bind(name, {Space::Register, kU32, row++});
  for (const syntax::Variable &variable : source.variables) {
    if (variable.space == Space::Shared)
      declare(variable);
    else
      bind(variable.name,
           {variable.space, variable.type, module.variables.at(variable.name).address});
  }
}

void Symbols::enterScope() { scopes.push_back({.frameStart = frameBytes}); }

void Symbols::leaveScope() {
  frameBytes = scopes.back().frameStart;
  scopes.pop_back();
}

void Symbols::bind(const std::string &name, Symbol symbol) {
  scopes.back().symbols.insert_or_assign(name, symbol);
}

void Symbols::declare(const syntax::Variable &variable) {
  if (variable.space == Space::Register || variable.space == Space::Shared) {
    // The suffix keeps `%r<4>` apart from a register that is called just `%r`.
    scopes.back().declarations[variable.name + (variable.registers ? "<>" : "")] = &variable;
    return;
  }
  if (variable.space != Space::Local && variable.space != Space::Param)
    rejectPtx(variable.line, "declare '", variable.name, "' outside the function");
  // The arguments of a call live in the thread's frame, like its local variables.
  bind(variable.name,
       {Space::Local, variable.type, append(kernel, variable, frameBytes, kMaximumLocalBytes)});
  kernel.localBytes = std::max(kernel.localBytes, frameBytes);
}

void Symbols::declareKernelParameter(const syntax::Variable &variable) {
  uint64_t offset = append(kernel, variable, kernel.parameterBytes, maximumParameterBytes);
  kernel.parameters.push_back({offset, variable.bytes});
  bind(variable.name, {Space::Param, variable.type, offset});
}

const syntax::Variable *Symbols::findDeclaration(const Scope &scope, const std::string &name) {
  if (auto exact = scope.declarations.find(name); exact != scope.declarations.end())
    return exact->second;
  size_t digits = name.find_last_not_of("0123456789") + 1;
  auto range = scope.declarations.find(name.substr(0, digits) + "<>");
  uint64_t number = 0;
  if (range == scope.declarations.end() ||
      std::from_chars(name.data() + digits, name.data() + name.size(), number).ec != std::errc())
    return nullptr;
  return number < range->second->registers ? range->second : nullptr;
}

Symbol Symbols::place(const syntax::Variable &variable) {
  if (variable.space == Space::Register) {
    Row first = kernel.rows;
    kernel.rows += (variable.type.width() + 31) / 32;
    registers.push_back({first, kernel.rows - first});
    return {Space::Register, variable.type, first};
  }
  if (variable.bytes == 0) {
    dynamicSharedAlignment = std::max(dynamicSharedAlignment, variable.alignment);
    return {Space::Shared, variable.type, dynamicSharedStart};
  }
  if (!sharedOffsets.contains(&variable))
    sharedOffsets[&variable] =
        append(kernel, variable, kernel.staticSharedBytes, kMaximumStaticSharedBytes);
  return {Space::Shared, variable.type, sharedOffsets[&variable]};
}

Symbol Symbols::find(const std::string &name, unsigned line) {
  for (size_t depth = scopes.size(); depth-- > 0;) {
    Scope &scope = scopes[depth];
    if (auto known = scope.symbols.find(name); known != scope.symbols.end())
      return known->second;
    if (const syntax::Variable *variable = findDeclaration(scope, name))
      return scope.symbols[name] = place(*variable);
  }
  rejectPtx(line, "'", name, "' is not declared");
}

Row Symbols::constant(uint64_t bits) {
  auto [entry, isNew] = constants.try_emplace(bits, kernel.rows);
  if (isNew) {
    kernel.constants.push_back({kernel.rows++, static_cast<uint32_t>(bits)});
    kernel.constants.push_back({kernel.rows++, static_cast<uint32_t>(bits >> 32)});
  }
  return entry->second;
}

Row Symbols::sharedAddress(uint64_t offset) {
  auto [entry, isNew] = sharedAddresses.try_emplace(offset, kernel.rows);
  if (isNew) {
    kernel.constants.push_back({kernel.rows++, static_cast<uint32_t>(offset), true});
    kernel.constants.push_back({kernel.rows++, static_cast<uint32_t>(offset >> 32)});
  }
  return entry->second;
}

} // namespace luminal::emulator
