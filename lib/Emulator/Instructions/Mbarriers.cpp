// The instructions that work on an mbarrier.

#include "Instructions/Opcodes.h"
#include "Machine/Cluster.h"

namespace luminal::emulator {
namespace {

SharedPlace placeOf(const Site &site) {
  return locateShared(site, 0, kMbarrierBytes, kMbarrierBytes, "the mbarrier");
}

/// Calls `visit(site, barrier, group)` once for each group of lanes that name the same mbarrier.
template <typename Visitor>
void forEachBarrier(Warp &warp, const Instruction &instruction, Mask lanes, Visitor visit) {
  while (lanes) {
    Site site{warp, instruction, static_cast<unsigned>(std::countr_zero(lanes))};
    const Lanes<uint32_t> &bases = warp.row(instruction.addresses[0].base);
    Mask group = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      group |= Mask{bases[lane] == bases[site.lane]} << lane;
    group &= lanes;
    SharedPlace place = placeOf(site);
    Mbarrier &barrier = Mbarrier::at(site, place);
    if (&place.block != &warp.block && warp.launch.settings.sanitizes)
      place.block.visitors.admit(warp, instruction, group);
    visit(site, barrier, group);
    lanes &= ~group;
  }
}

void bindBarrier(Form &form, bool mayBePeers) {
  Space space = form.takeSpace();
  form.require(form.take("b64") && (space == Space::Shared || space == Space::Generic ||
                                    (space == Space::Cluster && mayBePeers)));
  form.address(space);
  form.instruction.addresses[0].reachesPeers &= mayBePeers;
}

/// Returns whether the instruction orders memory, as it does unless it is `.relaxed`.
bool takeOrder(Form &form, std::string_view byDefault) {
  bool isRelaxed = form.takeOneOf({"relaxed", byDefault}) == 0U;
  if (form.takeOneOf({"cluster", "cta"}) == 0U || isRelaxed)
    form.requireSm90();
  return !isRelaxed;
}

/// To the other accesses of its bytes, making or ending an mbarrier is a store.
void storeOpaqueBytes(const Site &site) {
  auto storedByte = [](unsigned, unsigned) { return kPoison; };
  Access access{Access::Store, Mask{1} << site.lane, kMbarrierBytes, 0, nullptr, storedByte};
  std::fill_n(resolve(site.warp, site.instruction, access)[site.lane], kMbarrierBytes, kPoison);
}

void executeInit(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachLane(lanes, [&](unsigned lane) {
    Site site{warp, instruction, lane};
    SharedPlace place = placeOf(site);
    storeOpaqueBytes(site);
    Mbarrier::create(site, place, site.operand(0));
  });
}

void executeInvalidate(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachLane(lanes, [&](unsigned lane) {
    Site site{warp, instruction, lane};
    Mbarrier::destroy(site, placeOf(site));
    storeOpaqueBytes(site);
  });
}

void executeExpect(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachBarrier(warp, instruction, lanes, [&](const Site &, Mbarrier &barrier, Mask group) {
    forEachLane(group, [&](unsigned lane) {
      Site site{warp, instruction, lane};
      barrier.expectBytes(site, site.operand(0));
    });
  });
}

/// The operands are the state, the count of arrivals and the count of bytes.
void executeArrive(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint64_t> states = {};
  forEachBarrier(warp, instruction, lanes, [&](const Site &, Mbarrier &barrier, Mask group) {
    Knowledge given = warp.launch.settings.sanitizes
                          ? warp.launch.ordering.arrival(
                                warp.order, group, instruction.semantics.releases, Scope::Block)
                          : 0;
    forEachLane(group, [&](unsigned lane) {
      Site site{warp, instruction, lane};
      states[lane] = barrier.phase();
      barrier.expectBytes(site, site.operand(2));
      barrier.arrive(site, site.operand(1), given);
    });
  });
  warp.write(instruction.operands[0], states, lanes);
}

void decodeArrive(Form &form) {
  bool expects = form.take("expect_tx");
  form.instruction.semantics.releases = takeOrder(form, "release");
  form.instruction.execute = executeArrive;
  bool hasState = form.peek().name != "_";
  form.result(kB64);
  bindBarrier(form, !hasState);
  bool hasCount = !expects && form.operandsLeft() > 0;
  if (expects || hasCount)
    form.requireSm90();
  form.sourceOr(hasCount, kU32, 1);
  form.sourceOr(expects, kU32, 0);
}

/// The `mode` of a wait: what its operand is.
enum WaitMode : uint8_t { State, Parity };

bool hasEnded(const Site &site, const Mbarrier &barrier) {
  uint32_t phase = site.operand(1);
  // The manual names only the parities 0 and 1, but Triton counts on the low bit of any number.
  return site.instruction.mode == State ? phase != barrier.phase()
                                        : phase % 2 != barrier.phase() % 2;
}

// A thread may be arbitrarily slow, so `test_wait` can be suspended like `try_wait`. A spin loop
// then takes one turn, and the count of instructions does not depend on the order of the warps.
void executeWait(Warp &warp, const Instruction &instruction, Mask lanes) {
  Mask ended = 0;
  forEachBarrier(warp, instruction, lanes, [&](const Site &, Mbarrier &barrier, Mask group) {
    Mask passing = 0;
    forEachLane(group, [&](unsigned lane) {
      passing |= Mask{hasEnded({warp, instruction, lane}, barrier)} << lane;
    });
    ended |= passing;
    if (Mask left = group & ~passing; left && warp.block.cluster.timesOut)
      warp.stall = {&instruction, static_cast<unsigned>(std::countr_zero(left)),
                    barrier.describeWait()};
    if (!passing)
      return;
    Ordering &ordering = warp.launch.ordering;
    Knowledge released = barrier.observe();
    if (instruction.semantics.acquires)
      ordering.teach(warp.order, passing, released);
    else
      forEachLane(passing, [&](unsigned lane) {
        Knowledge &observed = warp.order.observed[lane][Scope::Block];
        observed = ordering.join(observed, released);
      });
  });
  if (ended == lanes) {
    warp.stall.instruction = nullptr;
  } else if (!warp.block.cluster.timesOut) {
    warp.suspend();
    return;
  }
  auto results = mapLanes([&](unsigned lane) { return predicate(ended >> lane & 1); });
  warp.write(instruction.operands[0], results, lanes);
}

void decodeWait(Form &form, bool isTry) {
  if (isTry)
    form.requireSm90();
  form.instruction.mode = form.take("parity") ? Parity : State;
  form.instruction.semantics.acquires = takeOrder(form, "acquire");
  form.instruction.execute = executeWait;
  form.result(kPredicate);
  bindBarrier(form, false);
  form.source(form.instruction.mode == Parity ? kU32 : kB64);
  if (isTry && form.operandsLeft() > 0)
    form.source(kU32); // How long to wait.
}

void decodeMbarrier(Form &form) {
  if (form.take("arrive")) {
    decodeArrive(form);
  } else if (auto wait = form.takeOneOf({"test_wait", "try_wait"})) {
    decodeWait(form, *wait == 1);
  } else if (form.take("expect_tx")) {
    form.requireSm90();
    takeOrder(form, "relaxed");
    form.instruction.execute = executeExpect;
    bindBarrier(form, true);
    form.source(kU32);
  } else if (form.take("init")) {
    form.instruction.execute = executeInit;
    bindBarrier(form, false);
    form.source(kU32);
  } else {
    form.require(form.take("inval"));
    form.instruction.execute = executeInvalidate;
    bindBarrier(form, false);
  }
}

template <bool IsCounted>
void executeArrivalOfCopies(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachBarrier(warp, instruction, lanes, [&](const Site &site, Mbarrier &barrier, Mask group) {
    if constexpr (!IsCounted)
      barrier.expectArrivals(site, std::popcount(group));
    barrier.arrive(site, std::popcount(group), warp.copies.handOver(group));
  });
}

} // namespace

void decodeArrivalOfCopies(Form &form) {
  form.requireOneOf({"arrive"});
  form.instruction.execute =
      form.take("noinc") ? executeArrivalOfCopies<true> : executeArrivalOfCopies<false>;
  bindBarrier(form, false);
}

Opcodes mbarrierOpcodes() { return {{"mbarrier", decodeMbarrier}}; }

} // namespace luminal::emulator
