#include "Windows.h"

namespace luminal::frontend::from_tosa {

static Tensor channelsFirst(const Tensor &x) { return moveAxis(x, -1, 1); }
static Tensor channelsLast(const Tensor &x) { return moveAxis(x, 1, -1); }

Tensor padInPairs(const Tensor &x, int first, const Numbers &amounts, const Tensor &fill) {
  Shape low(x.rank()), high(x.rank());
  if (std::ssize(amounts) > 2 * (x.rank() - first))
    throw Error("its padding is for more axes than ", describe(x.shape()), " has");
  for (size_t side = 0; side < amounts.size(); ++side)
    (side % 2 == 0 ? low : high)[first + side / 2] = amounts[side];
  return pad(x, low, high, fill);
}

static int64_t knownSize(const Tensor &x, int axis) {
  if (!x.size(axis).isStatic())
    throw Error("the size of axis ", axis, " of its weights is not known");
  return x.size(axis).constantTerm();
}

Tensor convolution(const Tensor &x, const Tensor &weights, const Tensor &bias, const Window &window,
                   int64_t groups) {
  return channelsLast(convolve(channelsFirst(padInPairs(x, 1, window.pad, 0)),
                               channelsFirst(weights), broadcastTo(bias, {weights.size(0)}),
                               {window.stride, {0}, window.dilation}, groups));
}

Tensor depthwiseConvolution(const Tensor &x, const Tensor &weights, const Tensor &bias,
                            const Window &window) {
  Shape merged = {weights.size(2) * weights.size(3), weights.size(0), weights.size(1), 1};
  return convolution(x, reshape(permute(weights, {2, 3, 0, 1}), merged), bias, window,
                     knownSize(weights, 2));
}

Tensor transposedConvolution(const Tensor &x, const Tensor &weights, const Tensor &bias,
                             const Window &window) {
  Shape positions;
  for (int axis : {1, 2})
    positions.push_back((x.size(axis) - 1) * window.stride[axis - 1] + knownSize(weights, axis));
  Tensor sums = convolveTransposed(channelsFirst(widen(x)), moveAxis(widen(weights), -1, 0), {},
                                   {window.stride}, 1, positions);
  return padInPairs(channelsLast(sums), 1, window.pad, 0) + bias;
}

Tensor averagePooling(const Tensor &x, const Numbers &taps, const Window &window) {
  auto pool = [&](const Tensor &image, std::optional<int64_t> divisor) {
    Tensor padded = padInPairs(image, image.rank() - 2, window.pad, 0);
    return averagePool(padded, {taps, {window.stride}}, true, divisor);
  };
  if (llvm::all_of(window.pad, [](int64_t amount) { return amount == 0; }))
    return channelsLast(pool(channelsFirst(x), std::nullopt));
  // Padding does not count.
  Tensor ones = full(part(x.shape(), 1, 3), 1, wideFor(x.dtype()));
  return channelsLast(pool(channelsFirst(widen(x)), 1) / pool(ones, 1));
}

Tensor maxPooling(const Tensor &x, const Numbers &taps, const Window &window, bool ignoresNan) {
  auto largest = [&](const Tensor &image) {
    Tensor padded = padInPairs(image, 1, window.pad, lowestOf(image.dtype()));
    return channelsLast(maxPool(channelsFirst(padded), {taps, {window.stride}}).first);
  };
  return ignoresNan ? largestNumber(x, largest) : largest(x);
}

Tensor resizeImage(const Tensor &x, const Numbers &scale, const Numbers &offset,
                   const Numbers &border, bool isBilinear) {
  Tensor image = isBilinear ? widen(x) : x;
  for (int axis : {2, 1}) {
    int64_t up = scale[2 * axis - 2], down = scale[2 * axis - 1];
    if (up < 1 || down < 1)
      throw Error("a scale is not positive");
    Size last = x.size(axis) - 1;
    Size count = (last * up - offset[axis - 1] + border[axis - 1]) / down + 1;
    // Each sample lies `rest / up` of the way from the row `before` to the next.
    ElementType type = indexTypeFor(count * down + offset[axis - 1]);
    Tensor position = iota({count}, 0, type) * down + offset[axis - 1];
    Tensor before = floorDivide(position, up), rest = remainder(position, up);
    auto rows = [&](const Tensor &at) { return gather(image, minimum(relu(at), last), axis); };
    if (isBilinear) {
      Tensor share =
          reshape(cast(rest, image.dtype()) / up, replaced(Shape(4, 1), axis, 1, {count}));
      image = rows(before) * (1 - share) + rows(before + 1) * share;
    } else {
      image = rows(where(rest < up - rest, before, before + 1));
    }
  }
  return image;
}

} // namespace luminal::frontend::from_tosa
