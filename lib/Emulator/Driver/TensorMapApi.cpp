// Entry point: tensor maps.

#include "Driver/Device.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace luminal::emulator {
namespace {

struct DataType {
  uint8_t bytes;
  bool isFloat;
};
/// By the numbers of CUtensorMapDataType. The rest round, flush or unpack their elements.
constexpr std::array<DataType, 10> kDataTypes = {
    {{1}, {2}, {4}, {4}, {8}, {8}, {2, true}, {4, true}, {8, true}, {2, true}}};

void requireFromTo(const std::string &name, uint64_t value, uint64_t smallest, uint64_t largest) {
  requireValid(value >= smallest && value <= largest, "the tensor map's ", name, " is ", value,
               " but must be from ", smallest, " to ", largest);
}

void requireWholeChunks(const std::string &name, uint64_t bytes) {
  requireValid(bytes % kChunkBytes == 0, "the tensor map's ", name, " is ", bytes,
               " but must be a multiple of 16");
}

/// The emulator implements the values of an enumeration below `implemented`.
void requireKnown(const std::string &name, unsigned value, unsigned implemented, unsigned last) {
  requireFromTo(name, value, 0, last);
  if (value >= implemented)
    throw Error(Result::NotSupported, "the emulator lacks tensor maps whose ", name, " is ", value);
}

void encodeAxes(TensorMap &map, const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                const uint32_t *steps) {
  requireValid(sizes && box && steps && (strides || map.rank == 1), "a pointer argument is null");
  for (size_t axis = 0; axis < map.rank; ++axis) {
    std::string index = "[" + std::to_string(axis) + "]";
    requireFromTo("globalDim" + index, sizes[axis], 1, uint64_t{1} << 32);
    requireFromTo("boxDim" + index, box[axis], 1, 256);
    requireFromTo("elementStrides" + index, steps[axis], 1, 8);
    map.sizes[axis] = sizes[axis];
    map.box[axis] = box[axis];
    map.steps[axis] = axis == 0 ? 1 : steps[axis];
    if (axis + 1 < map.rank) {
      requireFromTo("globalStrides" + index, strides[axis], 0, (uint64_t{1} << 40) - 1);
      requireWholeChunks("globalStrides" + index, strides[axis]);
      map.strides[axis + 1] = strides[axis];
    }
  }
}

} // namespace

extern "C" Result cuTensorMapEncodeTiled(void *target, unsigned dataType, uint32_t rank,
                                         void *address, const uint64_t *sizes,
                                         const uint64_t *strides, const uint32_t *box,
                                         const uint32_t *steps, unsigned interleave,
                                         unsigned swizzle, unsigned promotion, unsigned fill) {
  return inContext([&](Device &device, Resources &resources) {
    if (std::max(device.chip.capability, resources.loadedCapability) < 90)
      throw Error(Result::NotSupported, "tensor maps need compute capability 90 or later");
    requireValid(target && reinterpret_cast<uintptr_t>(target) % TensorMap::kAlignment == 0,
                 "the CUtensorMap must be at a multiple of 64 bytes in the host's memory");
    constexpr unsigned kFloat32 = 7, kTf32 = 11;
    bool rounds = dataType == kTf32;
    dataType = rounds ? kFloat32 : dataType;
    requireKnown("tensorDataType", dataType, kDataTypes.size(), 15);
    requireKnown("interleave", interleave, 1, 2);
    requireKnown("swizzle", swizzle, 4, 6);
    requireFromTo("l2Promotion", promotion, 0, 3);
    requireFromTo("oobFill", fill, 0, kDataTypes[dataType].isFloat ? 1 : 0);
    requireFromTo("tensorRank", rank, 1, TensorMap::kMaximumRank);

    TensorMap map{.address = reinterpret_cast<uintptr_t>(address),
                  .strides = {kDataTypes[dataType].bytes},
                  .rank = static_cast<uint8_t>(rank),
                  .filler = fill ? kPoison : uint8_t{0},
                  .roundsToTf32 = rounds,
                  .swizzle = {kChunkBytes << swizzle}};
    requireWholeChunks("globalAddress", map.address);
    encodeAxes(map, sizes, strides, box, steps);
    requireWholeChunks("boxDim[0] in bytes", map.rowBytes());
    if (map.swizzle.isOn())
      requireFromTo("boxDim[0] in bytes, with this swizzle,", map.rowBytes(), kChunkBytes,
                    map.swizzle.span);
    std::memcpy(target, map.encode().data(), TensorMap::kBytes);
  });
}

} // namespace luminal::emulator
