#include "Machine/MatrixDescriptor.h"

#include "Machine/Block.h"

#include <algorithm>

namespace luminal::emulator {
namespace {

struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start(field(bits)), leading(field(bits >> 16)), stride(field(bits >> 32)),
        baseOffset(bits >> 49 & 7), swizzle{std::array{kChunkBytes, 128U, 64U, 32U}[bits >> 62]} {}

  static uint32_t field(uint64_t bits) { return (bits & 0x3FFF) * kChunkBytes; }

  // Both follow the manual's table of canonical layouts, before the swizzle.
  uint32_t kMajorChunk(uint32_t row, uint32_t half) const {
    return start + row / 8 * stride + row % 8 * swizzle.span +
           half * (swizzle.isOn() ? kChunkBytes : leading);
  }
  uint32_t mnMajorChunk(uint32_t eighth, uint32_t k) const {
    uint32_t along = eighth * kChunkBytes, first = start + k % 8 * swizzle.span;
    if (!swizzle.isOn())
      return first + eighth * stride + k / 8 * leading;
    return first + along % swizzle.span + along / swizzle.span * leading + k / 8 * stride;
  }

  uint32_t start, leading, stride, baseOffset;
  Swizzle swizzle;
};

void checkStart(const Site &site, const Descriptor &descriptor, bool isKMajor) {
  Swizzle swizzle = descriptor.swizzle;
  if (!swizzle.isOn())
    return;
  if (descriptor.baseOffset != 0)
    site.fault(Result::NotSupported, "the emulator lacks matrix descriptors with a base offset");
  // A descriptor may be advanced within the first row of the pattern.
  if (descriptor.start % swizzle.period() + (isKMajor ? kChunksAlongK : 1) * kChunkBytes >
      swizzle.span)
    site.fault(Result::MisalignedAddress, "misaligned: an operand starts at offset ",
               descriptor.start, " of shared memory, but with a swizzle of ", swizzle.span,
               " bytes it must lie in a row that starts at a multiple of ", swizzle.period());
}

} // namespace

void appendOperandChunks(const Site &site, uint64_t descriptor, uint32_t rows, bool isKMajor,
                         std::vector<uint32_t> &chunks) {
  Descriptor layout(descriptor);
  checkStart(site, layout, isKMajor);
  size_t first = chunks.size();
  chunks.resize(first + size_t{rows} * kChunksAlongK);
  uint32_t *next = &chunks[first];
  if (isKMajor) {
    for (uint32_t row = 0; row < rows; ++row)
      for (uint32_t half = 0; half < kChunksAlongK; ++half)
        *next++ = layout.swizzle(layout.kMajorChunk(row, half));
  } else {
    // Only 16-bit types can be MN-major, so there are 16 along k.
    uint32_t eighths = rows / 8;
    for (uint32_t eighth = 0; eighth < eighths; ++eighth)
      for (uint32_t k = 0; k < 16; ++k)
        next[k * eighths + eighth] = layout.swizzle(layout.mnMajorChunk(eighth, k));
  }
  uint32_t last = *std::max_element(&chunks[first], chunks.data() + chunks.size());
  size_t size = site.warp.block.shared.size();
  if (last + kChunkBytes > size)
    site.fault(Result::IllegalAddress, "out of bounds: the operand that starts at offset ",
               layout.start, " reaches offset ", last, " of ", size, " bytes of shared memory");
}

} // namespace luminal::emulator
