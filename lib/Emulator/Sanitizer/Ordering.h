// Which accesses happen before which, as PTX's memory model has it. The answer depends on the
// kernel's synchronisation and not on the order in which the emulator ran its threads.
//
// Every memory instruction of a launch has its own time. A barrier of whole warps only
// notes the time, since it orders all that those warps did before. Any other synchronisation
// passes on knowledge: a set of facts such as "what thread 5 did up to time 90 comes first". A
// release leaves its thread's knowledge at an address, and an acquire picks it up.
//
// Knowledge is a node of a graph, and stands for the facts of the nodes that it reaches. Passing it
// on so takes constant time, and the graph is searched only when two accesses conflict.

#ifndef LUMINAL_EMULATOR_SANITIZER_ORDERING_H
#define LUMINAL_EMULATOR_SANITIZER_ORDERING_H

#include "Machine/Kernel.h"

#include <map>
#include <queue>
#include <set>
#include <span>
#include <unordered_map>

namespace luminal::emulator {

using Time = uint32_t;

/// From the top: the block's place in the order of starting, which may wrap, the warp and the lane.
using ThreadId = uint32_t;
constexpr unsigned kLaneBitCount = 5, kThreadBitCount = 10, kThreadIdBits = 27;

inline unsigned warpInBlock(ThreadId thread) {
  return thread % (1U << kThreadBitCount) >> kLaneBitCount;
}

/// Zero knows nothing.
using Knowledge = uint32_t;

/// One access by one thread, in one word.
struct Stamp {
  /// Zero if there was no access.
  uint64_t time : 32 = 0;
  uint64_t thread : kThreadIdBits = 0;
  Scope scope : 2 = Scope::None;
  bool writes : 1 = false;
  /// Made by an asynchronous copy, which program order and barriers do not put first.
  bool isInFlight : 1 = false;
  /// The warp did it as one, so it precedes whatever any of its lanes does next.
  bool isCollective : 1 = false;
};

/// Facts about less than all that a thread has done. Each kind is filed as if under another thread.
enum class Channel : ThreadId {
  /// Its reads of memory, those of its bulk copies among them.
  Reads = 1U << kThreadIdBits,
  /// The writes of its asynchronous copies.
  Copies = 2U << kThreadIdBits,
  /// Its `mbarrier.init`.
  Inits = 3U << kThreadIdBits,
  /// That it has executed its instructions, though what they wrote may not be visible.
  Steps = 4U << kThreadIdBits,
};

/// One value for each of the scopes block, cluster and device.
struct ByScope {
  Knowledge &operator[](Scope scope) { return values[static_cast<size_t>(scope) - 1]; }
  std::array<Knowledge, 3> values = {};
};

/// What comes before one thread's next access.
struct Viewpoint {
  ThreadId thread;
  Knowledge known;
  Time blockBarrier, warpBarrier;
  /// `WarpOrder::met`, or null.
  const Time *met = nullptr;
};

struct WarpOrder {
  ThreadId firstThread = 0;
  /// The times of the last barriers of the whole block and of the whole warp.
  Time blockBarrier = 0, warpBarrier = 0;
  /// For each warp of the block, the time up to which named barriers put its accesses first.
  Lanes<Time> met = {};
  Lanes<Knowledge> known = {};
  /// What a lane's last fence released, which its relaxed writes pass on.
  Lanes<ByScope> fenced = {};
  /// What a lane's relaxed reads have found, which its next fence acquires.
  Lanes<ByScope> observed = {};

  Viewpoint viewpoint(unsigned lane) const {
    return {firstThread + lane, known[lane], blockBarrier, warpBarrier, met.data()};
  }
};

class Ordering {
public:
  /// Where and in which block an access was made.
  struct Origin {
    const Instruction *instruction;
    Dim3 block;
  };

  /// The blocks of a cluster differ in only the low `clusterBits` of their number.
  Ordering(unsigned clusterBits, uint64_t blocks, uint64_t threadsPerBlock);

  /// The narrowest scope that holds both threads.
  Scope scopeOf(ThreadId a, ThreadId b) const {
    ThreadId blocks = (a ^ b) >> kThreadBitCount;
    return blocks == 0 ? Scope::Block : blocks >> clusterBits ? Scope::Device : Scope::Cluster;
  }

