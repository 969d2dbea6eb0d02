#include "Sanitizer/Visitors.h"

#include "Machine/Cluster.h"

namespace luminal::emulator {

static std::string describeEarlyExit(const Block &host) {
  return "early exit: block " + toString(host.index) +
         " can exit before this access to its shared memory; it must first wait for it, at a "
         "cluster barrier or an mbarrier";
}

void Visitors::requireRunning(const Site &site) const {
  if (site.warp.clusterWaits == 0)
    site.fault(Result::LaunchFailed, "block ", toString(host.index),
               " may not have started: a cluster barrier must come before any access to its "
               "shared memory");
  if (!host.isRunning())
    site.fault(Result::LaunchFailed, describeEarlyExit(host));
}

void Visitors::admit(Warp &warp, const Instruction &instruction, Mask lanes) {
  requireRunning({warp, instruction, static_cast<unsigned>(std::countr_zero(lanes))});
  Time time = warp.launch.ordering.tick({&instruction, warp.block.index});
  forEachLane(lanes,
              [&](unsigned lane) { latest[warp.order.firstThread + lane] = {&instruction, time}; });
}

void Visitors::checkExit(const Viewpoint &end) const {
  Ordering &ordering = host.launch.ordering;
  for (auto [thread, visit] : latest) {
    Stamp stamp{.time = visit.time, .thread = thread, .writes = true};
    if (!ordering.precedes(stamp, end) && !ordering.covers(end.known, Channel::Steps, stamp))
      host.cluster.warpOf(thread).fault(Result::LaunchFailed, *visit.instruction,
                                        thread % kWarpSize, describeEarlyExit(host));
  }
}

} // namespace luminal::emulator
