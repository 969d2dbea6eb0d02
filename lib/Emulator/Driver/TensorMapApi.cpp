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

uint16_t packCorner(const TensorMap &map, const std::string &name, const int *corner) {
  requireValid(corner != nullptr, "a pointer argument is null");
  int bits = map.cornerBits(), limit = 1 << (bits - 1), packed = 0;
  for (int axis = 0; axis < map.rank - 2; ++axis) {
    requireValid(corner[axis] >= -limit && corner[axis] < limit, "the tensor map's ", name, "[",
                 axis, "] is ", corner[axis], " but must be from ", -limit, " to ", limit - 1);
    packed |= (corner[axis] & (2 * limit - 1)) << axis * bits;
  }
  return packed;
}

/// What both modes do. `setAxes` fills in the sizes, the strides and the box.
Result encode(void *target, unsigned dataType, uint32_t rank, void *address, unsigned interleave,
              unsigned swizzle, unsigned promotion, unsigned fill, const auto &setAxes) {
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
    setAxes(map);
    requireWholeChunks("boxDim[0] in bytes", map.rowBytes());
    if (map.swizzle.isOn())
      requireFromTo("boxDim[0] in bytes, with this swizzle,", map.rowBytes(), kChunkBytes,
                    map.swizzle.span);
    std::memcpy(target, map.encode().data(), TensorMap::kBytes);
  });
}

} // namespace

extern "C" Result cuTensorMapEncodeTiled(void *target, unsigned dataType, uint32_t rank,
                                         void *address, const uint64_t *sizes,
                                         const uint64_t *strides, const uint32_t *box,
                                         const uint32_t *steps, unsigned interleave,
                                         unsigned swizzle, unsigned promotion, unsigned fill) {
  return encode(target, dataType, rank, address, interleave, swizzle, promotion, fill,
                [&](TensorMap &map) { encodeAxes(map, sizes, strides, box, steps); });
}

extern "C" Result cuTensorMapEncodeIm2col(void *target, unsigned dataType, uint32_t rank,
                                          void *address, const uint64_t *sizes,
                                          const uint64_t *strides, const int *lower,
                                          const int *upper, uint32_t channels, uint32_t pixels,
                                          const uint32_t *steps, unsigned interleave,
                                          unsigned swizzle, unsigned promotion, unsigned fill) {
  auto setAxes = [&](TensorMap &map) {
    requireFromTo("tensorRank", rank, 3, TensorMap::kMaximumRank);
    requireFromTo("channelsPerPixel", channels, 1, 256);
    requireFromTo("pixelsPerColumn", pixels, 1, 1024);
    encodeAxes(map, sizes, strides, TensorMap::PerAxis<uint32_t>{channels, 1, 1, 1, 1}.data(),
               steps);
    map.box[1] = pixels;
    map.isIm2col = true;
    map.lowerCorner = packCorner(map, "pixelBoxLowerCorner", lower);
    map.upperCorner = packCorner(map, "pixelBoxUpperCorner", upper);
    for (size_t axis = 1; axis + 1 < rank; ++axis)
      requireValid(map.firstAlong(axis) <= map.lastAlong(axis),
                   "the tensor map's bounding box is empty");
  };
  return encode(target, dataType, rank, address, interleave, swizzle, promotion, fill, setAxes);
}

} // namespace luminal::emulator
