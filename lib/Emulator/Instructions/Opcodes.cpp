#include "Instructions/Opcodes.h"

namespace luminal::emulator {

using Table = std::unordered_map<std::string_view, void (*)(Form &)>;

static Table makeTable(std::initializer_list<Opcodes> families) {
  Table table;
  for (const Opcodes &family : families)
    for (const Opcode &opcode : family)
      table[opcode.name] = opcode.decode;
  return table;
}

void decodeOpcode(std::string_view name, Form &form) {
  // Floats have a table of their own, since they share names such as `add` with integers.
  static const Table floats = makeTable({floatOpcodes()});
  static const Table approximations = makeTable({approximateOpcodes()});
  static const Table others =
      makeTable({integerOpcodes(), bitOpcodes(), comparisonOpcodes(), conversionOpcodes(),
                 memoryOpcodes(), collectiveOpcodes(), matrixOpcodes(), mbarrierOpcodes(),
                 clusterOpcodes(), warpgroupOpcodes()});
  const Table &exact = floats.contains(name) && form.hasFloatType() ? floats : others;
  const Table &table = form.has("approx") || form.has("full") ? approximations : exact;
  auto found = table.find(name);
  if (found == table.end())
    form.reject("the emulator does not know this instruction");
  found->second(form);
}

} // namespace luminal::emulator
