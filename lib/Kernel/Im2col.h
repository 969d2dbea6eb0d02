// The windows of an image as a TMA copy.
#ifndef LUMINAL_LIB_KERNEL_IM2COL_H
#define LUMINAL_LIB_KERNEL_IM2COL_H

#include "Luminal/Kernel/TensorCopy.h"

namespace luminal {

/// A load whose `rows` are the pixels of a convolution's result, and whose tile along `inner` lies
/// within the channels of one tap. The caller checks the alignment.
std::optional<TensorCopy> describeIm2col(const std::vector<Index> &map,
                                         const std::vector<Index> &extents, int inner, int rows,
                                         const Point &tile);

} // namespace luminal

#endif // LUMINAL_LIB_KERNEL_IM2COL_H
