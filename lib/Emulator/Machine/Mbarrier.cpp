#include "Machine/Mbarrier.h"

#include "Machine/Block.h"
#include "Sanitizer/Hazards.h"

namespace luminal::emulator {

static constexpr int64_t kLargestCount = (1 << 20) - 1;

static void requireInRange(const Site &site, const char *what, int64_t count, int64_t smallest) {
  if (count < smallest || count > kLargestCount)
    site.fault(Result::IllegalInstruction, "an mbarrier's ", what, " must be from ", smallest,
               " to ", kLargestCount, ", not ", count);
}

void Mbarrier::create(const Site &site, SharedPlace place, uint32_t arrivals) {
  requireInRange(site, "arrival count", arrivals, 1);
  Mbarrier &barrier = place.block.mbarriers[place.offset] = {};
  barrier.offset = place.offset;
  barrier.expected = barrier.pending = arrivals;
  barrier.init = Stamp{.time = site.warp.launch.ordering.now(),
                       .thread = site.warp.order.firstThread + site.lane,
                       .writes = true};
  if (site.warp.launch.settings.sanitizes)
    place.block.asyncShadow.markMbarrier(place.offset, true);
  ++site.warp.launch.progress;
}

void Mbarrier::destroy(const Site &site, SharedPlace place) {
  at(site, place);
  place.block.mbarriers.erase(place.offset);
  if (site.warp.launch.settings.sanitizes)
    place.block.asyncShadow.markMbarrier(place.offset, false);
}

Mbarrier &Mbarrier::at(const Site &site, SharedPlace place) {
  const Warp &warp = site.warp;
  bool isPeers = &place.block != &warp.block;
  auto fail = [&](const std::string &why) {
    site.fault(Result::LaunchFailed, "uninitialised mbarrier at offset ", place.offset,
               " of shared memory", (isPeers ? " in block " + toString(place.block.index) : ""),
               ": ", why, (isPeers ? "; a cluster barrier must follow its init" : ""));
  };
  auto found = place.block.mbarriers.find(place.offset);
  if (found == place.block.mbarriers.end())
    fail("no mbarrier.init has run, or mbarrier.inval has since");
  Mbarrier &barrier = found->second;
  size_t follower = warp.block.rank << (kThreadBitCount - kLaneBitCount) | warp.number();
  if (!warp.launch.settings.sanitizes || barrier.followers[follower])
    return barrier;
  Ordering &ordering = warp.launch.ordering;
  Viewpoint view = warp.order.viewpoint(site.lane);
  if (!ordering.precedes(barrier.init, view) &&
      !ordering.covers(view.known, Channel::Inits, barrier.init))
    fail("nothing orders this use after its init, " + describeAccess(warp, barrier.init));
  // Program order says nothing for the warp's other lanes.
  barrier.followers[follower] = view.thread != barrier.init.thread;
  return barrier;
}

void Mbarrier::arrive(const Site &site, uint32_t count, Knowledge given) {
  requireInRange(site, "arrival count", count, 1);
  if (count > pending)
    site.fault(Result::IllegalInstruction, "too many arrivals: ", count, " more, but ",
               describeWait());
  if (!wasLastPhaseSeen && site.warp.launch.settings.sanitizes)
    site.fault(Result::LaunchFailed, "too many arrivals: this one is for phase ", completedPhases,
               " of ", name(), ", which expects ", expected,
               " in each, but no wait has seen the phase before it end");
  pending -= count;
  gather(site, given);
}

void Mbarrier::expectArrivals(const Site &site, uint32_t count) {
  requireInRange(site, "pending count", pending += count, 0);
}

void Mbarrier::addBytes(const Site &site, uint32_t count, int64_t sign) {
  requireInRange(site, "transaction count", count, 0);
  requireInRange(site, "transaction count", bytes += sign * count, -kLargestCount);
}

void Mbarrier::expectBytes(const Site &site, uint32_t count) {
  addBytes(site, count, 1);
  gather(site, 0);
}

void Mbarrier::completeBytes(const Site &site, uint32_t count, Knowledge given) {
  addBytes(site, count, -1);
  gather(site, given);
}

void Mbarrier::gather(const Site &site, Knowledge given) {
  gathered = site.warp.launch.ordering.join(gathered, given);
  ++site.warp.launch.progress;
  if (pending != 0 || bytes != 0)
    return;
  ++completedPhases;
  pending = expected;
  released = gathered;
  wasLastPhaseSeen = false;
}

Knowledge Mbarrier::observe() {
  wasLastPhaseSeen = true;
  return released;
}

std::string Mbarrier::name() const { return concat("the mbarrier at offset ", offset); }

std::string Mbarrier::describeWait() const {
  std::string text = concat("phase ", completedPhases, " of ", name(), " lacks ", pending,
                            " of its ", expected, " arrivals");
  if (bytes > 0)
    text += concat(", and expects ", bytes, " bytes more than have come");
  else if (bytes < 0)
    text += concat(", and has had ", -bytes, " bytes more than it expects");
  return text;
}

} // namespace luminal::emulator
