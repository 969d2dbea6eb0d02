#include "Machine/TensorMap.h"

#include "Machine/Shuffle.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace luminal::emulator {

static uint64_t checksum(const TensorMap::Words &words) {
  return std::accumulate(words.begin(), words.end() - 1, uint64_t{0}, mix);
}

TensorMap::Words TensorMap::encode() const {
  Words words = {};
  std::memcpy(words.data(), this, sizeof(*this));
  words.back() = checksum(words);
  return words;
}

TensorMap TensorMap::read(const Site &site, unsigned which) {
  Launch &launch = site.warp.launch;
  uint64_t address = addressOf(site, which);
  Space space = site.instruction.addresses[which].space;
  if (space == Space::Generic) {
    space = spaceOfGeneric(address);
    address -= genericBase(space);
  }
  if (space != Space::Param && space != Space::Const && space != Space::Global)
    site.fault(Result::IllegalAddress, "the tensor map is in ", spaceName(space),
               " memory, but must be a __grid_constant__ parameter, const or global");
  if (address % kAlignment != 0)
    site.fault(Result::MisalignedAddress, "misaligned: a tensor map must be at a multiple of 64");
  address += space == Space::Const ? launch.kernel.constAddress : 0;
  if (space == Space::Param ? address + kBytes > launch.parameters.size()
                            : !launch.memory.locate(address, kBytes).page)
    site.fault(Result::IllegalAddress, "out of bounds: the tensor map is ",
               (space == Space::Param ? "past the end of the parameters"
                                      : launch.memory.describe(address)));
  Words words;
  if (space == Space::Param)
    std::memcpy(words.data(), &launch.parameters[address], kBytes);
  else
    launch.memory.read(address, reinterpret_cast<uint8_t *>(words.data()), kBytes);
  if (words.back() != checksum(words))
    site.fault(Result::IllegalInstruction, "cuTensorMapEncodeTiled did not make this tensor map");
  TensorMap map;
  std::memcpy(static_cast<void *>(&map), words.data(), sizeof(map));
  return map;
}

uint64_t TensorMap::boxBytes() const {
  uint64_t bytes = rowBytes();
  if (isIm2col)
    return bytes * box[1];
  for (size_t axis = 1; axis < rank; ++axis)
    bytes *= boxLength(axis);
  return bytes;
}

std::vector<GlobalRun> TensorMap::locateBox(const Site &site,
                                            const PerAxis<int32_t> &corner) const {
  std::vector<GlobalRun> runs;
  int64_t first = std::max(corner[0], 0);
  int64_t end = std::min(int64_t{corner[0]} + box[0], static_cast<int64_t>(sizes[0]));
  for (uint32_t row = 0, rows = boxBytes() / rowBytes(); row < rows && first < end; ++row) {
    uint64_t start = address + first * strides[0];
    bool isInside = true;
    for (size_t axis = 1, rest = row; axis < rank; rest /= boxLength(axis++)) {
      // A negative index wraps round, to beyond any size.
      uint64_t index = corner[axis] + rest % boxLength(axis) * steps[axis];
      isInside &= index < sizes[axis];
      start += index * strides[axis];
    }
    if (isInside)
      locateGlobal(site, start, uint64_t{row} * rowBytes() + (first - corner[0]) * strides[0],
                   (end - first) * strides[0], runs);
  }
  return runs;
}

int TensorMap::cornerAlong(uint16_t corner, size_t axis) const {
  int values = 1 << cornerBits(), field = corner >> (axis - 1) * cornerBits() & (values - 1);
  return field < values / 2 ? field : field - values;
}

std::vector<GlobalRun> TensorMap::locateColumn(const Site &site, PerAxis<int32_t> corner,
                                               const PerAxis<uint16_t> &offsets) const {
  size_t images = rank - 1;
  for (size_t axis = 1; axis < images; ++axis) {
    if (corner[axis] < firstAlong(axis) || corner[axis] > lastAlong(axis))
      site.fault(Result::IllegalInstruction, "the first pixel is at ", corner[axis],
                 ", outside the bounding box from ", firstAlong(axis), " to ", lastAlong(axis));
    if (offsets[axis] >> cornerBits())
      site.fault(Result::IllegalInstruction, "an im2col offset is ", offsets[axis],
                 " but must be below ", 1 << cornerBits());
  }
  // Each pixel is a box of one row.
  TensorMap pixel = *this;
  pixel.isIm2col = false;
  std::fill(pixel.box.begin() + 1, pixel.box.end(), 1);
  std::vector<GlobalRun> runs;
  for (uint32_t row = 0; row < box[1]; ++row) {
    PerAxis<int32_t> read = corner;
    for (size_t axis = 1; axis < images; ++axis)
      read[axis] += offsets[axis];
    for (GlobalRun &run : pixel.locateBox(site, read)) {
      run.position += row * rowBytes();
      runs.push_back(run);
    }
    size_t axis = 1;
    for (; axis < images && corner[axis] + steps[axis] > lastAlong(axis); ++axis)
      corner[axis] = static_cast<int32_t>(firstAlong(axis));
    corner[axis] += steps[axis];
  }
  return runs;
}

} // namespace luminal::emulator
