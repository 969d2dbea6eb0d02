// `cp.async.bulk`: the tensor memory accelerator's copies of a box of a tensor, or of a plain
// range.

#include "Instructions/Opcodes.h"
#include "Machine/Cluster.h"
#include "Machine/TensorMap.h"
#include "Sanitizer/Hazards.h"

#include <cstring>

namespace luminal::emulator {
namespace {

// An instruction's `count` is the tensor's rank, and its first operands are the coordinates. For a
// plain range it is zero, and the first operand is the size. The offsets of the im2col mode
// follow, and then a multicast's mask.
enum AddressSlot : uint8_t { Destination, Source, Barrier };
enum LoadMode : uint8_t { Multicast = 1, Im2col = 2 };

size_t countOffsets(const Instruction &instruction) {
  return instruction.mode & Im2col ? instruction.count - 2 : 0;
}

/// The two sides of a copy.
struct Transfer {
  SharedPlace shared;
  uint32_t bytes;
  Swizzle swizzle;
  uint8_t filler;
  std::vector<GlobalRun> runs;
  bool roundsToTf32 = false;
};

/// To the nearest, ties to even. Infinities and NaN stay.
void roundToTf32(std::vector<uint8_t> &box) {
  constexpr uint32_t kExponent = 0x7f800000, kDropped = 0x1fff;
  for (uint32_t at = 0, bits = 0; at < box.size(); at += sizeof bits) {
    std::memcpy(&bits, &box[at], sizeof bits);
    if ((bits & kExponent) != kExponent)
      bits = (bits + kDropped / 2 + (bits >> 13 & 1)) & ~kDropped;
    std::memcpy(&box[at], &bits, sizeof bits);
  }
}

Transfer planRange(const Site &site, AddressSlot sharedSide, AddressSlot globalSide) {
  uint32_t bytes = site.operand(0);
  uint64_t address = addressOf(site, globalSide);
  if (bytes % kChunkBytes != 0 || address % kChunkBytes != 0)
    site.fault(Result::MisalignedAddress,
               "misaligned: a bulk copy's size and address must be multiples of 16, but it has ",
               bytes, " bytes ", site.warp.launch.memory.describe(address));
  Transfer transfer{locateShared(site, sharedSide, bytes, kChunkBytes, "the bulk copy"), bytes};
  locateGlobal(site, address, 0, bytes, transfer.runs);
  return transfer;
}

Transfer planBox(const Site &site, AddressSlot sharedSide, AddressSlot globalSide) {
  TensorMap map = TensorMap::read(site, globalSide);
  if (map.rank != site.instruction.count)
    site.fault(Result::IllegalInstruction, "the tensor map has ", int{map.rank}, " dimensions");
  if (map.isIm2col != (countOffsets(site.instruction) > 0))
    site.fault(Result::IllegalInstruction, "the tensor map is ", map.isIm2col ? "" : "not ",
               "of the im2col mode");
  if (map.swizzle.isOn() && map.rowBytes() != map.swizzle.span)
    site.fault(Result::NotSupported, "the box's rows are narrower than its swizzle, and the manual "
                                     "does not say where they lie in shared memory");
  TensorMap::PerAxis<int32_t> corner = {};
  for (size_t axis = 0; axis < map.rank; ++axis) {
    corner[axis] = site.operand<int32_t>(axis);
    if (corner[axis] < 0 && globalSide == Destination)
      site.fault(Result::IllegalInstruction,
                 "a store's coordinates must not be negative, but one is ", corner[axis]);
  }
  if (corner[0] * map.strides[0] % kChunkBytes != 0)
    site.fault(Result::MisalignedAddress, "misaligned: the box starts at element ", corner[0],
               " of its rows, which is not at a multiple of 16 bytes");
  // Without a swizzle the period is 128 bytes, which every box needs.
  SharedPlace place = locateShared(site, sharedSide, map.boxBytes(), map.swizzle.period(),
                                   map.swizzle.isOn() ? "the swizzled box" : "the box");
  TensorMap::PerAxis<uint16_t> offsets = {};
  for (size_t offset = 0; offset < countOffsets(site.instruction); ++offset)
    offsets[offset + 1] = site.operand<uint16_t>(map.rank + offset);
  return {place,
          static_cast<uint32_t>(map.boxBytes()),
          map.swizzle,
          map.filler,
          map.isIm2col ? map.locateColumn(site, corner, offsets) : map.locateBox(site, corner),
          map.roundsToTf32};
}

Transfer plan(const Site &site, AddressSlot sharedSide, AddressSlot globalSide) {
  return (site.instruction.count ? planBox : planRange)(site, sharedSide, globalSide);
}

/// A swizzle undoes itself, so this serves both directions.
std::vector<uint8_t> swizzled(const uint8_t *from, const Transfer &transfer) {
  std::vector<uint8_t> to(transfer.bytes);
  for (uint32_t offset = 0; offset < transfer.bytes; offset += kChunkBytes)
    std::memcpy(&to[transfer.swizzle(offset)], from + offset, kChunkBytes);
  return to;
}

/// The ranks of the blocks that receive a load, one bit each.
Mask receivers(const Site &site, const Block &target, const Block &barrierOwner) {
  const Instruction &instruction = site.instruction;
  if (&target != &barrierOwner)
    site.fault(Result::IllegalAddress, "the destination and the mbarrier are in different blocks");
  if (!(instruction.mode & Multicast))
    return Mask{1} << target.rank;
  Mask ranks =
      site.operand<uint16_t>(std::max<size_t>(instruction.count, 1) + countOffsets(instruction));
  size_t blocks = target.cluster.blocks.size();
  if (ranks == 0 || ranks >> blocks)
    site.fault(Result::IllegalInstruction, "the multicast's mask, ", ranks,
               ", must choose among the cluster's ", blocks, " blocks");
  return ranks;
}

void load(const Site &site) {
  Warp &warp = site.warp;
  Launch &launch = warp.launch;
  Transfer transfer = plan(site, Destination, Source);
  SharedPlace barrier = locateShared(site, Barrier, kMbarrierBytes, kMbarrierBytes, "the mbarrier");
  Knowledge sourceRead = 0;
  if (launch.settings.sanitizes) {
    checkBulkHazards(site, transfer.runs, nullptr);
    sourceRead = launch.ordering.milestone(warp.order, Mask{1} << site.lane, Channel::Reads);
  }
  std::vector<uint8_t> box(transfer.bytes, transfer.filler);
  for (const GlobalRun &run : transfer.runs) {
    std::memcpy(&box[run.position], run.data(), run.bytes);
    launch.counters.globalLoadBytes += run.bytes;
  }
  if (transfer.roundsToTf32)
    roundToTf32(box);
  auto data = std::make_shared<const std::vector<uint8_t>>(swizzled(box.data(), transfer));
  forEachLane(receivers(site, transfer.shared.block, barrier.block), [&](unsigned rank) {
    Block &block = warp.block.cluster.blocks[rank];
    Mbarrier::at(site, {block, barrier.offset});
    Knowledge end = 0;
    if (launch.settings.sanitizes) {
      if (&block != &warp.block)
        block.visitors.requireRunning(site);
      end = launch.ordering.event(sourceRead);
      block.asyncShadow.load(site, transfer.shared.offset, transfer.bytes, end);
    }
    block.cluster.bulkLoads.start({&warp, &site.instruction, site.lane, &block,
                                   transfer.shared.offset, barrier.offset, data, end});
  });
}

void store(const Site &site) {
  Launch &launch = site.warp.launch;
  Transfer transfer = plan(site, Source, Destination);
  auto [block, start] = transfer.shared;
  std::vector<uint8_t> box = swizzled(block.shared.data() + start, transfer);
  if (launch.settings.sanitizes) {
    std::vector<uint32_t> chunks;
    for (const GlobalRun &run : transfer.runs)
      for (uint32_t done = 0; done < run.bytes; done += kChunkBytes)
        chunks.push_back(start + transfer.swizzle(run.position + done));
    Knowledge read = launch.ordering.event();
    block.asyncShadow.store(site, chunks, read);
    checkBulkHazards(site, transfer.runs, box.data());
    site.warp.bulkStores.start(site.lane, read);
  }
  for (const GlobalRun &run : transfer.runs) {
    std::memcpy(run.data(), &box[run.position], run.bytes);
    launch.counters.globalStoreBytes += run.bytes;
  }
  ++launch.progress;
}

template <void (*Copy)(const Site &)>
void executeInEachLane(Warp &warp, const Instruction &instruction, Mask lanes) {
  forEachLane(lanes, [&](unsigned lane) { Copy({warp, instruction, lane}); });
}

void bindGlobalSide(Form &form, AddressSlot slot) {
  if (form.instruction.count)
    form.tensorAddress(form.instruction.count, slot);
  else
    form.address(Space::Global, slot);
}

void decodeTransfer(Form &form) {
  Instruction &instruction = form.instruction;
  instruction.count =
      form.take("tensor") ? 1 + form.requireOneOf({"1d", "2d", "3d", "4d", "5d"}) : 0;
  if (instruction.count)
    form.take("tile");
  Space to = form.takeSpace(), from = form.takeSpace();
  if (form.take("prefetch")) {
    form.require(form.take("L2") && to == Space::Global);
    bindGlobalSide(form, Source);
    instruction.execute = doNothing;
  } else if (to == Space::Global) {
    form.require(from == Space::Shared && form.take("bulk_group"));
    bindGlobalSide(form, Destination);
    form.address(from, Source);
    instruction.execute = executeInEachLane<store>;
  } else {
    form.require((to == Space::Shared || to == Space::Cluster) && from == Space::Global &&
                 form.take("mbarrier::complete_tx::bytes"));
    form.address(to, Destination);
    bindGlobalSide(form, Source);
    instruction.execute = executeInEachLane<load>;
  }
  if (!instruction.count)
    form.source(kU32);
  if (to != Space::Global)
    form.address(to, Barrier);
  if (to != Space::Global && instruction.count >= 3 && form.take("im2col")) {
    instruction.mode = Im2col;
    const syntax::Operand &offsets = form.next();
    if (offsets.elements.size() != countOffsets(instruction))
      form.reject("expected ", countOffsets(instruction), " im2col offsets in braces");
    for (const syntax::Operand &offset : offsets.elements)
      form.append(form.sourceRow(offset, {Type::Bits, 16}));
  }
  if (to == Space::Cluster && form.take("multicast::cluster")) {
    instruction.mode |= Multicast;
    form.source({Type::Bits, 16});
  }
  ignoreCacheHints(form);
}

} // namespace

void decodeBulkCopy(Form &form) {
  form.requireSm90();
  if (form.take("commit_group")) {
    form.instruction.execute = [](Warp &warp, const Instruction &, Mask lanes) {
      warp.bulkStores.commit(lanes);
    };
  } else if (form.take("wait_group")) {
    form.constant(form.immediate());
    form.instruction.mode = form.take("read");
    form.instruction.execute = [](Warp &warp, const Instruction &instruction, Mask lanes) {
      warp.bulkStores.wait(lanes, warp.row(instruction.operands[0])[0], instruction.mode);
    };
  } else {
    decodeTransfer(form);
  }
}

} // namespace luminal::emulator
