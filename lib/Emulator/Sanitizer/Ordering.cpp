#include "Sanitizer/Ordering.h"

#include "Error.h"

#include <algorithm>
#include <utility>

namespace luminal::emulator {

static constexpr Time kRememberedOrigins = 1 << 18;
static constexpr size_t kMostWarpsInClock = 2048, kMostClocks = 8192;

[[noreturn]] static void reportTooLong() {
  throw Error(Result::NotSupported,
              "the launch is too long for the sanitizer; LUMINAL_EMULATOR_SANITIZE=0 turns it off");
}

Ordering::Ordering(unsigned clusterBits, uint64_t blocks, uint64_t threadsPerBlock)
    : clusterBits(clusterBits), warpsPerBlock((threadsPerBlock + kWarpSize - 1) / kWarpSize),
      clockSize(clusterBits == 0 && blocks <= kMostWarpsInClock / warpsPerBlock
                    ? blocks * warpsPerBlock
                    : 0) {}

const Ordering::Clock &Ordering::summarise(Knowledge root) {
  Clock clock(clockSize);
  // What is older than every kept clock is left to the search. The newer clocks hold most of it.
  Knowledge oldest = clocks.size() == kMostClocks ? clocks.begin()->first : 1;
  std::vector<Knowledge> pending{root};
  for (++summaries; !pending.empty();) {
    Knowledge next = pending.back();
    pending.pop_back();
    Node &node = nodes[next];
    if (next < oldest || std::exchange(node.summarisedBy, summaries) == summaries)
      continue;
    if (node.clock) {
      for (size_t warp = 0; warp < clockSize; ++warp)
        clock[warp] = std::max(clock[warp], (*node.clock)[warp]);
      continue;
    }
    pending.insert(pending.end(), node.parents.begin(), node.parents.end());
    if (!node.threadTime || node.thread >> kThreadIdBits)
      continue;
    auto block =
        std::span(clock).subspan((node.thread >> kThreadBitCount) * warpsPerBlock, warpsPerBlock);
    for (Time &each : block)
      each = std::max(each, node.blockTime);
    Time &own = block[warpInBlock(node.thread)];
    own = std::max(own, node.warpTime);
  }
  if (clocks.size() == kMostClocks && !nodes[root].clock)
    nodes[clocks.extract(clocks.begin()).key()].clock = nullptr;
  nodes[root].clock = &(clocks[root] = std::move(clock));
  return *nodes[root].clock;
}

const Ordering::Clock &Ordering::clockOf(Knowledge knowledge) {
  if (const Clock *known = nodes[knowledge].clock)
    return *known;
  // Many threads acquire the same, so that is worked out once, the oldest first.
  for (Knowledge shared : std::exchange(acquired, {}))
    summarise(shared);
  return summarise(knowledge);
}

Time Ordering::tick(Origin origin) {
  if (time == UINT32_MAX)
    reportTooLong();
  if (time < kRememberedOrigins)
    recentOrigins.push_back(origin);
  else
    recentOrigins[time % kRememberedOrigins] = origin;
  return ++time;
}

const Ordering::Origin *Ordering::originOf(Time when) const {
  return time - when < kRememberedOrigins ? &recentOrigins[(when - 1) % kRememberedOrigins]
                                          : nullptr;
}

void Ordering::searchFrom(Knowledge root) {
  if (search.root == root)
    return;
  search = {root, search.number + 1};
  search.frontier.push(root);
  nodes[root].foundBy = search.number;
}

void Ordering::searchOn() {
  const Node &node = nodes[search.frontier.top()];
  search.frontier.pop();
  for (Knowledge parent : node.parents)
    if (parent && std::exchange(nodes[parent].foundBy, search.number) != search.number)
      search.frontier.push(parent);
  if (!node.threadTime)
    return;
  auto raise = [](Time &known, Time learnt) { known = std::max(known, learnt); };
  raise(search.threads[node.thread], node.threadTime);
  raise(search.anyLane[node.thread >> kLaneBitCount], node.threadTime);
  raise(search.warps[node.thread >> kLaneBitCount], node.warpTime);
  raise(search.blocks[node.thread >> kThreadBitCount], node.blockTime);
}

bool Ordering::covers(Knowledge knowledge, ThreadId thread, Time when, bool isCollective) {
  if (!knowledge)
    return false;
  searchFrom(knowledge);
  const Time &threadTime =
      isCollective ? search.anyLane[thread >> kLaneBitCount] : search.threads[thread];
  const Time &warpTime = search.warps[thread >> kLaneBitCount];
  const Time &blockTime = search.blocks[thread >> kThreadBitCount];
  while (when > std::max({threadTime, warpTime, blockTime})) {
    // Newest first: a node that is older than the access can say nothing about it.
    if (search.frontier.empty() || nodes[search.frontier.top()].created < when)
      return false;
    searchOn();
  }
  return true;
}

bool Ordering::covers(Knowledge knowledge, Channel channel, Stamp earlier) {
  return covers(knowledge, earlier.thread | static_cast<ThreadId>(channel), earlier.time, false);
}

bool Ordering::precedes(Stamp earlier, const Viewpoint &view) {
  if (earlier.isInFlight)
    return covers(view.known, earlier.writes ? Channel::Copies : Channel::Reads, earlier);
  ThreadId difference = earlier.thread ^ view.thread;
  if (difference >> kLaneBitCount == 0 &&
      (difference == 0 || earlier.isCollective || earlier.time <= view.warpBarrier))
    return true;
  if (earlier.time <= (difference >> kThreadBitCount == 0 ? view.blockBarrier : 0))
    return true;
  size_t block = earlier.thread >> kThreadBitCount, warp = warpInBlock(earlier.thread);
  if (difference >> kThreadBitCount == 0
          ? view.met && earlier.time <= view.met[warp]
          : clockSize && view.known &&
                earlier.time <= clockOf(view.known)[block * warpsPerBlock + warp])
    return true;
  return covers(view.known, earlier.thread, earlier.time, earlier.isCollective) ||
         (!earlier.writes && covers(view.known, Channel::Reads, earlier));
}

bool Ordering::includes(Knowledge knowledge, Knowledge event) {
  if (knowledge < event)
    return false;
  searchFrom(knowledge);
  while (nodes[event].foundBy != search.number) {
    if (search.frontier.empty() || search.frontier.top() < event)
      return false;
    searchOn();
  }
  return true;
}

Knowledge Ordering::add(Node node) {
  if (nodes.size() == UINT32_MAX)
    reportTooLong();
  nodes.push_back(node);
  return nodes.size() - 1;
}

Knowledge Ordering::join(Knowledge a, Knowledge b) {
  auto [older, newer] = std::minmax(a, b);
  const auto &parents = nodes[newer].parents;
  if (older == 0 || older == newer || older == parents[0] || older == parents[1])
    return newer;
  return add({time, {a, b}});
}

Knowledge Ordering::knownTo(const WarpOrder &warp, Mask lanes) {
  Knowledge all = 0, previous = 0;
  if (nodes.size() > 1)
    forEachLane(lanes, [&](unsigned lane) {
      if (warp.known[lane] != previous)
        all = join(all, previous = warp.known[lane]);
    });
  return all;
}

Knowledge Ordering::pastOf(const WarpOrder &warp, Mask lanes) {
  Knowledge past = knownTo(warp, lanes);
  ThreadId block = warp.firstThread >> kThreadBitCount << kThreadBitCount;
  for (unsigned other = 0; other < warpsPerBlock; ++other)
    if (Time met = warp.met[other];
        met > warp.blockBarrier && other != warpInBlock(warp.firstThread))
      past = add({time, {past}, block + other * kWarpSize, met, met});
  if (lanes == kAllLanes)
    return add({time, {past}, warp.firstThread, time, time, warp.blockBarrier});
  forEachLane(lanes, [&](unsigned lane) {
    past = add({time, {past}, warp.firstThread + lane, time, warp.warpBarrier, warp.blockBarrier});
  });
  return past;
}

Knowledge Ordering::milestone(const WarpOrder &warp, Mask lanes, Channel channel) {
  ThreadId first = warp.firstThread | static_cast<ThreadId>(channel);
  if (lanes == kAllLanes)
    return add({time, {}, first, time, time});
  Knowledge facts = 0;
  forEachLane(lanes, [&](unsigned lane) { facts = add({time, {facts}, first + lane, time}); });
  return facts;
}

Knowledge Ordering::arrival(WarpOrder &warp, Mask lanes, bool releases, Scope scope) {
  if (releases)
    return pastOf(warp, lanes);
  Knowledge given = milestone(warp, lanes, Channel::Steps);
  forEachLane(lanes, [&](unsigned lane) { given = join(given, warp.fenced[lane][scope]); });
  return given;
}

void Ordering::teach(WarpOrder &warp, Mask lanes, Knowledge knowledge) {
  // Lanes that knew the same keep sharing a node, and so a search.
  Knowledge before = 0, after = knowledge;
  if (knowledge)
    forEachLane(lanes, [&](unsigned lane) {
      if (warp.known[lane] != before)
        after = join(before = warp.known[lane], knowledge);
      warp.known[lane] = after;
    });
}

void Ordering::synchroniseLanes(WarpOrder &warp, Mask lanes, bool areAll) {
  if (areAll)
    warp.warpBarrier = time;
  if (Knowledge shared = areAll ? knownTo(warp, lanes) : pastOf(warp, lanes))
    forEachLane(lanes, [&](unsigned lane) { warp.known[lane] = shared; });
}

std::span<const Scope> Ordering::scopes() const {
  static constexpr std::array kAll = {Scope::Block, Scope::Cluster, Scope::Device};
  static constexpr std::array kWithoutClusters = {Scope::Block, Scope::Device};
  return clusterBits ? std::span<const Scope>(kAll) : kWithoutClusters;
}

uint32_t Ordering::audience(const WarpOrder &warp, Scope scope) const {
  uint32_t block = warp.firstThread >> kThreadBitCount;
  uint32_t group = scope == Scope::Block     ? block
                   : scope == Scope::Cluster ? block >> clusterBits
                                             : 0;
  return group << 2 | static_cast<uint32_t>(scope);
}

void Ordering::fence(WarpOrder &warp, Mask lanes, Semantics semantics) {
  forEachLane(lanes, [&](unsigned lane) {
    Mask self = Mask{1} << lane;
    for (Scope scope : scopes())
      if (semantics.acquires && scope <= semantics.scope)
        teach(warp, self, std::exchange(warp.observed[lane][scope], 0));
    if (semantics.releases)
      std::fill_n(warp.fenced[lane].values.begin(), static_cast<size_t>(semantics.scope),
                  pastOf(warp, self));
  });
}

void Ordering::fenceInits(WarpOrder &warp, Mask lanes) {
  Knowledge inits = milestone(warp, lanes, Channel::Inits);
  forEachLane(lanes, [&](unsigned lane) {
    for (Scope scope : {Scope::Block, Scope::Cluster})
      warp.fenced[lane][scope] = join(warp.fenced[lane][scope], inits);
  });
}

void Ordering::strongRead(WarpOrder &warp, unsigned lane, const void *place, Semantics semantics) {
  for (Scope scope : scopes()) {
    if (scope > semantics.scope)
      break;
    if (auto found = released.find({place, audience(warp, scope)}); found != released.end()) {
      Knowledge &into = semantics.acquires ? warp.known[lane] : warp.observed[lane][scope];
      into = join(into, found->second);
      if (clockSize && !nodes[found->second].clock)
        acquired.insert(found->second);
    }
  }
}

void Ordering::strongWrite(WarpOrder &warp, unsigned lane, const void *place, Semantics semantics,
                           bool isAtomic) {
  ByScope given = warp.fenced[lane];
  if (semantics.releases)
    given.values.fill(pastOf(warp, Mask{1} << lane));
  // An atomic passes on what earlier writes released. A store starts afresh.
  for (Scope scope : scopes()) {
    if (scope <= semantics.scope && given[scope]) {
      Knowledge &left = released[{place, audience(warp, scope)}];
      left = isAtomic ? join(left, given[scope]) : given[scope];
    } else if (!isAtomic) {
      released.erase({place, audience(warp, scope)});
    }
  }
}

} // namespace luminal::emulator
