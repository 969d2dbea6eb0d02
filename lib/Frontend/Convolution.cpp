// Convolutions and pools, and their gradients.
#include "Luminal/Frontend/Node.h"

namespace luminal::frontend {
namespace {

/// How windows slide along one axis.
struct Slide {
  int64_t taps, stride, padding, dilation;
  int64_t reach() const { return (taps - 1) * dilation + 1; }
};
using Slides = std::vector<Slide>;

Slides slidesOf(const Numbers &taps, const Sliding &sliding) {
  Slides slides;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    auto entry = [&](const Numbers &list, const std::string &name, int64_t least) {
      if (list.size() != 1 && list.size() != taps.size())
        throw Error("the ", name, " has ", list.size(), " entries for ", taps.size(), " axes");
      int64_t number = list[list.size() == 1 ? 0 : axis];
      if (number < least || number > INT32_MAX)
        throw Error("the ", name, " cannot be ", number);
      return number;
    };
    slides.push_back({entry(taps, "window's size", 1), entry(sliding.stride, "stride", 1),
                      entry(sliding.padding, "padding", 0),
                      entry(sliding.dilation, "dilation", 1)});
  }
  return slides;
}

int countOf(const Slides &slides) { return static_cast<int>(slides.size()); }

/// Pads the last axes, by `extra` more at their ends.
Tensor bordered(const Tensor &x, const Slides &slides, const Tensor &fill,
                const Shape &extra = {}) {
  if (x.rank() < countOf(slides))
    throw Error("windows of ", slides.size(), " axes do not fit ", describe(x.shape()));
  Shape low(x.rank() - slides.size()), high = low;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    low.emplace_back(slides[axis].padding);
    high.push_back(low.back() + (extra.empty() ? 0 : extra[axis]));
  }
  return pad(x, low, high, fill);
}

/// (..., *positions) to (..., *windows, *taps)
Tensor patchesOf(Tensor x, const Slides &slides) {
  int axis = x.rank() - countOf(slides);
  for (const Slide &slide : slides)
    x = narrow(window(x, axis++, slide.reach(), slide.stride), -1, 0, slide.taps, slide.dilation);
  return x;
}

/// Pads and spreads the last axes of `y`, so that its windows of stride 1 are the windows that each
/// position of the image fell into, last first.
Tensor patchesAround(Tensor y, Slides slides, const Shape &positions) {
  Shape low(y.rank() - slides.size()), high = low;
  for (size_t next = 0; next < slides.size(); ++next) {
    Slide &slide = slides[next];
    auto axis = static_cast<int>(low.size());
    y = spread(y, axis, std::exchange(slide.stride, 1));
    low.emplace_back(slide.reach() - 1 - slide.padding);
    high.push_back(positions[next] + slide.padding - y.size(axis));
  }
  return patchesOf(pad(y, low, high, 0), slides);
}

Tensor splitGroups(const Tensor &x, int axis, int64_t groups) {
  if (groups < 1 || (x.size(axis) % groups).number().value_or(0) != 0)
    throw Error("axis ", axis, " of ", describe(x.shape()), " does not divide into ", groups,
                " groups");
  return reshape(x, replaced(x.shape(), axis, 1, {groups, x.size(axis) / groups}));
}

Tensor mergeGroups(const Tensor &x, int axis) {
  return reshape(x, replaced(x.shape(), axis, 2, {x.size(axis) * x.size(axis + 1)}));
}

