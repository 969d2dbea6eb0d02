// Distributions, from random bits.
#include "Luminal/Frontend/Node.h"

#include <cmath>
#include <numbers>

namespace luminal::frontend {

Tensor randomBits(const Tensor &seed, const Shape &shape) {
  if (seed.rank() != 0 || isFloat(seed.dtype()))
    throw Error("a seed is an integer of rank 0, but this is ", describe(seed.shape()), " of ",
                nameOf(seed.dtype()));
  return record({Op::Random, shape, ElementType::I32, {cast(seed, ElementType::I64)}});
}

Tensor randomMask(const Tensor &seed, const Shape &shape, double chance) {
  if (std::isnan(chance) || chance < 0 || chance > 1)
    throw Error("a chance is from 0 to 1, but this is ", chance);
  int64_t bound = std::llround(chance * 0x1p32) + INT32_MIN;
  return bound > INT32_MAX ? full(shape, true, ElementType::I1) : randomBits(seed, shape) < bound;
}

/// A seed for another stream. The step is odd and large, so the user's next seed is not it.
static Tensor otherSeed(const Tensor &seed, int64_t stream) {
  return cast(seed, ElementType::I64) + stream * 0x1e3779b97f4a7c15;
}

/// A multiple of 2^-count from 0 to below 1, for at most 30 bits.
static Tensor fraction(const Tensor &bits, int count, ElementType type) {
  Tensor low = fmod(bits, int64_t{1} << count);
  return cast(where(low < 0, low + (int64_t{1} << count), low), type) * std::ldexp(1.0, -count);
}

static void requireFloat(ElementType type) {
  if (!isFloat(type))
    throw Error("this noise needs a type of floats, not ", nameOf(type));
}

Tensor randomUniform(const Tensor &seed, const Shape &shape, ElementType type) {
  requireFloat(type);
  // Only as many bits as the type holds, so that nothing rounds up to 1.
  int count = infoOf(type).fractionBits + 1, first = std::min(count, 30);
  Tensor uniform = fraction(randomBits(seed, shape), first, wideFor(type));
  if (count > first)
    uniform = uniform + fraction(randomBits(otherSeed(seed, 1), shape), count - first, type) *
                            std::ldexp(1.0, -first);
  return cast(uniform, type);
}

/// By Box and Muller's method.
Tensor randomNormal(const Tensor &seed, const Shape &shape, ElementType type) {
  requireFloat(type);
  ElementType wide = wideFor(type);
  Tensor tail = wide == ElementType::F64 ? 1 - randomUniform(seed, shape, wide)
                                         : fraction(randomBits(seed, shape), 30, wide) + 0x1p-31;
  Tensor angle = cast(randomBits(otherSeed(seed, 2), shape), wide) * (std::numbers::pi * 0x1p-31);
  return cast(primitive(Op::Sqrt, magnitude(log(tail)) * 2) * primitive(Op::Sin, angle), type);
}

} // namespace luminal::frontend
