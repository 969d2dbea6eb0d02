#ifndef LUMINAL_EMULATOR_PTX_SYMBOLS_H
#define LUMINAL_EMULATOR_PTX_SYMBOLS_H

#include "Ptx/Module.h"

#include <deque>

namespace luminal::emulator {

struct Symbol {
  Space space;
  Type type;
  /// A register's first row, or a variable's address in its space.
  uint64_t location;

  bool isSpecialRegister() const { return space == Space::Register && location < kCarryRow; }
};

/// The names in scope while one kernel is decoded. It lays out the kernel's rows and memory.
class Symbols {
public:
  Symbols(Kernel &kernel, const syntax::Module &source, const Module &module,
          uint64_t dynamicSharedStart);

  void enterScope();
  void leaveScope();
  void declare(const syntax::Variable &variable);
  void declareKernelParameter(const syntax::Variable &variable);
  void bind(const std::string &name, Symbol symbol);
  Symbol find(const std::string &name, unsigned line);

  /// The first of two rows that hold these 64 bits in every lane.
  Row constant(uint64_t bits);
  /// Likewise for the address of this offset in the shared memory of the thread's own block.
  Row sharedAddress(uint64_t offset);

  const syntax::Module &source;

  /// Zero unless the kernel uses dynamic shared memory.
  uint64_t dynamicSharedAlignment = 0;
  std::vector<RowRange> registers;

private:
  struct Scope {
    std::unordered_map<std::string, Symbol> symbols;
    /// What takes room only once it is used: registers and shared variables.
    std::unordered_map<std::string, const syntax::Variable *> declarations;
    uint64_t frameStart = 0;
  };

  static const syntax::Variable *findDeclaration(const Scope &scope, const std::string &name);
  Symbol place(const syntax::Variable &variable);

  Kernel &kernel;
  uint64_t dynamicSharedStart, maximumParameterBytes;
  std::deque<Scope> scopes;
  uint64_t frameBytes = 0;
  std::unordered_map<uint64_t, Row> constants, sharedAddresses;
  /// A function's shared variable is one variable, however many times the function is inlined.
  std::unordered_map<const syntax::Variable *, uint64_t> sharedOffsets;
};

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_PTX_SYMBOLS_H
