#include "Instructions/Numbers.h"

#include <cfloat>

namespace luminal::emulator {

template <typename Real>
static void flushAll(Lanes<Real> &values, Real smallestNormal) {
  for (Real &value : values)
    value = flushed(value, smallestNormal);
}

template <typename Real>
static void clampAll(Lanes<Real> &values, const Instruction &instruction) {
  if (instruction.saturates)
    for (Real &value : values)
      value = value > 0 ? (value < 1 ? value : 1) : 0;
  if (instruction.rectifies)
    for (Real &value : values)
      value = value <= 0 ? 0 : value;
}

Lanes<uint64_t> readIntegers(const Warp &warp, Row row, Type type) {
  if (type.bits == 64)
    return mapLanes([&](unsigned lane) { return warp.read<uint64_t>(row, lane); });
  return mapLanes([&](unsigned lane) { return extend(warp.read<uint32_t>(row, lane), type); });
}

void widenResult(Warp &warp, Row row, Type type, Mask lanes) {
  warp.write(row, readIntegers(warp, row, type), lanes);
}

template <typename Real>
Lanes<Real> readFloats(const Warp &warp, Row row, Type type, unsigned part, bool flushes) {
  auto half = [&](unsigned lane) { return warp.read<uint32_t>(row, lane) >> (16 * part); };
  auto values = type.bits == 64
                    ? mapLanes([&](unsigned lane) -> Real { return warp.read<double>(row, lane); })
                : type.bits == 32
                    ? mapLanes([&](unsigned lane) -> Real { return warp.read<float>(row, lane); })
                : type.kind == Type::BFloat
                    ? mapLanes([&](unsigned lane) -> Real { return fromBF16(half(lane)); })
                    : mapLanes([&](unsigned lane) -> Real { return fromF16(half(lane)); });
  if (flushes)
    flushAll<Real>(values, type.bits == 64                               ? DBL_MIN
                           : type.kind == Type::Float && type.bits == 16 ? 0x1p-14
                                                                         : FLT_MIN);
  return values;
}
template Lanes<float> readFloats(const Warp &, Row, Type, unsigned, bool);
template Lanes<double> readFloats(const Warp &, Row, Type, unsigned, bool);

static Lanes<uint32_t> encode(const Lanes<float> &values, const Instruction &instruction) {
  bool isSingle = instruction.type.bits == 32, isBFloat = instruction.type.kind == Type::BFloat;
  auto words = isSingle ? mapLanes([&](unsigned lane) { return toF32(values[lane]); })
               : isBFloat
                   ? mapLanes([&](unsigned lane) -> uint32_t { return toBF16(values[lane]); })
                   : mapLanes([&](unsigned lane) -> uint32_t { return toF16(values[lane]); });
  uint32_t exponent = isSingle ? 0x7F800000 : isBFloat ? 0x7F80 : 0x7C00;
  uint32_t sign = isSingle ? 0x80000000 : 0x8000;
  if (instruction.flushes)
    for (uint32_t &word : words)
      word = word & exponent ? word : word & sign;
  return words;
}

void writeFloats(Warp &warp, const Instruction &instruction, Lanes<float> *parts, Mask lanes) {
  clampAll(parts[0], instruction);
  Lanes<uint32_t> words = encode(parts[0], instruction);
  if (instruction.type.parts == 2) {
    clampAll(parts[1], instruction);
    Lanes<uint32_t> high = encode(parts[1], instruction);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      words[lane] |= high[lane] << 16;
  }
  warp.write(instruction.operands[0], words, lanes);
}

void writeFloats(Warp &warp, const Instruction &instruction, Lanes<double> *parts, Mask lanes) {
  if (instruction.type.bits < 64) {
    std::array<Lanes<float>, 2> narrow;
    for (unsigned part = 0; part < instruction.type.parts; ++part)
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        narrow[part][lane] = static_cast<float>(parts[part][lane]);
    writeFloats(warp, instruction, narrow.data(), lanes);
    return;
  }
  clampAll(parts[0], instruction);
  if (instruction.flushes)
    flushAll(parts[0], DBL_MIN);
  warp.write(instruction.operands[0], parts[0], lanes);
}

} // namespace luminal::emulator
