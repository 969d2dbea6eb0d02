#include "Machine/Access.h"

#include "Machine/Cluster.h"
#include "Sanitizer/Hazards.h"

#include <algorithm>
#include <numeric>

namespace luminal::emulator {
namespace {

/// The most different `units` that these lanes want from any one bank.
unsigned countPasses(const Lanes<uint32_t> &units, Mask lanes, unsigned banks) {
  // Almost always, the lanes that share a bank want the same unit.
  Lanes<uint32_t> lastUnit;
  uint32_t differences = 0;
  forEachLane(lanes, [&](unsigned lane) { lastUnit[units[lane] & (banks - 1)] = units[lane]; });
  forEachLane(lanes, [&](unsigned lane) {
    differences |= lastUnit[units[lane] & (banks - 1)] ^ units[lane];
  });
  if (differences == 0)
    return 1;

  Lanes<uint32_t> wanted;
  uint32_t *end = wanted.data();
  Lanes<unsigned> passes = {};
  forEachLane(lanes, [&](unsigned lane) {
    if (std::find(wanted.data(), end, units[lane]) != end)
      return;
    *end++ = units[lane];
    ++passes[units[lane] & (banks - 1)];
  });
  return *std::max_element(passes.begin(), passes.end());
}

/// Shared memory serves 128 bytes in a pass: a whole warp's words, or half a warp's 8-byte
/// accesses, or a quarter's 16-byte ones. A wide access is counted as one unit of a wide bank.
unsigned countBankConflicts(const Lanes<uint64_t> &offsets, Mask lanes, unsigned bytes) {
  unsigned unitBits = std::countr_zero(std::max(bytes, 4U)), banks = 128U >> unitBits;
  auto units = mapLanes([&](unsigned lane) -> uint32_t { return offsets[lane] >> unitBits; });
  unsigned conflicts = 0;
  for (unsigned first = 0; first < kWarpSize; first += banks)
    conflicts += countPasses(units, lanes & (kAllLanes >> (kWarpSize - banks) << first), banks) - 1;
  return conflicts;
}

class Resolver {
public:
  Resolver(Warp &warp, const Instruction &instruction, const Access &access,
           Lanes<uint8_t *> &pointers)
      : warp(warp), launch(warp.launch), instruction(instruction), access(access),
        pointers(pointers) {}

  void run() {
    const Instruction::Address &address = instruction.addresses[access.address];
    if (address.is64Bit)
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        addresses[lane] = warp.read<uint64_t>(address.base, lane) + address.offset;
    else
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        addresses[lane] = static_cast<uint32_t>(warp.row(address.base)[lane] + address.offset);

    if (address.space != Space::Generic) {
      resolveIn(address.space, access.lanes);
      return;
    }
    std::array<Mask, static_cast<size_t>(Space::Register)> lanesIn = {};
    forEachLane(access.lanes, [&](unsigned lane) {
      Space space = spaceOfGeneric(addresses[lane]);
      addresses[lane] -= genericBase(space);
      lanesIn[static_cast<size_t>(space)] |= Mask{1} << lane;
    });
    for (size_t space = 0; space < lanesIn.size(); ++space)
      if (lanesIn[space])
        resolveIn(static_cast<Space>(space), lanesIn[space]);
  }

private:
  void resolveIn(Space space, Mask lanes) {
    const Kernel &kernel = launch.kernel;
    if (space == Space::Global) {
      resolveGlobal(lanes);
    } else if (space == Space::Shared) {
      resolveShared(lanes);
    } else if (space == Space::Local) {
      resolveSegment(space, lanes, {warp.local.data(), kernel.localBytes}, kernel.localBytes);
    } else if (access.kind != Access::Load) {
      fail(Result::IllegalAddress, std::countr_zero(lanes), "read-only",
           "in " + spaceName(space) + " memory");
    } else if (space == Space::Param) {
      resolveSegment(space, lanes, launch.parameters, 0);
    } else {
      static_assert(kPageBytes >= 64 << 10, "const memory is one page");
      auto *page = launch.memory.locate(kernel.constAddress, kernel.constBytes).page;
      resolveSegment(space, lanes, page ? std::span(page->data) : std::span<uint8_t>(), 0);
    }
  }

