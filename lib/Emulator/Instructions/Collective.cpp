// What threads do together: shuffles, votes, reductions and barriers.

#include "Instructions/Numbers.h"
#include "Instructions/Opcodes.h"
#include "Machine/Block.h"

#include <numeric>

namespace luminal::emulator {
namespace {

/// The lanes with which `lane` executes a collective instruction.
Mask partners(Warp &warp, const Instruction &instruction, Mask lanes, unsigned lane) {
  Mask members = warp.row(instruction.members)[lane];
  if (!(members >> lane & 1))
    warp.fault(Result::IllegalInstruction, instruction, lane,
               "the thread is not in its own member mask");
  if (Mask absent = members & warp.liveLanes() & ~lanes)
    warp.fault(Result::IllegalInstruction, instruction, std::countr_zero(absent),
               "the thread is in the member mask but skips the instruction");
  return members & lanes;
}

enum ShuffleMode : uint8_t { Up, Down, Butterfly, Index };

template <ShuffleMode Mode>
void executeShuffle(Warp &warp, const Instruction &instruction, Mask lanes) {
  const auto &operands = instruction.operands;
  Lanes<uint32_t> values, inRange;
  Lanes<Mask> groups = warp.row(instruction.members);
  if (lanes != kAllLanes ||
      std::accumulate(groups.begin(), groups.end(), lanes, std::bit_and()) != lanes)
    forEachLane(lanes,
                [&](unsigned lane) { groups[lane] = partners(warp, instruction, lanes, lane); });
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    int self = static_cast<int>(lane), step = warp.read<int>(operands[3], lane) & 31;
    int control = warp.read<int>(operands[4], lane), segment = control >> 8 & 31;
    int first = self & segment, bound = first | (control & 31 & ~segment);
    int source = first | (step & ~segment);
    if constexpr (Mode != Index)
      source = Mode == Up ? self - step : Mode == Down ? self + step : self ^ step;
    bool isValid = Mode == Up ? source >= bound : source <= bound;
    source = isValid ? source : self;
    // What comes from a lane that does not take part is undefined.
    values[lane] = warp.row(operands[2])[source] | predicate(!(groups[lane] >> source & 1));
    inRange[lane] = predicate(isValid);
  }
  warp.write(operands[0], values, lanes);
  warp.write(operands[1], inRange, lanes);
}

void decodeShuffle(Form &form) {
  form.require(form.take("sync") && form.take("b32"));
  constexpr std::array<Handler, 4> kHandlers = {executeShuffle<Up>, executeShuffle<Down>,
                                                executeShuffle<Butterfly>, executeShuffle<Index>};
  form.instruction.execute = kHandlers[form.requireOneOf({"up", "down", "bfly", "idx"})];
  form.resultAndPredicate(kB32);
  for (unsigned i = 0; i < 3; ++i)
    form.source(kB32);
  form.waitForMembers();
}

Mask votes(const Warp &warp, const Instruction &instruction, Row row) {
  return warp.lanesWhere(row) ^ predicate(instruction.negatesSource);
}

enum VoteMode : uint8_t { All, Any, Uniform, Ballot };

void executeVote(Warp &warp, const Instruction &instruction, Mask lanes) {
  Mask holds = votes(warp, instruction, instruction.operands[1]);
  Lanes<uint32_t> results = {};
  forEachLane(lanes, [&](unsigned lane) {
    Mask voters = partners(warp, instruction, lanes, lane), ayes = holds & voters;
    std::array outcomes = {predicate(ayes == voters), predicate(ayes != 0),
                           predicate(ayes == voters || ayes == 0), ayes};
    results[lane] = outcomes[instruction.mode];
  });
  warp.write(instruction.operands[0], results, lanes);
}

void decodeVote(Form &form) {
  form.instruction.mode = form.requireOneOf({"all", "any", "uni", "ballot"});
  Type type = form.instruction.mode == Ballot ? kB32 : kPredicate;
  form.require(form.take("sync") && form.takeType() == type);
  form.bind(executeVote, type, {});
  form.negatablePredicate();
  form.waitForMembers();
}

void executeReduce(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint64_t> values = readIntegers(warp, instruction.operands[1], instruction.type);
  Lanes<uint32_t> results = {};
  Mask previousGroup = 0;
  uint64_t total = 0;
  forEachLane(lanes, [&](unsigned lane) {
    if (Mask group = partners(warp, instruction, lanes, lane); group != previousGroup) {
      previousGroup = group;
      total = values[std::countr_zero(group)];
      forEachLane(group & (group - 1),
                  [&](unsigned other) { total = instruction.combine(total, values[other], 0); });
    }
    results[lane] = total;
  });
  warp.write(instruction.operands[0], results, lanes);
}

void decodeReduce(Form &form) {
  Type type = form.instruction.type = form.takeType();
  form.require(form.take("sync") && (type == kB32 || type == kU32 || type == kS32));
  form.instruction.combine = takeCombiner(form, type);
  form.bind(executeReduce, type, {type});
  form.waitForMembers();
}

void decodeActiveMask(Form &form) {
  auto execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
    forEachLane(lanes, [&](unsigned lane) { warp.row(instruction.operands[0])[lane] = lanes; });
  };
  form.requireOneOf({"b32"});
  form.bind(execute, kB32, {});
}

