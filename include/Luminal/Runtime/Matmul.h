// A batch of matmuls as cuBLAS sees it. Internal.
#ifndef LUMINAL_RUNTIME_MATMUL_H
#define LUMINAL_RUNTIME_MATMUL_H

#include "Luminal/Runtime/Tensor.h"

namespace luminal::runtime {

/// Column-major matrices in one buffer. The numbers count elements.
template <typename Number>
struct MatrixOf {
  ElementType element;
  /// Whether the matmul takes the transpose of what is stored.
  bool transposed;
  Number offset, leading, batchStride;
};

/// c = a b, for `a` of m by k and `b` of k by n. The matrices of `c` fill their buffer. A bundle
/// has the place of each number among its sizes, and a call has the number itself.
template <typename Number>
struct MatmulOf {
  Number batch, m, n, k;
  MatrixOf<Number> a, b, c;
  bool allowTf32;
  int64_t scratchBytes;

  /// Whether cuBLASLt has these types and transposes.
  bool isWellFormed() const {
    bool isHalf = a.element == ElementType::F16 || a.element == ElementType::BF16;
    return isFloat(a.element) && a.element == b.element &&
           (c.element == a.element || (isHalf && c.element == ElementType::F32)) && !c.transposed &&
           (!allowTf32 || a.element == ElementType::F32) && scratchBytes >= 0;
  }
};

using Matrix = MatrixOf<int64_t>;
using Matmul = MatmulOf<int64_t>;

inline bool isEmpty(const Matmul &matmul) {
  return matmul.batch == 0 || matmul.m == 0 || matmul.n == 0;
}

/// Empty if cuBLASLt can be given the matmul. Otherwise it completes "the matmul ...".
std::string findProblem(const Matmul &matmul);

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_MATMUL_H
