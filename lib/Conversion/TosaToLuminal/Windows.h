// The TOSA operators on images, whose axes are (batch, *positions, channels).
#ifndef LUMINAL_CONVERSION_TOSATOLUMINAL_WINDOWS_H
#define LUMINAL_CONVERSION_TOSATOLUMINAL_WINDOWS_H

#include "Luminal/Frontend/Importer.h"

namespace luminal::frontend::from_tosa {

/// `pad` has the amounts before and after each spatial axis in turn.
struct Window {
  Numbers pad, stride, dilation = {1};
};

/// `weights` is (out, *taps, in / groups).
Tensor convolution(const Tensor &x, const Tensor &weights, const Tensor &bias, const Window &window,
                   int64_t groups = 1);
/// `weights` is (*taps, channels, multiplier).
Tensor depthwiseConvolution(const Tensor &x, const Tensor &weights, const Tensor &bias,
                            const Window &window);
/// Here the padding widens the result.
Tensor transposedConvolution(const Tensor &x, const Tensor &weights, const Tensor &bias,
                             const Window &window);

Tensor averagePooling(const Tensor &x, const Numbers &taps, const Window &window);
Tensor maxPooling(const Tensor &x, const Numbers &taps, const Window &window, bool ignoresNan);

Tensor resizeImage(const Tensor &x, const Numbers &scale, const Numbers &offset,
                   const Numbers &border, bool isBilinear);

/// Pads by amounts that are listed before and after each axis in turn, from axis `first` on.
Tensor padInPairs(const Tensor &x, int first, const Numbers &amounts, const Tensor &fill);

} // namespace luminal::frontend::from_tosa

#endif // LUMINAL_CONVERSION_TOSATOLUMINAL_WINDOWS_H
