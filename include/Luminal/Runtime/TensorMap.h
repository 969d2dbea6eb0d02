// Tensor maps: the descriptors that a kernel gives the tensor memory accelerator. Internal.
#ifndef LUMINAL_RUNTIME_TENSORMAP_H
#define LUMINAL_RUNTIME_TENSORMAP_H

#include "Luminal/Runtime/Driver.h"

#include <array>

namespace luminal::runtime {

constexpr size_t kMaxTensorMapRank = 5;

/// A tensor map with its sizes known. It counts elements, innermost axis first.
struct TensorView {
  int64_t elementBytes = 0, offset = 0;
  size_t rank = 0;
  /// `strides[0]` is ignored.
  std::array<int64_t, kMaxTensorMapRank> sizes{}, strides{}, box{};
  int64_t swizzleBytes = 0;
  bool roundsToTf32 = false;
  /// In the im2col mode the box is channels by pixels. Along each axis but the first and the last,
  /// these go from `lower` to `size - 1 + upper`.
  struct Walk {
    int64_t lower, upper, step;
  };
  bool isIm2col = false;
  std::array<Walk, kMaxTensorMapRank - 2> walks{};

  /// From three numbers for each.
  void setWalks(const int64_t *numbers);

  /// No map describes such a view, and no kernel uses one.
  bool isEmpty() const;
  /// Why the hardware cannot describe it, to follow "a tensor map". Empty if it can.
  std::string findProblem() const;
};

/// A CUtensorMap.
struct alignas(128) EncodedTensorMap {
  std::array<uint64_t, 16> words{};
  bool operator==(const EncodedTensorMap &) const = default;
};

/// All zeros for an empty view. The view must have no problem.
EncodedTensorMap encodeTensorMap(const Driver &driver, DevicePointer buffer,
                                 const TensorView &view);

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_TENSORMAP_H