Axes joinedAxes(Axes first, const Axes &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The terms of a convolution, whose axes are (batch, group, out, *windows, in, *taps).
class Terms {
public:
  Terms(const Tensor &patches, const Size &outputs, int64_t groups)
      : count((patches.rank() - 2) / 2),
        image(moveAxis(splitGroups(widen(patches), 1, groups), 2, 2 + count)),
        shape(replaced(image.shape(), 2, 0, {outputs / groups})) {}

  /// `filters` is (group, out, in, *taps).
  Tensor sumForImage(const Tensor &filters, const OptionalTensor &bias) const {
    Axes summed = axisRange(3 + count, 4 + 2 * count);
    Tensor sums = mergeGroups(sumWith(filters, joinedAxes({1, 2}, summed), summed), 1);
    return bias ? sums + expand(cast(*bias, sums.dtype()), {1}, sums.shape()) : sums;
  }

  /// `y` is (batch, group, out, *windows).
  Tensor sumForFilters(const Tensor &y) const {
    return mergeGroups(
        sumWith(y, axisRange(0, 3 + count), joinedAxes({0}, axisRange(3, 3 + count))), 0);
  }

private:
  Tensor sumWith(const Tensor &factor, const Axes &axes, const Axes &summed) const {
    Tensor first = expand(image, joinedAxes({0, 1}, axisRange(3, 4 + 2 * count)), shape);
    return sum(first * expand(cast(factor, image.dtype()), axes, shape), summed);
  }

  int count;
  Tensor image;
  Shape shape;
};

Numbers tapsOf(const Tensor &x, const Tensor &filters, const Size &channels) {
  Numbers taps;
  for (int axis = 2; axis < filters.rank(); ++axis)
    taps.push_back(filters.size(axis).number().value_or(0));
  if (x.rank() != filters.rank() || taps.empty() || std::ranges::count(taps, 0) > 0 ||
      (x.size(1) - channels).number().value_or(0) != 0)
    throw Error("cannot convolve an image of shape ", describe(x.shape()),
                " with filters of shape ", describe(filters.shape()),
                "; the channels must agree, and the taps be known");
  return taps;
}

/// What a last window that overhangs needs beyond the padding. It must start within the image.
Shape overhangOf(const Shape &image, const Slides &slides, bool roundsUp) {
  Shape extra;
  for (size_t axis = 0; roundsUp && axis < slides.size() && slides.size() <= image.size(); ++axis) {
    const Slide &slide = slides[axis];
    Size end = image[image.size() - slides.size() + axis] + slide.padding;
    Size room = end + slide.padding - slide.reach();
    Size last = smallerOf((room + (slide.stride - 1)) / slide.stride, (end - 1) / slide.stride);
    extra.push_back(largerOf(last * slide.stride - room, 0));
  }
  return extra;
}

Tensor poolDivisor(const Shape &image, const Pooling &pooling, bool countsPadding,
                   std::optional<int64_t> divisor) {
  Slides slides = slidesOf(pooling.taps, pooling.sliding);
  auto isBare = [](const Slide &slide) { return slide.padding == 0; };
  if (divisor)
    return *divisor;
  if (!pooling.roundsUp && (countsPadding || std::ranges::all_of(slides, isBare)))
    return productOf({pooling.taps.begin(), pooling.taps.end()});
  Tensor ones = full({image.end() - countOf(slides), image.end()}, 1, ElementType::I32);
  ones = bordered(ones, slides, countsPadding);
  if (pooling.roundsUp)
    ones = pad(ones, Shape(slides.size()), overhangOf(image, slides, true), 0);
  return sum(patchesOf(ones, slides), axisRange(-countOf(slides), 0));
}

/// Which of `from` positions each of `to` averages, as (to, from).
Tensor adaptiveMask(const Size &to, const Size &from) {
  Tensor out = iota({to, from}, 0, ElementType::I64), in = iota({to, from}, 1, ElementType::I64);
  return out * from < (in + 1) * to && in * to < (out + 1) * from;
}

} // namespace

Tensor convolve(const Tensor &x, const Tensor &filters, const OptionalTensor &bias,
                const Sliding &sliding, int64_t groups) {
  Slides slides = slidesOf(tapsOf(x, filters, filters.size(1) * groups), sliding);
  ElementType type = promote(x, filters);
  Tensor grouped = splitGroups(filters, 0, groups);
  Terms terms(patchesOf(bordered(cast(x, type), slides, 0), slides), filters.size(0), groups);
  return cast(terms.sumForImage(grouped, bias), type);
}

Tensor convolveTransposed(const Tensor &y, const Tensor &filters, const OptionalTensor &bias,
                          const Sliding &sliding, int64_t groups, const Shape &positions) {
  Slides slides = slidesOf(tapsOf(y, filters, filters.size(0)), sliding);
  if (positions.size() != slides.size())
    throw Error(describe(positions), " is not one size for each axis that slides");
  ElementType type = promote(y, filters);
  Tensor reversed = flip(filters, axisRange(2, filters.rank()));
  Tensor grouped = swapAxes(splitGroups(reversed, 0, groups), 1, 2);
  Terms terms(patchesAround(cast(y, type), slides, positions), filters.size(1) * groups, groups);
  return cast(terms.sumForImage(grouped, bias), type);
}

