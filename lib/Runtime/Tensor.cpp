#include "Luminal/Runtime/Tensor.h"

#include "Luminal/Runtime/Error.h"

#include <bit>
#include <cmath>
#include <cstring>

static_assert(std::endian::native == std::endian::little, "CUDA's hosts are little-endian");

namespace luminal::runtime {
namespace {

/// A 16-bit float: a sign, an exponent and `fractionBits`.
struct HalfFormat {
  int fractionBits, bias;

  int infinity() const { return (2 * bias + 1) << fractionBits; }

  double decode(uint16_t bits) const {
    int magnitude = bits & 0x7fff, exponent = std::max(magnitude >> fractionBits, 1);
    int significand = magnitude - ((exponent - 1) << fractionBits);
    double value = std::ldexp(significand, exponent - bias - fractionBits);
    if (magnitude >= infinity())
      value = magnitude == infinity() ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -value : value;
  }

  uint16_t encode(double value) const {
    int magnitude = infinity();
    if (std::isnan(value)) {
      magnitude |= 1 << (fractionBits - 1);
    } else if (int exponent = std::max(std::ilogb(value), 1 - bias); exponent <= bias) {
      // A significand that rounds up to the next power of two carries into the exponent.
      double significand = std::nearbyint(std::ldexp(std::fabs(value), fractionBits - exponent));
      magnitude = ((exponent + bias - 1) << fractionBits) + static_cast<int>(significand);
    }
    return magnitude | (std::signbit(value) ? 0x8000 : 0);
  }
};

HalfFormat halfFormat(ElementType type) {
  int fractionBits = infoOf(type).fractionBits;
  return {fractionBits, (1 << (14 - fractionBits)) - 1};
}

template <typename T>
T load(const char *source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <typename T>
void store(T value, char *target) {
  std::memcpy(target, &value, sizeof value);
}

} // namespace

std::string TensorType::str() const {
  std::string text = "tensor<";
  for (int64_t size : shape)
    text.append(size == kDynamicSize ? "?" : std::to_string(size)).append("x");
  return text.append(nameOf(element)).append(">");
}

int64_t TensorType::bytes() const {
  int64_t total = bytesOf(element);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(total, size, &total))
      throw Error(str(), " has no size in bytes that fits in 63 bits");
  return total;
}

bool TensorType::admits(const Shape &actual) const {
  return std::ranges::equal(shape, actual, [](int64_t declared, int64_t size) {
    return size >= 0 && (declared == kDynamicSize || declared == size);
  });
}

double loadFloat(ElementType type, const char *source) {
  if (type == ElementType::F64)
    return load<double>(source);
  if (type == ElementType::F32)
    return load<float>(source);
  return halfFormat(type).decode(load<uint16_t>(source));
}

void storeFloat(ElementType type, double value, char *target) {
  if (type == ElementType::F64)
    store(value, target);
  else if (type == ElementType::F32)
    store(static_cast<float>(value), target);
  else
    store(halfFormat(type).encode(value), target);
}

int64_t loadInteger(int64_t bytes, const char *source) {
  uint64_t value = 0;
  std::memcpy(&value, source, bytes);
  int64_t unusedBits = 64 - 8 * bytes;
  return static_cast<int64_t>(value << unusedBits) >> unusedBits;
}

} // namespace luminal::runtime
