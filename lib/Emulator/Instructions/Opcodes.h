// The instruction set. Each file of this folder holds one family: the handlers that execute it,
// the decoders that choose a handler for a written form, and a table of its opcodes.

#ifndef LUMINAL_EMULATOR_INSTRUCTIONS_OPCODES_H
#define LUMINAL_EMULATOR_INSTRUCTIONS_OPCODES_H

#include "Ptx/Form.h"
#include "Ptx/Symbols.h"

namespace luminal::emulator {

struct Opcode {
  std::string_view name;
  void (*decode)(Form &);
};
using Opcodes = std::vector<Opcode>;

Opcodes integerOpcodes();
Opcodes bitOpcodes();
Opcodes floatOpcodes();
Opcodes approximateOpcodes();
Opcodes comparisonOpcodes();
Opcodes conversionOpcodes();
Opcodes memoryOpcodes();
Opcodes collectiveOpcodes();
Opcodes matrixOpcodes();
Opcodes mbarrierOpcodes();
Opcodes clusterOpcodes();
Opcodes warpgroupOpcodes();

// The forms of `cp.async` that other families implement.
void decodeBulkCopy(Form &form);
void decodeArrivalOfCopies(Form &form);
/// `barrier.cluster`.
void decodeClusterBarrier(Form &form);

/// A call of `__assertfail` with these variables.
void decodeAssertion(Form &form, std::span<const Symbol> arguments);

void decodeOpcode(std::string_view name, Form &form);

inline void doNothing(Warp &, const Instruction &, Mask) {}

/// Call it after the other operands are bound: a cache policy is the last.
void ignoreCacheHints(Form &form);

/// Takes an atomic's or a reduction's operation from the modifiers.
Combiner takeCombiner(Form &form, Type type, bool flushesSubnormals = false);

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_INSTRUCTIONS_OPCODES_H
