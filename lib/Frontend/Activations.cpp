// The functions that networks put between their layers.
#include "Series.h"

#include <numbers>

namespace luminal::frontend {

Tensor relu(const Tensor &x) { return where(x < 0, cast(0, x.dtype()), x); }

static Tensor logistic(const Tensor &x, ElementType result) {
  if (isHalf(result))
    return fastRecip(primitive(Op::Exp2, x * -std::numbers::log2e) + 1);
  return fastRecip(expFor(result, -x) + 1);
}

Tensor sigmoid(const Tensor &x) { return inFloat(x, logistic); }

Tensor silu(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) { return v * logistic(v, result); });
}

Tensor siluGradient(const Tensor &dy, const Tensor &x) {
  return inFloat(x, [&](const Tensor &v, ElementType result) {
    Tensor share = logistic(v, result);
    return cast(dy, v.dtype()) * (v * share * (1 - share) + share);
  });
}

Tensor softplus(const Tensor &x) {
  return inFloat(x,
                 [](const Tensor &v, ElementType) { return relu(v) + log1p(exp(-magnitude(v))); });
}

/// erfc(a) * e^(a^2) for a = x * scale >= 0. It falls as 1/a, so it is t times a smooth function of
/// t, with t = 1 / (1 + a/2).
static Tensor scaledErfc(const Tensor &x, ElementType result, double scale = 1) {
  auto rest = [](long double t) {
    long double at = 2 / t - 2;
    if (at < 10)
      return std::erfc(at) * std::exp(at * at) / t;
    long double fraction = at;
    for (int level = 40; level > 0; --level)
      fraction = at + level / (2 * fraction);
    return std::numbers::inv_sqrtpi_v<long double> / (fraction * t);
  };
  Tensor t = fastRecip(x * (scale / 2) + 1);
  return t * approximate(rest, 0, 1, result, t);
}

Tensor erf(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    Tensor size = magnitude(v);
    Tensor far = 1 - primitive(Op::Exp2, v * v * -std::numbers::log2e) * scaledErfc(size, result);
    return where(size < 0.875, oddSeries<erfl>(v, 0.875, result), where(v < 0, -far, far));
  });
}

Tensor erfc(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    // x^2 would round, so it is split at a short number whose square is exact.
    Tensor size = minimum(magnitude(v), 30);
    Tensor head = cast(cast(size * 64, ElementType::I32), v.dtype()) / 64;
    Tensor tail = expFor(result, head * -head) * fastExp((head - size) * (head + size)) *
                  scaledErfc(size, result);
    return where(size < 0.25, 1 - erf(v), where(v < 0, 2 - tail, tail));
  });
}

constexpr double kCubic = 0.044715;

/// (1 + tanh(u)) / 2, which is the logistic function of 2u.
static Tensor normalByTanh(const Tensor &x) {
  double scale = -std::sqrt(8 / std::numbers::pi) * std::numbers::log2e;
  return fastRecip(primitive(Op::Exp2, x * (x * x * (kCubic * scale) + scale)) + 1);
}

/// The normal distribution function, and e^(-x^2 / 2) / 2.
static std::pair<Tensor, Tensor> normal(const Tensor &x, ElementType result) {
  // erfc(|x| / sqrt 2) / 2, with the constants folded, since this often ends a product's kernel.
  Tensor bell = primitive(Op::Exp2, x * x * (-std::numbers::log2e / 2) - 1);
  Tensor tail = bell * scaledErfc(magnitude(x), result, std::numbers::sqrt2 / 2);
  return {where(x < 0, tail, 1 - tail), bell};
}

Tensor gelu(const Tensor &x, bool byTanh) {
  return inFloat(x, [&](const Tensor &v, ElementType result) {
    return v * (byTanh ? normalByTanh(v) : normal(v, result).first);
  });
}

Tensor geluGradient(const Tensor &dy, const Tensor &x, bool byTanh) {
  return inFloat(x, [&](const Tensor &v, ElementType result) {
    double scale = std::sqrt(2 / std::numbers::pi);
    if (byTanh) {
      Tensor share = normalByTanh(v), slope = v * v * (6 * kCubic * scale) + 2 * scale;
      // The slope magnifies what `1 - share` loses.
      Tensor rest = isHalf(result) ? 1 - share : normalByTanh(-v);
      return cast(dy, v.dtype()) * (v * share * rest * slope + share);
    }
    auto [share, bell] = normal(v, result);
    return cast(dy, v.dtype()) * (v * bell * scale + share);
  });
}

} // namespace luminal::frontend