/// The manual promises only that one member mask always elects the same lane.
void executeElect(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint32_t> leaders = {}, isLeader = {};
  forEachLane(lanes, [&](unsigned lane) {
    leaders[lane] = std::countr_zero(partners(warp, instruction, lanes, lane));
    isLeader[lane] = predicate(leaders[lane] == lane);
  });
  warp.write(instruction.operands[0], leaders, lanes);
  warp.write(instruction.operands[1], isLeader, lanes);
}

void decodeElect(Form &form) {
  form.requireSm90();
  form.require(form.take("sync") && form.peek().kind == syntax::Operand::Pair);
  form.instruction.execute = executeElect;
  form.resultAndPredicate(kB32);
  form.waitForMembers();
}

/// The operands are a result, the barrier, the thread count and a predicate.
void executeBarrier(Warp &warp, const Instruction &instruction, Mask lanes) {
  unsigned first = std::countr_zero(lanes);
  partners(warp, instruction, lanes, first);
  uint32_t id = warp.row(instruction.operands[1])[first];
  uint32_t threads = warp.row(instruction.operands[2])[first];
  if (id >= kBarriers || threads % kWarpSize != 0)
    warp.fault(Result::IllegalInstruction, instruction, first,
               "a barrier's number must be under 16, and its thread count a multiple of 32");
  warp.block.arrive(warp, instruction, id, threads,
                    votes(warp, instruction, instruction.operands[3]) & lanes);
}

void executeWarpBarrier(Warp &warp, const Instruction &instruction, Mask lanes) {
  for (Mask left = lanes; left && warp.launch.settings.sanitizes;) {
    Mask group = partners(warp, instruction, lanes, std::countr_zero(left));
    warp.launch.ordering.synchroniseLanes(warp.order, group, group == warp.liveLanes());
    left &= ~group;
  }
}

void decodeBarrier(Form &form, bool isAlwaysAligned) {
  if (form.take("warp")) {
    form.requireOneOf({"sync"});
    form.waitForMembers();
    form.instruction.execute = executeWarpBarrier;
    return;
  }
  if (form.take("cluster")) {
    decodeClusterBarrier(form);
    return;
  }
  form.take("cta");
  form.instruction.isAligned = form.take("aligned") || isAlwaysAligned;
  unsigned mode = form.requireOneOf({"sync", "arrive", "red"});
  bool reduces = mode == static_cast<unsigned>(BarrierMode::Count);
  if (reduces) {
    mode += form.requireOneOf({"popc", "and", "or"});
    form.result(form.takeType());
  } else {
    form.append(kSinkRow);
  }
  form.source(kU32);
  form.sourceOr(form.operandsLeft() > (reduces ? 1U : 0U), kU32, 0);
  if (reduces)
    form.negatablePredicate();
  else
    form.constant(0);
  form.instruction.mode = mode;
  form.instruction.execute = executeBarrier;
  form.waitForWholeWarp();
}

void decodeSleep(Form &form) {
  form.requireOneOf({"u32"});
  form.source(kU32);
  form.instruction.execute = [](Warp &warp, const Instruction &, Mask) { warp.hasSlept = true; };
}

void decodeTrap(Form &form) {
  form.instruction.execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
    warp.fault(Result::LaunchFailed, instruction, std::countr_zero(lanes), "the kernel trapped");
  };
}

} // namespace

Opcodes collectiveOpcodes() {
  return {{"shfl", decodeShuffle},
          {"vote", decodeVote},
          {"redux", decodeReduce},
          {"elect", decodeElect},
          {"activemask", decodeActiveMask},
          {"bar", [](Form &form) { decodeBarrier(form, true); }},
          {"barrier", [](Form &form) { decodeBarrier(form, false); }},
          {"nanosleep", decodeSleep},
          {"trap", decodeTrap}};
}

} // namespace luminal::emulator