Tensor filterGradient(const Tensor &x, const Tensor &y, const Numbers &taps, const Sliding &sliding,
                      int64_t groups) {
  Slides slides = slidesOf(taps, sliding);
  if (x.rank() != 2 + countOf(slides) || y.rank() != x.rank())
    throw Error(describe(y.shape()), " is no convolution of ", describe(x.shape()));
  Tensor patches = patchesOf(bordered(x, slides, 0), slides), grouped = splitGroups(y, 1, groups);
  // A transposed convolution's output padding can leave room for a window more.
  for (int axis = 2; axis < x.rank(); ++axis)
    patches = narrow(patches, axis, 0, y.size(axis));
  return cast(Terms(patches, y.size(1), groups).sumForFilters(grouped), x.dtype());
}

Picked maxPool(const Tensor &x, const Pooling &pooling) {
  Slides slides = slidesOf(pooling.taps, pooling.sliding);
  Shape extra = overhangOf(x.shape(), slides, pooling.roundsUp);
  auto patches = [&](const Tensor &of) {
    return patchesOf(bordered(of, slides, lowestOf(of.dtype()), extra), slides);
  };
  Axes taps = axisRange(-countOf(slides), 0);
  Tensor values = patches(x), top = max(values, taps, true);

  Shape image = part(x.shape(), x.rank() - countOf(slides), x.rank());
  ElementType type = indexTypeFor(productOf(image));
  Tensor positions = cast(0, type);
  for (int axis = 0; axis < countOf(slides); ++axis)
    positions = positions * image[axis] + iota(image, axis, type);
  // The first of equal maxima counts, but the last NaN.
  Tensor first = -max(where(values < top, lowestOf(type), patches(-positions)), taps);
  top = squeeze(top, taps);
  if (isFloat(x.dtype()))
    first = where(isNan(top), max(where(isNan(values), patches(positions), -1), taps), first);
  return {top, cast(first, ElementType::I64)};
}

Tensor averagePool(const Tensor &x, const Pooling &pooling, bool countsPadding,
                   std::optional<int64_t> divisor) {
  Slides slides = slidesOf(pooling.taps, pooling.sliding);
  Tensor padded = bordered(widen(x), slides, 0, overhangOf(x.shape(), slides, pooling.roundsUp));
  Tensor sums = sum(patchesOf(padded, slides), axisRange(-countOf(slides), 0));
  Tensor count = poolDivisor(x.shape(), pooling, countsPadding, divisor);
  return cast(isFloat(x.dtype()) ? sums / count : truncDivide(sums, count), x.dtype());
}

Tensor averagePoolGradient(const Tensor &y, const Shape &imageShape, const Pooling &pooling,
                           bool countsPadding, std::optional<int64_t> divisor) {
  Slides slides = slidesOf(pooling.taps, pooling.sliding);
  if (y.rank() < countOf(slides) || std::ssize(imageShape) != y.rank())
    throw Error(describe(y.shape()), " is not pooled from ", describe(imageShape));
  Tensor shares = widen(y) / poolDivisor(imageShape, pooling, countsPadding, divisor);
  Shape positions = part(imageShape, y.rank() - countOf(slides), y.rank());
  return cast(sum(patchesAround(shares, slides, positions), axisRange(-countOf(slides), 0)),
              y.dtype());
}

Tensor adaptiveAveragePool(const Tensor &x, const Shape &positions) {
  return inFloat(x, [&](Tensor pooled, ElementType) {
    int axis = checkedAxis(-static_cast<int>(positions.size()), x.rank());
    for (const Size &to : positions) {
      const Size &from = x.size(axis);
      if (to != 0 && from % to == 0) {
        pooled =
            mean(reshape(pooled, replaced(pooled.shape(), axis, 1, {to, from / to})), {axis + 1});
      } else {
        Tensor mask = adaptiveMask(to, from), rows = unsqueeze(moveAxis(pooled, axis, -1), -2);
        pooled = moveAxis(sum(where(mask, rows, 0), {-1}) / sum(mask, {1}), -1, axis);
      }
      ++axis;
    }
    return pooled;
  });
}

Tensor adaptiveAveragePoolGradient(const Tensor &y, const Shape &positions) {
  return inFloat(y, [&](Tensor shares, ElementType) {
    int axis = checkedAxis(-static_cast<int>(positions.size()), y.rank());
    for (const Size &from : positions) {
      Tensor mask = adaptiveMask(y.size(axis), from);
      Tensor columns = unsqueeze(moveAxis(shares, axis, -1) / sum(mask, {1}), -1);
      shares = moveAxis(sum(where(mask, columns, 0), {-2}), -1, axis++);
    }
    return shares;
  });
}

} // namespace luminal::frontend
