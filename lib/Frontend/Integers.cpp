// Rounding to whole numbers, whole quotients, and bits.
#include "Luminal/Frontend/Node.h"

#include <cmath>

namespace luminal::frontend {

//===--- Rounding ---===//
// Adding and subtracting 2^23 would not round a value that is held wider than its type, so these
// go through an integer and then only compare.

static Tensor asInteger(const Tensor &x) {
  return cast(x, x.dtype() == ElementType::F64 ? ElementType::I64 : ElementType::I32);
}

/// Calls `adjust` with `x` and its whole part. Large floats are whole already.
static Tensor rounded(const Tensor &x, Tensor (*adjust)(const Tensor &, const Tensor &)) {
  if (!isFloat(x.dtype()))
    return x;
  return inFloat(x, [&](const Tensor &wide, ElementType) {
    Tensor size = magnitude(wide);
    // The product gives a zero its sign.
    Tensor whole = where(size < 1, wide * 0, cast(asInteger(wide), wide.dtype()));
    return where(size < (wide.dtype() == ElementType::F64 ? 0x1p52 : 0x1p23), adjust(wide, whole),
                 wide);
  });
}

Tensor trunc(const Tensor &x) {
  return rounded(x, [](const Tensor &, const Tensor &whole) { return whole; });
}

Tensor floor(const Tensor &x) {
  return rounded(
      x, [](const Tensor &v, const Tensor &whole) { return where(v < whole, whole - 1, whole); });
}

Tensor ceil(const Tensor &x) {
  return rounded(
      x, [](const Tensor &v, const Tensor &whole) { return where(v > whole, whole + 1, whole); });
}

Tensor round(const Tensor &x) {
  return rounded(x, [](const Tensor &v, const Tensor &whole) {
    Tensor size = magnitude(v), tie = magnitude(whole) + 0.5;
    Tensor goesOut = size > tie || (!(size < tie) && fmod(asInteger(v), 2));
    return where(goesOut, where(v < 0, whole - 1, whole + 1), whole);
  });
}

//===--- Quotients ---===//

Tensor fmod(const Tensor &a, const Tensor &b) { return primitive(Op::Mod, a, b); }

/// Whether the truncated quotient is above the true one.
static Tensor overshoots(const Tensor &rest, const Tensor &divisor) {
  if (uniformValue(divisor).value_or(0) > 0)
    return rest < 0;
  return where(divisor < 0, rest > 0, rest < 0);
}

Tensor remainder(const Tensor &a, const Tensor &b) {
  ElementType type = promote(a, b);
  return inWide(cast(a, type), cast(b, type), [](const Tensor &x, const Tensor &y) {
    Tensor rest = fmod(x, y);
    return where(overshoots(rest, y), rest + y, rest);
  });
}

/// There is no integer division, so floats estimate it.
static Tensor integerQuotient(const Tensor &a, const Tensor &b) {
  ElementType type = a.dtype();
  if (type == ElementType::I1)
    return a && b;
  ElementType real = type == ElementType::I8 ? ElementType::F32 : ElementType::F64;
  ElementType whole = type == ElementType::I8 ? ElementType::I32 : ElementType::I64;
  Tensor divisor = cast(b, real), quotient = cast(cast(cast(a, real) / divisor, whole), type);
  if (type == ElementType::I64) {
    // The estimate lacks up to 11 bits. What it leaves of the exact multiple gives them.
    Tensor lack = cast(a - fmod(a, b) - quotient * b, real) / divisor;
    quotient = quotient + cast(where(lack < 0, lack - 0.5, lack + 0.5), type);
  }
  return uniformValue(b).value_or(0) != 0 ? quotient : where(b, quotient, 0);
}

Tensor truncDivide(const Tensor &a, const Tensor &b) {
  return isFloat(promote(a, b)) ? trunc(a / b) : inWide(a, b, integerQuotient);
}

Tensor floorDivide(const Tensor &a, const Tensor &b) {
  return inWide(a, b, [](const Tensor &x, const Tensor &y) {
    Tensor rest = fmod(x, y);
    if (x.dtype() == ElementType::I1)
      return integerQuotient(x, y);
    if (!isFloat(x.dtype()))
      return integerQuotient(x, y) - overshoots(rest, y);
    // floor(x / y) would give 1 // 0.1 as 10, since the quotient rounds up to it.
    Tensor whole = round((x - rest) / y - overshoots(rest, y)), plain = x / y;
    return where(y, where(whole, whole, plain * 0), plain);
  });
}

//===--- Bits ---===//

static ElementType integerType(const Tensor &a, const Tensor &b) {
  ElementType type = promote(a, b);
  if (isFloat(type))
    throw Error("only integers and i1 have bits to combine or shift, but this is ", nameOf(type));
  return type;
}

/// 1, 2, 4 and so on, up to the sign bit.
static Tensor powersOfTwo(ElementType type) {
  int width = bytesOf(type), bits = 8 * width;
  std::string bytes(static_cast<size_t>(width) * bits, '\0');
  for (int bit = 0; bit < bits; ++bit)
    bytes[bit * width + bit / 8] = static_cast<char>(1 << bit % 8);
  return constant(bytes, {bits}, type);
}

Tensor operator&(const Tensor &a, const Tensor &b) {
  ElementType type = integerType(a, b);
  if (type == ElementType::I1)
    return a && b;
  Tensor x = cast(a, type), y = cast(b, type);
  if (double mask = uniformValue(y).value_or(-1); y.rank() == 0 && mask >= 0 && mask < 0x1p52) {
    auto low = static_cast<int64_t>(mask);
    if ((low & (low + 1)) == 0 && uniformValue(cast(low + 1, type)) == mask + 1)
      return remainder(x, low + 1);
  }
  // A product moves each bit to the sign.
  Tensor powers = powersOfTwo(type), shifts = flip(powers, {0});
  return sum(where(unsqueeze(x, -1) * shifts < 0 && unsqueeze(y, -1) * shifts < 0, powers, 0),
             {-1});
}

Tensor operator|(const Tensor &a, const Tensor &b) {
  return integerType(a, b) == ElementType::I1 ? a || b : a + b - (a & b);
}

Tensor operator^(const Tensor &a, const Tensor &b) {
  return integerType(a, b) == ElementType::I1 ? a < b || b < a : a + b - (a & b) * 2;
}

Tensor operator~(const Tensor &x) { return integerType(x, x) == ElementType::I1 ? !x : -x - 1; }

static Tensor powerOfTwo(const Tensor &places, ElementType type) {
  if (type == ElementType::I1)
    throw Error("an i1 tensor cannot be shifted");
  if (std::optional<double> known = uniformValue(places); known && places.rank() == 0)
    return cast(*known < 0 || *known > 63 ? 0 : uint64_t{1} << static_cast<int>(*known), type);
  return gather(powersOfTwo(type), cast(places, type), 0);
}

Tensor operator<<(const Tensor &x, const Tensor &places) {
  return x * powerOfTwo(places, integerType(x, places));
}

Tensor operator>>(const Tensor &x, const Tensor &places) {
  ElementType type = integerType(x, places);
  Tensor divisor = powerOfTwo(places, type);
  if (uniformValue(divisor).value_or(0) > 0)
    return floorDivide(x, divisor);
  return where(divisor > 0, floorDivide(x, divisor), -cast(x < 0, type));
}

Tensor roundToDecimals(const Tensor &x, int decimals) {
  Tensor v = widen(x), power = std::pow(10.0, std::abs(decimals));
  return cast(decimals >= 0 ? round(v * power) / power : round(v / power) * power, x.dtype());
}

} // namespace luminal::frontend