  void resolveShared(Mask lanes) {
    Block &own = warp.block;
    if (own.cluster.blocks.size() == 1 || !instruction.addresses[access.address].reachesPeers) {
      resolveInBlock(own, lanes);
      return;
    }
    while (lanes) {
      uint64_t rank = addresses[std::countr_zero(lanes)] >> kSharedOffsetBits;
      Mask together = 0;
      forEachLane(lanes, [&](unsigned lane) {
        together |= Mask{addresses[lane] >> kSharedOffsetBits == rank} << lane;
      });
      resolveInBlock(rank < own.cluster.blocks.size() ? own.cluster.blocks[rank] : own, together);
      lanes &= ~together;
    }
  }

  void resolveInBlock(Block &block, Mask lanes) {
    if (block.rank > 0)
      forEachLane(lanes, [&](unsigned lane) { addresses[lane] -= block.sharedBase(); });
    resolveSegment(Space::Shared, lanes, block.shared, 0);
    launch.counters.bankConflicts += countBankConflicts(addresses, lanes, access.bytes);
    if (!launch.settings.sanitizes)
      return;
    if (&block != &warp.block)
      block.visitors.admit(warp, instruction, lanes);
    ShadowPlaces places;
    places.shadows.fill(&block.shadow);
    std::copy(addresses.begin(), addresses.end(), places.offsets.begin());
    block.asyncShadow.checkThreads(warp, instruction, access, lanes, places.offsets);
    checkHazards(warp, instruction, access, {Space::Shared, lanes, addresses, pointers, places});
  }

  /// Usually every lane is aligned and in the first one's page, which one pass can show.
  bool locateTogether(Mask lanes, ShadowPlaces &places) {
    uint64_t first = addresses[std::countr_zero(lanes)];
    auto [page, offset] = launch.memory.locate(first, access.bytes);
    if (!page)
      return false;
    uint64_t start = first - offset, last = page->data.size() - access.bytes;
    uint64_t strays = 0, misalignment = access.bytes - 1;
    uint8_t *data = page->data.data();
    for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
      uint64_t place = lanes >> lane & 1 ? addresses[lane] - start : 0;
      strays |= (place & misalignment) | uint64_t{place > last};
      places.offsets[lane] = place;
    }
    if (strays)
      return false;
    // A generic access may have lanes in other spaces, whose pointers must stay.
    forEachLane(lanes, [&](unsigned lane) { pointers[lane] = data + places.offsets[lane]; });
    places.shadows.fill(&page->shadow);
    return true;
  }

  void locateEach(Mask lanes, ShadowPlaces &places) {
    forEachLane(lanes, [&](unsigned lane) {
      auto [page, offset] = launch.memory.locate(addresses[lane], access.bytesOf(lane));
      if (!page || isMisaligned(lane))
        failBoundsOrAlignment(lane, page, launch.memory.describe(addresses[lane]));
      pointers[lane] = &page->data[offset];
      places.shadows[lane] = &page->shadow;
      places.offsets[lane] = offset;
    });
  }

  void resolveGlobal(Mask lanes) {
    if (!lanes)
      return;
    ShadowPlaces places;
    if (!locateTogether(lanes, places))
      locateEach(lanes, places);
    uint64_t total = uint64_t{access.bytes} * std::popcount(lanes);
    if (access.touchedBytes)
      total = std::accumulate(access.touchedBytes->begin(), access.touchedBytes->end(), 0U);
    if (launch.settings.sanitizes)
      checkHazards(warp, instruction, access, {Space::Global, lanes, addresses, pointers, places});
    if (access.kind != Access::Store)
      launch.counters.globalLoadBytes += total;
    if (access.kind != Access::Load)
      launch.counters.globalStoreBytes += total;
  }

  void resolveSegment(Space space, Mask lanes, std::span<uint8_t> segment, size_t laneStride) {
    uint64_t limit = segment.size() < access.bytes ? 0 : segment.size() - access.bytes + 1;
    forEachLane(lanes, [&](unsigned lane) {
      if (addresses[lane] >= limit || isMisaligned(lane))
        failInSegment(lane, addresses[lane] < limit, space, segment.size());
      pointers[lane] = segment.data() + lane * laneStride + addresses[lane];
    });
  }

