// The approximate instructions. The PTX manual bounds their errors and says no more, so in f32 each
// errs by some part of its bound, chosen by a hash of the operands: a program that needs better
// than the bound goes wrong here too, and the same operands always give the same bits.

#include "Instructions/Numbers.h"
#include "Instructions/Opcodes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace luminal::emulator {
namespace {

/// The true value, and how far from it the result may be.
struct Estimate {
  double value, bound;
  /// What the result's size cannot exceed.
  float ceiling = FLT_MAX;
};
using Function = Estimate (*)(double, double);

constexpr uint64_t kFractionBits = (uint64_t{1} << 52) - 1, kSignBit = uint64_t{1} << 63;

bool isPowerOfTwo(double x) { return (std::bit_cast<uint64_t>(x) & kFractionBits) == 0; }

/// The spacing of f32 at `x`.
double ulp(double x) {
  auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & ~(kFractionBits | kSignBit));
  return std::max(power * 0x1p-23, 0x1p-149);
}

/// The hardware works on the exponent apart from the fraction, so it gets these exactly.
Estimate exactAtPowersOfTwo(double value, double bound) {
  return {value, isPowerOfTwo(value) ? 0 : bound};
}

Estimate reciprocal(double a, double) { return exactAtPowersOfTwo(1 / a, ulp(1 / a)); }

Estimate squareRoot(double a, double) {
  double root = std::sqrt(a);
  return exactAtPowersOfTwo(root, root * 0x1p-23);
}

Estimate reciprocalRoot(double a, double) {
  double value = 1 / std::sqrt(a);
  return exactAtPowersOfTwo(value, value * std::exp2(-22.9));
}

Estimate exponential(double a, double) {
  double power = std::exp2(a);
  return exactAtPowersOfTwo(power, 2 * ulp(power));
}

Estimate logarithm(double a, double) {
  double value = std::log2(a);
  return {value, isPowerOfTwo(a) ? 0 : std::max(1.0, std::abs(value)) * 0x1p-22};
}

/// The manual promises nothing past 100 pi, where the error is made to grow with the angle.
Estimate circular(double angle, double value) {
  double turns = std::abs(angle) / (2 * std::numbers::pi);
  double bound = turns <= 1 ? std::exp2(-20.5) : std::exp2(-14.7) * std::max(1.0, turns / 50);
  return {value, angle == 0 ? 0 : bound, 1};
}

Estimate sine(double a, double) { return circular(a, std::sin(a)); }
Estimate cosine(double a, double) { return circular(a, std::cos(a)); }

Estimate hyperbolicTangent(double a, double) {
  double value = std::tanh(a), size = std::abs(value);
  return {value, size == 1 || size < FLT_MIN ? 0 : size * 0x1p-11, 1};
}

Estimate fullQuotient(double a, double b) { return {a / b, isPowerOfTwo(b) ? 0 : 2 * ulp(a / b)}; }

/// It multiplies by the reciprocal, which is zero for the largest divisors.
Estimate fastQuotient(double a, double b) {
  return std::abs(b) > 0x1p126 ? Estimate{a * (0 / b), 0} : fullQuotient(a, b);
}

float err(Estimate estimate, uint32_t hash) {
  auto nearest = static_cast<float>(estimate.value);
  double share = static_cast<int32_t>(hash) * 0x1p-31;
  auto result = static_cast<float>(estimate.value + share * estimate.bound);
  // Rounding may have gone past the bound.
  bool isAllowed = (std::abs(result - estimate.value) <= estimate.bound) &&
                   (std::abs(result) <= estimate.ceiling) && (std::abs(nearest) <= FLT_MAX) &&
                   (result != 0) && (nearest != 0);
  return isAllowed ? result : nearest;
}

uint32_t hashOf(float a, float b) {
  uint32_t bits = (std::bit_cast<uint32_t>(a) + 3 * std::bit_cast<uint32_t>(b)) * 0x9E3779B1;
  return (bits ^ bits >> 15) * 0x85EBCA6B;
}

/// Results of 16 bits are rounded to nearest, which is most of what their bounds allow.
template <Function Evaluate, bool IsBinary>
void executeNarrow(Warp &warp, const Instruction &instruction, Mask lanes) {
  Type type = instruction.type;
  std::array<Lanes<float>, 2> results;
  for (unsigned part = 0; part < type.parts; ++part) {
    auto read = [&](unsigned slot) {
      return readFloats<float>(warp, instruction.operands[slot], type, part, instruction.flushes);
    };
    Lanes<float> a = read(1), b = IsBinary ? read(2) : Lanes<float>();
    auto estimates = mapLanes([&](unsigned lane) { return Evaluate(a[lane], b[lane]); });
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      results[part][lane] = err(estimates[lane], type == kF32 ? hashOf(a[lane], b[lane]) : 0);
  }
  writeFloats(warp, instruction, results.data(), lanes);
}

/// With `.ftz`, an f64 instruction reads and writes only the upper words.
template <Function Evaluate>
void executeWide(Warp &warp, const Instruction &instruction, Mask lanes) {
  uint64_t kept = ~uint64_t{0} << (instruction.flushes ? 32 : 0);
  auto cut = [&](double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) & kept); };
  auto values = readFloats<double>(warp, instruction.operands[1], kF64, 0, instruction.flushes);
  for (double &value : values) {
    value = Evaluate(cut(value), 0).value;
    value = cut(std::isnan(value) ? std::bit_cast<double>(~kSignBit) : value);
  }
  writeFloats(warp, instruction, &values, lanes);
}

template <Function Evaluate, bool IsBinary = false>
void decode(Form &form) {
  form.requireOneOf({Evaluate == fullQuotient ? "full" : "approx"});
  Type type = form.instruction.type = form.takeType();
  bool flushes = form.instruction.flushes = form.take("ftz");
  bool hasHalves = Evaluate == exponential || Evaluate == hyperbolicTangent;
  bool hasDouble = Evaluate == reciprocalRoot || (Evaluate == reciprocal && flushes);
  form.require(type == kF32 || (type.bits == 16 && hasHalves) || (type == kF64 && hasDouble));
  form.bind(type == kF64 ? executeWide<Evaluate> : executeNarrow<Evaluate, IsBinary>, type, {type});
  if (IsBinary)
    form.source(type);
}

void decodeDivide(Form &form) {
  if (form.has("full"))
    decode<fullQuotient, true>(form);
  else
    decode<fastQuotient, true>(form);
}

} // namespace

Opcodes approximateOpcodes() {
  return {{"rcp", decode<reciprocal>},
          {"sqrt", decode<squareRoot>},
          {"rsqrt", decode<reciprocalRoot>},
          {"ex2", decode<exponential>},
          {"lg2", decode<logarithm>},
          {"sin", decode<sine>},
          {"cos", decode<cosine>},
          {"tanh", decode<hyperbolicTangent>},
          {"div", decodeDivide}};
}

} // namespace luminal::emulator
