// Circular and hyperbolic functions, and their inverses.
#include "Series.h"

#include <numbers>

namespace luminal::frontend {

using std::numbers::pi;

static Tensor sine(const Tensor &x) { return primitive(Op::Sin, x); }
static Tensor root(const Tensor &x) { return primitive(Op::Sqrt, x); }

/// `size` with the sign of `x`, which is not 0.
static Tensor signedAs(const Tensor &x, const Tensor &size) { return where(x < 0, -size, size); }

Tensor sin(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) { return sine(v); });
}

// sin(x + pi/2) would round the sum, so this uses only halves and doubles of x, which are exact.
Tensor cos(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    if (isHalf(result)) {
      Tensor half = sine(v * 0.5);
      return half * half * -2 + 1;
    }
    Tensor mayDouble = magnitude(v) < (result == ElementType::F64 ? 0x1p1023 : 0x1p127);
    Tensor angle = where(mayDouble, v, v * 0.5), s = sine(angle);
    Tensor steep = sine(angle * 2) * fastRecip(s) * 0.5;
    Tensor c = where(magnitude(s) < 0.7, signedAs(steep, root(1 - s * s)), steep);
    return where(mayDouble, c, (c - s) * (c + s));
  });
}

Tensor tan(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) { return sine(v) / cos(v); });
}

/// The angle of the point (x, y), where neither is negative.
static Tensor firstQuadrant(const Tensor &y, const Tensor &x, ElementType result) {
  Tensor isSteep = y > x, ratio = where(isSteep, x, y) / where(isSteep, y, x);
  Tensor isHigh = ratio > 0.4142;
  Tensor small = oddSeries<atanl>(where(isHigh, (ratio - 1) / (ratio + 1), ratio), 0.4143, result);
  Tensor angle = where(isHigh, small + pi / 4, small);
  return where(isSteep, pi / 2 - angle, angle);
}

Tensor atan(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    return signedAs(v, firstQuadrant(magnitude(v), cast(1, v.dtype()), result));
  });
}

Tensor atan2(const Tensor &y, const Tensor &x) {
  ElementType result = floatFor(promote(y, x));
  return inWide(cast(y, result), cast(x, result), [&](const Tensor &up, const Tensor &along) {
    Tensor angle = firstQuadrant(abs(up), abs(along), result);
    angle = where(up || along, where(isInf(up) && isInf(along), pi / 4, angle), 0);
    angle = where(signBit(along), pi - angle, angle);
    return where(signBit(up), -angle, angle);
  });
}

Tensor asin(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    return signedAs(v, firstQuadrant(magnitude(v), root((1 - v) * (1 + v)), result));
  });
}

Tensor acos(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    Tensor angle = firstQuadrant(root((1 - v) * (1 + v)), magnitude(v), result);
    return where(v < 0, pi - angle, angle);
  });
}

/// e^|x| / 2, which is finite for a little longer than e^|x|.
static Tensor halfExp(const Tensor &x, ElementType result) {
  Tensor size = magnitude(x), isLarge = size > 2;
  return expFor(result, where(isLarge, size - 1, size)) *
         where(isLarge, cast(std::numbers::e / 2, x.dtype()), 0.5);
}

Tensor sinh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    Tensor half = halfExp(v, result);
    return where(magnitude(v) < 0.99, oddSeries<sinhl>(v, 0.99, result),
                 signedAs(v, half - fastRecip(half) * 0.25));
  });
}

Tensor cosh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    Tensor half = halfExp(v, result);
    return half + fastRecip(half) * 0.25;
  });
}

Tensor tanh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType result) {
    auto far = [](const Tensor &u) {
      return fastRecip(primitive(Op::Exp2, u * (2 * std::numbers::log2e)) + 1) * -2 + 1;
    };
    // 16 bits bear that form's cancellation down to where tanh(v) rounds to v.
    if (isHalf(result))
      return where(v * v < 0x1p-14, v, far(v));
    constexpr double limit = 0.625;
    Tensor size = magnitude(v);
    return where(size < limit, oddSeries<tanhl>(v, limit, result), signedAs(v, far(size)));
  });
}

/// Past this, x^2 + 1 is x^2 in every type.
static constexpr double kHuge = 0x1p28;

Tensor asinh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) {
    Tensor size = magnitude(v), square = v * v;
    Tensor result = signedAs(v, where(size > kHuge, log(size) + std::numbers::ln2,
                                      log1p(size + square / (root(square + 1) + 1))));
    // A zero keeps its sign.
    return where(v, result, v);
  });
}

Tensor acosh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) {
    Tensor above = v - 1;
    return where(v > kHuge, log(v) + std::numbers::ln2, log1p(above + root(above) * root(v + 1)));
  });
}

Tensor atanh(const Tensor &x) {
  return inFloat(x, [](const Tensor &v, ElementType) {
    Tensor size = magnitude(v);
    return where(v, signedAs(v, log1p(size * 2 / (1 - size)) * 0.5), v);
  });
}

} // namespace luminal::frontend