  bool isMisaligned(unsigned lane) const { return addresses[lane] & (access.bytes - 1); }

  [[noreturn]] void failInSegment(unsigned lane, bool inBounds, Space space, size_t size) const {
    failBoundsOrAlignment(lane, inBounds,
                          concat("at offset ", static_cast<int64_t>(addresses[lane]), " of ", size,
                                 " bytes of ", spaceName(space), " memory"));
  }

  [[noreturn]] void failBoundsOrAlignment(unsigned lane, bool inBounds,
                                          const std::string &where) const {
    if (inBounds)
      fail(Result::MisalignedAddress, lane, "misaligned", where);
    fail(Result::IllegalAddress, lane, "out of bounds", where);
  }

  [[noreturn]] void fail(Result code, unsigned lane, const std::string &problem,
                         const std::string &where) const {
    warp.fault(code, instruction, lane, problem, ": ", access.describe(), " ", where);
  }

  Warp &warp;
  Launch &launch;
  const Instruction &instruction;
  const Access &access;
  Lanes<uint8_t *> &pointers;
  Lanes<uint64_t> addresses;
};

} // namespace

std::string Access::describe() const {
  constexpr std::array kNames = {"load", "store", "atomic", "store", "load"};
  return concat(bytes, "-byte ", kNames[kind]);
}

Lanes<uint8_t *> resolve(Warp &warp, const Instruction &instruction, const Access &access) {
  Lanes<uint8_t *> pointers;
  Resolver(warp, instruction, access, pointers).run();
  return pointers;
}

uint64_t addressOf(const Site &site, unsigned which) {
  const Instruction::Address &address = site.instruction.addresses[which];
  if (address.is64Bit)
    return site.warp.read<uint64_t>(address.base, site.lane) + address.offset;
  return static_cast<uint32_t>(site.warp.row(address.base)[site.lane] + address.offset);
}

SharedPlace locateShared(const Site &site, unsigned which, uint64_t bytes, unsigned alignment,
                         std::string_view what) {
  const Instruction::Address &written = site.instruction.addresses[which];
  uint64_t address = addressOf(site, which);
  Space space = written.space == Space::Generic ? spaceOfGeneric(address) : written.space;
  if (space != Space::Shared)
    site.fault(Result::IllegalAddress, what, " must be in shared memory");
  address -= written.space == Space::Generic ? genericBase(space) : 0;
  Block &own = site.warp.block;
  uint64_t rank = address >> kSharedOffsetBits;
  Block &block = rank < own.cluster.blocks.size() ? own.cluster.blocks[rank] : own;
  if (&block != &own && !written.reachesPeers)
    site.fault(Result::IllegalAddress, what, " must be in the thread's own block, but is in block ",
               toString(block.index));
  uint64_t offset = address - block.sharedBase(), size = block.shared.size();
  auto where = [&] {
    return concat(what, ", ", bytes, " bytes at offset ", static_cast<int64_t>(offset), " of ",
                  size, " bytes of shared memory");
  };
  if (offset > size || bytes > size - offset)
    site.fault(Result::IllegalAddress, "out of bounds: ", where());
  if (offset % alignment != 0)
    site.fault(Result::MisalignedAddress, "misaligned: ", where(), ", must be at a multiple of ",
               alignment);
  return {block, static_cast<uint32_t>(offset)};
}

void locateGlobal(const Site &site, uint64_t address, uint32_t position, uint32_t bytes,
                  std::vector<GlobalRun> &runs) {
  GlobalMemory &memory = site.warp.launch.memory;
  while (bytes > 0) {
    GlobalMemory::Place place = memory.locate(address, bytes);
    if (!place.page)
      site.fault(Result::IllegalAddress, "out of bounds: a bulk copy of ", bytes, " bytes ",
                 memory.describe(address));
    uint32_t piece = std::min<uint64_t>(bytes, kPageBytes - place.offset);
    runs.push_back({address, place, position, piece});
    address += piece;
    position += piece;
    bytes -= piece;
  }
}

} // namespace luminal::emulator
