#include "Machine/Warpgroup.h"

#include "Machine/Cluster.h"

#include <algorithm>

namespace luminal::emulator {

Warpgroup &Warpgroup::of(Warp &warp, const Instruction &instruction) {
  size_t number = warp.number() / kWarpgroupWarps;
  if (number >= warp.block.warpgroups.size())
    warp.fault(Result::IllegalInstruction, instruction, 0,
               "a warpgroup of 128 threads must execute this instruction, but the block has ",
               volume(warp.launch.threads));
  return warp.block.warpgroups[number];
}

std::optional<Warpgroup::Warps> Warpgroup::meet(Warp &warp, const Instruction &instruction) {
  if (arrived > 0 && meeting != &instruction)
    warp.fault(Result::IllegalInstruction, instruction, 0,
               "divergent warpgroup: another of its warps is at PTX line ", meeting->line);
  meeting = warp.barrier = &instruction;
  ++warp.launch.progress;
  if (++arrived < kWarpgroupWarps)
    return std::nullopt;
  arrived = 0;
  Warps warps;
  for (unsigned i = 0; i < kWarpgroupWarps; ++i) {
    warps[i] = &warp.block.warps[warp.number() / kWarpgroupWarps * kWarpgroupWarps + i];
    warps[i]->barrier = nullptr;
  }
  return warps;
}

uint32_t registersAtEntry(const syntax::Function &function, const std::vector<Instruction> &code) {
  const Instruction &largest = *std::ranges::max_element(code, {}, &Instruction::registerCount);
  if (largest.registerCount == 0)
    return 0;
  if (function.maximumRegisters)
    return function.maximumRegisters;
  uint64_t threads =
      volume(function.requiredThreads.value_or(function.maximumThreads.value_or(Dim3{})));
  if (threads == 0 || function.minimumBlocks == 0)
    rejectPtx(largest.line, "ptxas ignores setmaxnreg unless the kernel has .maxnreg, or "
                            ".minnctapersm with .reqntid or .maxntid");
  constexpr uint64_t kRegisterFile = 65536, kGranule = 8;
  return std::min<uint64_t>(kRegisterFile / threads / function.minimumBlocks / kGranule * kGranule,
                            largest.registerCount);
}

void changeRegisters(Warp &warp, const Instruction &instruction, Mask lanes) {
  warp.requireWhole(instruction, lanes);
  Warpgroup &group = Warpgroup::of(warp, instruction);
  uint32_t wanted = instruction.registerCount, &spare = warp.block.spareRegisters;
  if (instruction.mode == Increase ? wanted < group.registers : wanted > group.registers)
    warp.fault(Result::IllegalInstruction, instruction, 0, "the thread has ", group.registers,
               " registers, so this is no ",
               (instruction.mode == Increase ? "increase" : "decrease"));
  if (group.awaitsOneWarp() && wanted > group.registers + spare) {
    if (warp.block.cluster.timesOut)
      warp.stall = {&instruction, 0,
                    "the thread has " + std::to_string(group.registers) +
                        " registers, and the block's other warpgroups give up only " +
                        std::to_string(spare) + " more"};
    warp.suspend();
  } else if (group.meet(warp, instruction)) {
    warp.stall.instruction = nullptr;
    spare += group.registers - wanted;
    group.registers = wanted;
  }
}

} // namespace luminal::emulator
