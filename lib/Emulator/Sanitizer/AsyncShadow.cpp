#include "Sanitizer/AsyncShadow.h"

#include "Machine/Cluster.h"
#include "Sanitizer/Hazards.h"

#include <algorithm>

namespace luminal::emulator {

static constexpr const char *kHoldsMbarrier = "holds an mbarrier; mbarrier.inval must come first";

void AsyncShadow::clear() {
  chunks.clear();
  operations.resize(1);
  readers.resize(1);
}

AsyncShadow::Chunk &AsyncShadow::chunkAt(uint32_t offset) {
  if (chunks.empty())
    chunks.resize(block.shared.size() / kChunkBytes + 1);
  return chunks[offset / kChunkBytes];
}

void AsyncShadow::markMbarrier(uint32_t offset, bool isSet) {
  uint8_t &bits = chunkAt(offset).mbarriers, half = 1 << offset % kChunkBytes / kMbarrierBytes;
  bits = isSet ? bits | half : bits & ~half;
}

AsyncShadow::Index AsyncShadow::add(Kind kind, const Site &site, Knowledge end) {
  operations.push_back({kind, &site.instruction, &site.warp, site.lane, end});
  return operations.size() - 1;
}

AsyncShadow::Index AsyncShadow::withReader(Index list, Index operation) {
  auto link = [&](Index head, Index tail) -> Index {
    readers.push_back({head, tail});
    return readers.size() - 1;
  };
  const Operation &mine = operations[operation];
  Index result = link(operation, 0);
  for (; list; list = readers[list].next) {
    const Operation &other = operations[readers[list].operation];
    if (other.kind != mine.kind || other.warp != mine.warp || other.lane != mine.lane)
      result = link(readers[list].operation, result);
  }
  return result;
}

bool AsyncShadow::hasEnded(Operation &operation, const Accessor &accessor) {
  const Warp &warp = accessor.site.warp;
  Mask self = &warp.block == &block ? Mask{1} << warp.number() : 0;
  if (operation.informed & self)
    return true;
  if (!block.launch.ordering.includes(accessor.view.known, operation.end))
    return false;
  if (std::ranges::count(warp.order.known, accessor.view.known) == kWarpSize)
    operation.informed |= self;
  return true;
}

void AsyncShadow::requireEnded(const Chunk &chunk, uint32_t offset, const Accessor &accessor,
                               bool writes) {
  auto require = [&](Operation &operation) {
    if (hasEnded(operation, accessor))
      return;
    constexpr std::array kNames = {"written by the bulk load", "read by the bulk store",
                                   "read by the wgmma"};
    constexpr std::array kWaits = {"a wait for the mbarrier phase that counts its bytes",
                                   "a cp.async.bulk.wait_group that covers it",
                                   "a wgmma.wait_group that covers it"};
    const Warp &warp = *operation.warp;
    fail(accessor.site, "use before wait", offset,
         concat(
             "may still be ", kNames[operation.kind], " of block ", toString(warp.block.index),
             ", thread ",
             toString(coordinates(warp.number() * kWarpSize + operation.lane, warp.launch.threads)),
             " at PTX line ", operation.instruction->line, "; nothing orders this after ",
             kWaits[operation.kind]));
  };
  if (chunk.load)
    require(operations[chunk.load]);
  for (Index list = writes ? chunk.readers : 0; list; list = readers[list].next)
    require(operations[readers[list].operation]);
}

size_t AsyncShadow::slotOf(Stamp stamp) const {
  size_t threads = size_t{1} << (kThreadBitCount + block.launch.clusterBits());
  return (stamp.thread & (threads - 1)) * 3 + stamp.writes + stamp.isInFlight;
}

void AsyncShadow::collect(Stamp stamp, uint32_t offset) {
  if (!stamp.time)
    return;
  size_t slot = slotOf(stamp);
  if (slot >= slots.size())
    slots.resize(slot + 1);
  if (!slots[slot]) {
    collected.push_back({stamp, offset});
    slots[slot] = collected.size();
  } else if (Latest &latest = collected[slots[slot] - 1]; stamp.time > latest.stamp.time) {
    latest = {stamp, offset};
  }
}

void AsyncShadow::checkCollected(std::span<const Accessor> issuers, bool needsFence) {
  for (const auto &[site, view] : issuers) {
    for (auto [stamp, offset] : collected) {
      // A fence between the two also shows that they are in order.
      if (needsFence && ProxyFences::separate(block.cluster, stamp, view))
        continue;
      if (!block.launch.ordering.precedes(stamp, view))
        fail(site, stamp.isInFlight ? "use before wait" : "race", offset,
             "had " + describeAccess(site.warp, stamp) + ", which " +
                 (stamp.isInFlight ? "has not been waited for" : "no barrier puts first"));
      if (needsFence)
        fail(site, "missing fence.proxy.async", offset,
             "had " + describeAccess(site.warp, stamp) +
                 ", and no such fence comes both after that and before this");
    }
  }
  for (const Latest &latest : collected)
    slots[slotOf(latest.stamp)] = 0;
  collected.clear();
}

void AsyncShadow::load(const Site &site, uint32_t offset, uint32_t bytes, Knowledge end) {
  Accessor issuer{site, site.warp.order.viewpoint(site.lane)};
  Chunk checked, loaded{add(Load, site, end)};
  for (uint32_t place = offset; place < offset + bytes; place += kChunkBytes) {
    Chunk &chunk = chunkAt(place);
    if (chunk != checked) {
      if (chunk.mbarriers)
        fail(site, "misused mbarrier", place, kHoldsMbarrier);
      requireEnded(checked = chunk, place, issuer, true);
    }
    chunk = loaded;
    // Whatever follows the load follows these too.
    for (Cell &cell : block.shadow.cellsOfChunk(place)) {
      for (Stamp stamp : {cell.write, cell.latest, cell.furthest})
        collect(stamp, place);
      cell = Cell();
    }
    block.shadow.markWritten(place, kChunkBytes);
  }
  checkCollected({&issuer, 1}, false);
}

void AsyncShadow::read(std::span<const Accessor> issuers, Kind kind,
                       std::span<const uint32_t> offsets, Knowledge end) {
  const Site &site = issuers[0].site;
  Index operation = add(kind, site, end), updated = 0;
  Chunk checked;
  for (uint32_t offset : offsets) {
    Chunk &chunk = chunkAt(offset);
    if (!updated || chunk != checked) {
      if (chunk.mbarriers)
        fail(site, "misused mbarrier", offset, kHoldsMbarrier);
      for (const Accessor &issuer : issuers)
        requireEnded(chunk, offset, issuer, false);
      checked = chunk;
      updated = withReader(chunk.readers, operation);
    }
    chunk.readers = updated;
    if (!block.shadow.isWritten(offset, kChunkBytes))
      fail(site, "uninitialised read", offset, "has not been written yet");
    for (const Cell &cell : block.shadow.cellsOfChunk(offset))
      collect(cell.write, offset);
  }
  checkCollected(issuers, true);
}

void AsyncShadow::store(const Site &site, std::span<const uint32_t> offsets, Knowledge end) {
  Accessor issuer{site, site.warp.order.viewpoint(site.lane)};
  read({&issuer, 1}, Store, offsets, end);
}

void AsyncShadow::multiply(std::span<Warp *const> warps, const Instruction &instruction,
                           std::span<const uint32_t> offsets, Knowledge end) {
  // Each warp issues the product as one, so it is enough that one of its lanes has waited.
  std::vector<Accessor> issuers;
  issuers.reserve(warps.size());
  for (Warp *warp : warps) {
    issuers.push_back({{*warp, instruction, 0}, warp->order.viewpoint(0)});
    issuers.back().view.known = block.launch.ordering.knownTo(warp->order, kAllLanes);
  }
  read(issuers, Product, offsets, end);
}

void AsyncShadow::checkThreads(Warp &warp, const Instruction &instruction, const Access &access,
                               Mask lanes, const Lanes<uint32_t> &offsets) {
  if (chunks.empty())
    return;
  forEachLane(lanes, [&](unsigned lane) {
    uint32_t offset = offsets[lane];
    const Chunk &chunk = chunks[offset / kChunkBytes];
    if (chunk == Chunk())
      return;
    Accessor accessor{{warp, instruction, lane}, warp.order.viewpoint(lane)};
    unsigned halves = access.bytes == kChunkBytes ? 3 : 1 << offset % kChunkBytes / kMbarrierBytes;
    if (chunk.mbarriers & halves)
      fail(accessor.site, "misused mbarrier", offset, kHoldsMbarrier);
    requireEnded(chunk, offset, accessor, access.kind != Access::Load);
  });
}

void AsyncShadow::checkExit(const Viewpoint &end) {
  auto require = [&](const Operation &operation) {
    if (operation.kind != Product && !block.launch.ordering.includes(end.known, operation.end))
      operation.warp->fault(Result::LaunchFailed, *operation.instruction, operation.lane,
                            "early exit: block ", toString(block.index),
                            " exits without waiting for this copy, which may still be ",
                            (operation.kind == Load ? "writing" : "reading"), " its shared memory");
  };
  Chunk checked;
  for (const Chunk &chunk : chunks) {
    if (chunk == checked)
      continue;
    checked = chunk;
    if (chunk.load)
      require(operations[chunk.load]);
    for (Index list = chunk.readers; list; list = readers[list].next)
      require(operations[readers[list].operation]);
  }
}

void AsyncShadow::fail(const Site &site, const std::string &problem, uint32_t offset,
                       const std::string &why) const {
  site.fault(Result::LaunchFailed, problem, ": offset ", offset, " of shared memory ",
             (&site.warp.block == &block ? "" : "in block " + toString(block.index) + " "), why);
}

} // namespace luminal::emulator
