#include "Machine/Cluster.h"

#include "Machine/Shuffle.h"

#include <algorithm>
#include <utility>

namespace luminal::emulator {

Cluster::Cluster(Launch &launch) : launch(launch) {
  for (unsigned rank = 0; rank < volume(launch.clusterShape); ++rank)
    blocks.emplace_back(*this, rank);
}

void Cluster::start(Dim3 clusterIndex, uint32_t clustersBefore) {
  index = clusterIndex;
  bulkLoads.clear();
  timesOut = hasArrivals = false;
  phase = gathered = released = 0;
  for (Block &block : blocks) {
    Dim3 blockIndex = coordinates(block.rank, launch.clusterShape);
    for (size_t axis = 0; axis < index.size(); ++axis)
      blockIndex[axis] += index[axis] * launch.clusterShape[axis];
    block.start(blockIndex, clustersBefore << launch.clusterBits() | block.rank);
  }
}

// Bulk loads land only when no warp can go on without one, and waits time out only after that.
bool Cluster::run() {
  while (std::ranges::any_of(blocks, &Block::isRunning)) {
    uint64_t progressBefore = launch.progress;
    uint64_t roundSeed = mix(launch.settings.seed, launch.counters.warpInstructions);
    bool yielded = false;
    for (size_t turn = 0; turn < blocks.size(); ++turn)
      yielded |= blocks[shuffled(turn, blocks.size(), roundSeed)].runRound();
    if (yielded || launch.progress == progressBefore)
      bulkLoads.land(roundSeed);
    if (launch.progress != progressBefore)
      timesOut = false;
    else if (!timesOut && hasSuspendedWarp())
      timesOut = true;
    else if (!yielded)
      reportDeadlock();
    else
      return false;
    if (yielded && !timesOut && std::exchange(launch.hasSpun, false))
      return false;
  }
  return true;
}

bool Cluster::hasSuspendedWarp() const {
  return std::ranges::any_of(blocks, [](const Block &block) {
    return std::ranges::any_of(block.warps, &Warp::isSuspended);
  });
}

void Cluster::reportDeadlock() const {
  // Any of the stalled waits may be the cause of the others, so each line is listed once.
  std::string stalls;
  std::set<const Instruction *> listed;
  const Warp *victim = nullptr;
  for (const Block &block : blocks) {
    for (const Warp &warp : block.warps) {
      if (!warp.liveLanes())
        continue;
      // A warp at a barrier is usually the victim of one that is stuck elsewhere.
      if (!victim || (victim->barrier && !warp.barrier))
        victim = &warp;
      if (!warp.barrier && warp.stall.instruction && listed.insert(warp.stall.instruction).second)
        stalls += (stalls.empty() ? "" : "\nand ") +
                  warp.describe(*warp.stall.instruction, warp.stall.lane) +
                  ": deadlock: " + warp.stall.reason;
    }
  }
  if (stalls.empty() && victim)
    victim->reportDeadlock();
  throw Error(Result::LaunchTimeout, "kernel ", launch.kernel.name, ", ", stalls);
}

void Cluster::arrive(const Site &site, bool releases) {
  Warp &warp = site.warp;
  if (warp.clusterArrivals != warp.clusterWaits)
    site.fault(Result::IllegalInstruction,
               "the thread arrives at the cluster's barrier twice without a wait between");
  ++warp.clusterArrivals;
  hasArrivals = true;
  if (launch.settings.sanitizes)
    gathered = launch.ordering.join(
        gathered, launch.ordering.arrival(warp.order, warp.liveLanes(), releases, Scope::Cluster));
  ++launch.progress;
  releaseIfComplete();
}

void Cluster::wait(const Site &site) {
  Warp &warp = site.warp;
  if (warp.clusterArrivals == warp.clusterWaits)
    site.fault(Result::IllegalInstruction,
               "the thread waits at the cluster's barrier without having arrived");
  if (phase < warp.clusterArrivals) {
    if (timesOut)
      warp.stall = {&site.instruction, site.lane,
                    "the cluster's other threads never arrive at this barrier"};
    warp.suspend();
    return;
  }
  ++warp.clusterWaits;
  warp.stall.instruction = nullptr;
  launch.ordering.teach(warp.order, kAllLanes, released);
}

void Cluster::retire(Warp &warp) {
  if (blocks.size() > 1 && launch.settings.sanitizes)
    gathered = launch.ordering.join(gathered, launch.ordering.pastOf(warp.order, kAllLanes));
  if (hasArrivals)
    releaseIfComplete();
}

void Cluster::releaseIfComplete() {
  for (const Block &block : blocks)
    for (const Warp &warp : block.warps)
      if (warp.liveLanes() && warp.clusterArrivals <= phase)
        return;
  ++phase;
  hasArrivals = false;
  released = gathered;
}

Warp &Cluster::warpOf(ThreadId thread) {
  Block &block = blocks[(thread >> kThreadBitCount) % (1U << launch.clusterBits())];
  return block.warps[thread % (1U << kThreadBitCount) / kWarpSize];
}

} // namespace luminal::emulator
