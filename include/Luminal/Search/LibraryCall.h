// Plain contractions, which cuBLASLt can run in place of a kernel.
#ifndef LUMINAL_SEARCH_LIBRARYCALL_H
#define LUMINAL_SEARCH_LIBRARYCALL_H

#include "Luminal/Kernel/Kernel.h"
#include "Luminal/Search/Options.h"

namespace luminal::search {

/// A batch of column-major matrices in one of the kernel's buffers. The indices count elements.
struct StridedMatrix {
  int buffer;
  /// Whether the matmul takes the transpose of what is stored.
  bool transposed;
  Index offset, leading, batchStride;
};

/// c = a b, for `a` of m by k and `b` of k by n. `c` is all of its buffer, and is not transposed.
struct PlainMatmul {
  Index batch, m, n, k;
  StridedMatrix a, b, c;
  bool allowTf32;
};

struct LibraryCall {
  /// One for each of the kernel's stores.
  std::vector<PlainMatmul> matmuls;
  int64_t scratchBytes;
};

/// The call that does all of a kernel whose axes are chosen, if there is one.
std::optional<LibraryCall> matchLibraryCall(const Kernel &kernel, const Options &options);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_LIBRARYCALL_H
