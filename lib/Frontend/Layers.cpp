// Products, normalisations and attention.
#include "Luminal/Frontend/Node.h"

#include <cmath>

namespace luminal::frontend {

/// The tensor whose leading axes were merged to make `x`, with the last `kept` axes as they are.
static OptionalTensor beforeMerging(const Tensor &x, int kept) {
  OptionalTensor source = operandOf(Op::Reshape, x);
  if (source && source->rank() > x.rank() &&
      std::equal(x.shape().end() - kept, x.shape().end(), source->shape().end() - kept) &&
      productOf(source->shape()) == productOf(x.shape()))
    return source;
  return std::nullopt;
}

static Shape leading(const Tensor &x, int dropped) {
  return part(x.shape(), 0, x.rank() - dropped);
}

/// a @ b, with the factors converted to `type`, and `finish` applied to the sums.
static Tensor product(const Tensor &a, const Tensor &b, ElementType type,
                      const std::function<Tensor(const Tensor &)> &finish) {
  if (a.rank() == 0 || b.rank() == 0 ||
      (a.size(-1) - b.size(b.rank() > 1 ? -2 : 0)).number().value_or(0) != 0)
    throw Error("cannot multiply matrices of shapes ", describe(a.shape()), " and ",
                describe(b.shape()));
  if (a.rank() == 1 && b.rank() == 1)
    return finish(sum(cast(a, type) * resize(cast(b, type), a.shape()), {0}));
  if (a.rank() == 1)
    return product(swapAxes(b, -1, -2), a, type, finish);
  if (b.rank() == 1)
    return finish(sum(cast(a, type) * resize(cast(b, type), {a.size(-1)}), {-1}));

  // Frameworks merge axes to reach a library's product. Unmerged, they need no division to index.
  if (OptionalTensor rows = b.rank() == 2 ? beforeMerging(a, 1) : std::nullopt)
    return reshape(product(*rows, b, type, finish), joined(leading(a, 1), {b.size(-1)}));
  if (a.rank() > 2 && leading(a, 2) == leading(b, 2))
    for (const Tensor &side : {a, b})
      if (OptionalTensor unmerged = beforeMerging(side, 2)) {
        auto split = [&](const Tensor &x) {
          return reshape(x, joined(leading(*unmerged, 2), {x.size(-2), x.size(-1)}));
        };
        return reshape(product(split(a), split(b), type, finish),
                       joined(leading(a, 1), {b.size(-1)}));
      }

  Shape batch = broadcastShapes(leading(a, 2), leading(b, 2));
  Shape terms = joined(batch, {a.size(-2), b.size(-1), a.size(-1)});
  auto rank = static_cast<int>(batch.size());
  auto factor = [&](const Tensor &x, int axis) {
    Axes axes = axisRange(0, rank);
    axes.insert(axes.end(), {axis, rank + 2});
    return expand(full(joined(batch, {x.size(-2), x.size(-1)}), x, type), axes, terms);
  };
  return finish(sum(factor(a, rank) * factor(swapAxes(b, -1, -2), rank + 1), {-1}));
}

Tensor matmul(const Tensor &a, const Tensor &b) {
  ElementType type = promote(a, b);
  return product(a, b, type, [&](const Tensor &sums) { return cast(sums, type); });
}

Tensor matmulAdd(const Tensor &a, const Tensor &b, const Tensor &bias, const Tensor &scale) {
  ElementType type = promote(a, b);
  auto finish = [&](const Tensor &sums) {
    return cast(sums * scale + full(sums.shape(), bias, wideFor(type)), type);
  };
  if (bias.rank() < 2)
    return product(a, b, wideFor(type), finish);
  return finish(product(a, b, wideFor(type), std::identity()));
}

/// The weights, and the maximum that they are relative to.
static std::pair<Tensor, Tensor> normalisedPowers(const Tensor &x, int axis) {
  Tensor top = max(x, {axis}, true), powers = fastExp(x - top);
  return {powers * fastRecip(sum(powers, {axis}, true)), top};
}

Tensor softmax(const Tensor &x, int axis) {
  return inFloat(x, [&](const Tensor &v, ElementType) { return normalisedPowers(v, axis).first; });
}

Tensor maskedSoftmax(const Tensor &x, int axis) {
  return inFloat(x, [&](const Tensor &v, ElementType) {
    auto [weights, top] = normalisedPowers(v, axis);
    return where(equal(top, -kInfinity), 0, weights);
  });
}

Tensor logSoftmax(const Tensor &x, int axis) {
  return inFloat(x, [&](const Tensor &v, ElementType) {
    Tensor shifted = v - max(v, {axis}, true);
    return shifted - log(sum(fastExp(shifted), {axis}, true));
  });
}

static Axes lastAxes(const Tensor &x, int count) {
  if (count < 1 || count > x.rank())
    throw Error("cannot normalise the last ", count, " axes of ", describe(x.shape()));
  return axisRange(x.rank() - count, x.rank());
}

static Tensor inverseRootMeanSquare(const Tensor &x, const Axes &axes, double epsilon) {
  return rsqrt(mean(x * x, axes) + epsilon);
}

static Tensor repeatedLike(const Tensor &x, const Tensor &perRow) {
  return expand(perRow, axisRange(0, perRow.rank()), x.shape());
}

Normalised layerNorm(const Tensor &x, int axisCount, const OptionalTensor &gain,
                     const OptionalTensor &bias, double epsilon) {
  Axes axes = lastAxes(x, axisCount);
  ElementType type = floatFor(x.dtype());
  Tensor wide = cast(x, wideFor(type)), centre = mean(wide, axes);
  Tensor centred = wide - repeatedLike(x, centre);
  Tensor factor = inverseRootMeanSquare(centred, axes, epsilon);
  Tensor result = centred * repeatedLike(x, factor);
  if (gain)
    result = result * full(x.shape(), *gain, wideFor(type));
  if (bias)
    result = result + full(x.shape(), *bias, wideFor(type));
  Shape kept = joined(centre.shape(), Shape(axisCount, 1));
  return {cast(result, type), reshape(centre, kept), reshape(factor, kept)};
}

Tensor rmsNorm(const Tensor &x, int axisCount, const OptionalTensor &gain, double epsilon) {
  return inFloat(x, [&](const Tensor &v, ElementType) {
    Tensor result = v * repeatedLike(v, inverseRootMeanSquare(v, lastAxes(x, axisCount), epsilon));
    return gain ? result * full(x.shape(), *gain, v.dtype()) : result;
  });
}

/// Repeats each head of `x` for its group of the query's heads.
static Tensor sharedHeads(const Tensor &x, const Tensor &query) {
  if (x.rank() < 3 || query.rank() < 3 || x.size(-3) == query.size(-3) || x.size(-3) == 1 ||
      query.size(-3) == 1)
    return x;
  Tensor grouped = unsqueeze(x, -3);
  Shape repeated = replaced(grouped.shape(), x.rank() - 2, 1, {query.size(-3) / x.size(-3)});
  return reshape(broadcastTo(grouped, repeated),
                 replaced(x.shape(), x.rank() - 3, 1, {query.size(-3)}));
}

Tensor attention(const Tensor &query, const Tensor &key, const Tensor &value,
                 const OptionalTensor &mask, bool isCausal, std::optional<double> scale) {
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 || !isFloat(query.dtype()))
    throw Error("attention takes floats of shape (..., positions, depth), but got ",
                describe(query.shape()), ", ", describe(key.shape()), " and ",
                describe(value.shape()), " of ", nameOf(query.dtype()));
  ElementType wide = wideFor(query.dtype());
  const Size &depth = query.size(-1);
  if (!scale && depth.isStatic())
    scale = 1 / std::sqrt(std::max<int64_t>(depth.constantTerm(), 1));
  Tensor scores = product(query, swapAxes(sharedHeads(key, query), -1, -2), wide, std::identity()) *
                  (scale ? *scale : rsqrt(cast(depth, wide)));
  if (mask)
    scores = mask->dtype() == ElementType::I1 ? where(*mask, scores, -kInfinity)
                                              : scores + cast(*mask, wide);
  if (isCausal)
    scores = where(iota(scores.shape(), -2, ElementType::I32) <
                       iota(scores.shape(), -1, ElementType::I32),
                   -kInfinity, scores);
  auto [weights, top] = normalisedPowers(scores, -1);
  Tensor result = matmul(cast(weights, value.dtype()), sharedHeads(value, query));
  // Mending a masked row afterwards leaves the sums in the form that folds into one pass.
  return mask ? where(equal(top, -kInfinity), 0, result) : result;
}

} // namespace luminal::frontend