  /// The time of a memory instruction that is about to run.
  Time tick(Origin origin);
  Time now() const { return time; }
  /// Null if it was too long ago.
  const Origin *originOf(Time when) const;

  bool precedes(Stamp earlier, const Viewpoint &view);
  /// Whether `knowledge` has it that this part of what a thread did at `earlier` comes first.
  bool covers(Knowledge knowledge, Channel channel, Stamp earlier);
  Knowledge join(Knowledge a, Knowledge b);

  /// A node that stands for the end of an asynchronous operation. Whoever learns it learns
  /// `implied`.
  Knowledge event(Knowledge implied = 0) { return add({time, {implied}}); }
  bool includes(Knowledge knowledge, Knowledge event);
  /// One channel's facts about what these lanes have done so far.
  Knowledge milestone(const WarpOrder &warp, Mask lanes, Channel channel);
  /// What an arrival at a barrier passes on: the past, or if it is relaxed what was fenced.
  Knowledge arrival(WarpOrder &warp, Mask lanes, bool releases, Scope scope);

  /// What these lanes have learnt from others.
  Knowledge knownTo(const WarpOrder &warp, Mask lanes);
  /// That, and all that they have done themselves.
  Knowledge pastOf(const WarpOrder &warp, Mask lanes);
  void teach(WarpOrder &warp, Mask lanes, Knowledge knowledge);

  void synchroniseLanes(WarpOrder &warp, Mask lanes, bool areAll);
  void fence(WarpOrder &warp, Mask lanes, Semantics semantics);
  void fenceInits(WarpOrder &warp, Mask lanes);
  /// The synchronisation that comes with one lane's strong access.
  void strongRead(WarpOrder &warp, unsigned lane, const void *place, Semantics semantics);
  void strongWrite(WarpOrder &warp, unsigned lane, const void *place, Semantics semantics,
                   bool isAtomic);

private:
  /// For each warp of a small grid, the time up to which some knowledge has all its accesses first.
  /// Blocks that wait for each other would otherwise each search the same long history.
  using Clock = std::vector<Time>;

  /// Says that a thread's accesses up to `threadTime` come first, and likewise for its warp's and
  /// its block's.
  struct Node {
    Time created;
    std::array<Knowledge, 2> parents;
    ThreadId thread;
    Time threadTime, warpTime, blockTime;
    /// The `number` of the last search that came to it.
    uint64_t foundBy;
    /// The same for `summarise`.
    uint32_t summarisedBy;
    /// Its entry in `clocks`, or null.
    const Clock *clock;
  };

  /// The last search, which goes back only as far as it must and resumes if asked again.
  struct Search {
    Knowledge root = 0;
    uint64_t number = 0;
    std::priority_queue<Knowledge> frontier;
    /// `anyLane` has the latest of a warp's entries in `threads`.
    std::unordered_map<ThreadId, Time> threads, anyLane, warps, blocks;
  };

  const Clock &clockOf(Knowledge knowledge);
  const Clock &summarise(Knowledge root);

  Knowledge add(Node node);
  void searchFrom(Knowledge root);
  /// Takes in the facts of the newest node of the frontier.
  void searchOn();
  bool covers(Knowledge knowledge, ThreadId thread, Time when, bool isCollective);
  /// The scopes that differ in this launch, the narrowest first.
  std::span<const Scope> scopes() const;
  uint32_t audience(const WarpOrder &warp, Scope scope) const;

  unsigned clusterBits;
  /// `clockSize` is 0 if the grid is too large for clocks.
  size_t warpsPerBlock, clockSize;
  std::map<Knowledge, Clock> clocks;
  /// What has been acquired and has no clock yet.
  std::set<Knowledge> acquired;
  uint32_t summaries = 0;
  Time time = 0;
  std::vector<Origin> recentOrigins;
  std::vector<Node> nodes{1};
  Search search;
  /// What has been released at an address, for each audience: a block, a cluster or all.
  std::map<std::pair<const void *, uint32_t>, Knowledge> released;
};

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_SANITIZER_ORDERING_H
