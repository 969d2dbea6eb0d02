// Internal: sums of products, at the speed of the processor's vectors.
//
// They are nearly all of a network's work, and one routine serves them all: a matmul, a
// batch of them and a convolution differ only in their strides. So it is compiled ahead of time.
#ifndef LUMINAL_LIB_REFERENCE_CONTRACTION_H
#define LUMINAL_LIB_REFERENCE_CONTRACTION_H

#include "Luminal/Reference/Reference.h"

#include <array>
#include <cstdint>
#include <span>

namespace luminal::cpu {

struct Factor {
  const void *data;
  /// Otherwise it is f32.
  bool isF64;
};

struct Loop {
  int64_t size;
  /// In elements: of the two factors, and then of the sums. The last is 0 for a reduced loop.
  std::array<int64_t, 3> strides;
};

/// Adds to `sums` the product of the factors at every position of the loops, in f64. The order of a
/// sum's terms depends only on the reduced loops. Returns false if it was interrupted.
bool addProducts(std::array<Factor, 2> factors, std::span<const Loop> loops, double *sums,
                 Interrupt isInterrupted);

} // namespace luminal::cpu

#endif // LUMINAL_LIB_REFERENCE_CONTRACTION_H
