#include "Luminal/Runtime/TensorMap.h"

#include "Luminal/Runtime/Error.h"

#include <algorithm>
#include <bit>

namespace luminal::runtime {
namespace {

// The limits that cuTensorMapEncodeTiled documents.
constexpr int64_t kMaxSize = int64_t{1} << 32, kStrideLimit = int64_t{1} << 40, kMaxBox = 256;
constexpr int64_t kAlignment = 16, kMaxStep = 8;
/// The corners of an im2col map's axes share this many bits.
constexpr size_t kCornerBits = 16;

// CU_TENSOR_MAP_DATA_TYPE_UINT8, 16, 32 and 64: a copy needs only the elements' size.
constexpr std::array kDataTypes = {0, 1, 2, 4};
constexpr int kTf32DataType = 11;
// Values of CUtensorMapInterleave, CUtensorMapL2promotion and CUtensorMapFloatOOBfill.
constexpr int kNoInterleave = 0, kPromote128Bytes = 2, kFillWithZeros = 0;

bool isOneOf(int64_t value, std::initializer_list<int64_t> list) {
  return std::ranges::find(list, value) != list.end();
}

} // namespace

bool TensorView::isEmpty() const { return std::count(sizes.begin(), sizes.begin() + rank, 0) != 0; }

void TensorView::setWalks(const int64_t *numbers) {
  isIm2col = true;
  for (size_t axis = 0; axis + 2 < rank; ++axis, numbers += 3)
    walks[axis] = {numbers[0], numbers[1], numbers[2]};
}

std::string TensorView::findProblem() const {
  if (isIm2col && rank < 3)
    return concat("has ", rank, " axes; expected 3 to 5 in the im2col mode");
  for (size_t axis = 0; isIm2col && axis + 2 < rank; ++axis) {
    auto [lower, upper, step] = walks[axis];
    int64_t limit = int64_t{1} << (kCornerBits / (rank - 2) - 1);
    if (std::min(lower, upper) < -limit || std::max(lower, upper) >= limit || step < 1 ||
        step > kMaxStep)
      return concat("has the corners ", lower, " and ", upper, " and a step of ", step,
                    "; expected ", -limit, " to ", limit - 1, ", and 1 to ", kMaxStep);
  }
  if (!isOneOf(elementBytes, {1, 2, 4, 8}) || (roundsToTf32 && elementBytes != 4))
    return concat("has elements of ", elementBytes, " bytes; expected 1, 2, 4 or 8");
  if (!isOneOf(swizzleBytes, {0, 32, 64, 128}))
    return concat("has a swizzle of ", swizzleBytes, " bytes; expected 0, 32, 64 or 128");
  if (isEmpty())
    return "";
  int64_t unit = kAlignment / elementBytes;
  if (offset < 0 || offset % unit != 0)
    return concat("starts at element ", offset, "; expected a multiple of ", unit, ", from 0 up");
  for (size_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] < 0 || sizes[axis] > kMaxSize)
      return concat("has a size of ", sizes[axis], "; expected 0 to 2^32");
    if (box[axis] < 1 || box[axis] > kMaxBox)
      return concat("has a box size of ", box[axis], "; expected 1 to ", kMaxBox);
    if (axis > 0 && (strides[axis] < 0 || strides[axis] >= kStrideLimit / elementBytes ||
                     strides[axis] % unit != 0))
      return concat("has a stride of ", strides[axis], " elements; expected a multiple of ", unit,
                    ", from 0 to under 2^40 bytes");
  }
  return "";
}

EncodedTensorMap encodeTensorMap(const Driver &driver, DevicePointer buffer,
                                 const TensorView &view) {
  EncodedTensorMap map;
  if (view.isEmpty())
    return map;
  std::array<uint64_t, kMaxTensorMapRank> sizes{}, strideBytes{};
  std::array<uint32_t, kMaxTensorMapRank> box{}, steps{};
  for (size_t axis = 0; axis < view.rank; ++axis) {
    sizes[axis] = view.sizes[axis];
    box[axis] = view.box[axis];
    steps[axis] = 1;
    if (axis > 0)
      strideBytes[axis - 1] = view.strides[axis] * view.elementBytes;
  }
  auto elementBytes = static_cast<uint64_t>(view.elementBytes);
  // CUtensorMapSwizzle numbers the spans 0, 32, 64 and 128 from 0 to 3.
  auto swizzle = static_cast<int>(std::bit_width(static_cast<uint64_t>(view.swizzleBytes) / 32));
  int type = view.roundsToTf32 ? kTf32DataType : kDataTypes.at(std::countr_zero(elementBytes));
  DevicePointer start = buffer + view.offset * elementBytes;
  if (!view.isIm2col) {
    driver.encodeTensorMap(&map, type, view.rank, start, sizes.data(), strideBytes.data(),
                           box.data(), steps.data(), kNoInterleave, swizzle, kPromote128Bytes,
                           kFillWithZeros);
    return map;
  }
  // The corners go innermost first, like the other lists, though the manual names them D, H, W.
  std::array<int, kMaxTensorMapRank> lower{}, upper{};
  for (size_t axis = 0; axis + 2 < view.rank; ++axis) {
    lower[axis] = static_cast<int>(view.walks[axis].lower);
    upper[axis] = static_cast<int>(view.walks[axis].upper);
    steps[axis + 1] = view.walks[axis].step;
  }
  driver.encodeIm2colMap(&map, type, view.rank, start, sizes.data(), strideBytes.data(),
                         lower.data(), upper.data(), box[0], box[1], steps.data(), kNoInterleave,
                         swizzle, kPromote128Bytes, kFillWithZeros);
  return map;
}

} // namespace luminal::runtime
