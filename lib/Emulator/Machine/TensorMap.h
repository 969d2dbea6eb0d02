#ifndef LUMINAL_EMULATOR_MACHINE_TENSORMAP_H
#define LUMINAL_EMULATOR_MACHINE_TENSORMAP_H

#include "Machine/Access.h"

namespace luminal::emulator {

/// The emulator's own contents for the opaque bytes of a CUtensorMap.
struct TensorMap {
  static constexpr size_t kBytes = 128, kAlignment = 64, kMaximumRank = 5;
  template <typename T>
  using PerAxis = std::array<T, kMaximumRank>;

  /// The last word is a checksum of the others.
  using Words = std::array<uint64_t, kBytes / sizeof(uint64_t)>;

  Words encode() const;
  /// Reads the one that a lane's address points to. Faults if there is none.
  static TensorMap read(const Site &site, unsigned which);

  /// How many elements a copy moves along an axis.
  uint32_t boxLength(size_t axis) const { return (box[axis] + steps[axis] - 1) / steps[axis]; }
  uint32_t rowBytes() const { return box[0] * strides[0]; }
  uint64_t boxBytes() const;
  /// The parts of the box at `corner` that are inside the tensor. Positions count through the box
  /// with axis 0 moving fastest.
  std::vector<GlobalRun> locateBox(const Site &site, const PerAxis<int32_t> &corner) const;
  /// The same for the im2col mode, where the box is a column of pixels. They start at `corner` and
  /// walk through the bounding box and on into the next image, and each is read `offsets` further
  /// on.
  std::vector<GlobalRun> locateColumn(const Site &site, PerAxis<int32_t> corner,
                                      const PerAxis<uint16_t> &offsets) const;

  /// The axes between the channels and the images share 16 bits for a corner, and for the offsets.
  int cornerBits() const { return 16 / (rank - 2); }
  /// The first and the last position of the bounding box along such an axis.
  int64_t firstAlong(size_t axis) const { return cornerAlong(lowerCorner, axis); }
  int64_t lastAlong(size_t axis) const {
    return static_cast<int64_t>(sizes[axis]) - 1 + cornerAlong(upperCorner, axis);
  }
  int cornerAlong(uint16_t corner, size_t axis) const;

  uint64_t address = 0;
  /// Strides are in bytes, so the first is the size of an element.
  PerAxis<uint64_t> sizes = {}, strides = {};
  PerAxis<uint16_t> box = {};
  uint16_t lowerCorner = 0, upperCorner = 0;
  PerAxis<uint8_t> steps = {};
  uint8_t rank = 0;
  /// The value of each byte that a load finds outside the tensor.
  uint8_t filler = 0;
  bool roundsToTf32 = false, isIm2col = false;
  Swizzle swizzle;
};
static_assert(sizeof(TensorMap) <= TensorMap::kBytes - sizeof(uint64_t));

} // namespace luminal::emulator

#endif // LUMINAL_EMULATOR_MACHINE_TENSORMAP_H
