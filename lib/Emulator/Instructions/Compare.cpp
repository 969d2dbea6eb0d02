// `setp` and `set`.

#include "Instructions/Numbers.h"
#include "Instructions/Opcodes.h"

namespace luminal::emulator {
namespace {

/// A comparison's `mode` is the set of outcomes for which it holds, and above them a `Logic`.
constexpr uint32_t kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;
enum class Logic : uint8_t { None, And, Or, Xor };
constexpr unsigned kLogicShift = 4;

// Two results, or a result and the value that stands for true, come before these.
constexpr unsigned kLeft = 2, kRight = 3, kOther = 4;

template <typename T>
Lanes<uint32_t> compareValues(const Lanes<T> &a, const Lanes<T> &b, unsigned outcomes) {
  return mapLanes([&](unsigned lane) {
    uint32_t outcome = a[lane] == b[lane] ? kEqual : kUnordered;
    outcome = a[lane] < b[lane] ? kLess : outcome;
    return predicate((a[lane] > b[lane] ? kGreater : outcome) & outcomes);
  });
}

template <typename Real>
Lanes<uint32_t> compareFloats(const Warp &warp, const Instruction &instruction, unsigned part) {
  auto read = [&](unsigned slot) {
    return readFloats<Real>(warp, instruction.operands[slot], instruction.sourceType, part,
                            instruction.flushes);
  };
  return compareValues(read(kLeft), read(kRight), instruction.mode);
}

template <typename T>
Lanes<uint32_t> compareIntegers(const Warp &warp, const Instruction &instruction) {
  // Shifting up drops the unspecified bits, and flipping the sign makes the order unsigned.
  unsigned shift = 8 * sizeof(T) - instruction.sourceType.bits;
  T sign = instruction.sourceType.kind == Type::Signed ? ~(~T{0} >> 1) : 0;
  Lanes<T> a, b;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    a[lane] = warp.read<T>(instruction.operands[kLeft], lane) << shift ^ sign;
    b[lane] = warp.read<T>(instruction.operands[kRight], lane) << shift ^ sign;
  }
  return compareValues(a, b, instruction.mode);
}

Lanes<uint32_t> compare(const Warp &warp, const Instruction &instruction, unsigned part) {
  bool is64Bit = instruction.sourceType.bits == 64;
  if (instruction.sourceType.isFloat())
    return is64Bit ? compareFloats<double>(warp, instruction, part)
                   : compareFloats<float>(warp, instruction, part);
  return is64Bit ? compareIntegers<uint64_t>(warp, instruction)
                 : compareIntegers<uint32_t>(warp, instruction);
}

void applyLogic(const Warp &warp, const Instruction &instruction, Lanes<uint32_t> &holds) {
  auto logic = static_cast<Logic>(instruction.mode >> kLogicShift);
  if (logic == Logic::None)
    return;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    uint32_t other = warp.read<uint32_t>(instruction.operands[kOther], lane) ^
                     predicate(instruction.negatesSource);
    if (logic == Logic::And)
      holds[lane] &= other;
    else if (logic == Logic::Or)
      holds[lane] |= other;
    else
      holds[lane] ^= other;
  }
}

/// The second result is the comparison of the upper halves, or else the first one's opposite.
void executeSetPredicate(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint32_t> first = compare(warp, instruction, 0);
  applyLogic(warp, instruction, first);
  if (instruction.operands[1] != kSinkRow) {
    Lanes<uint32_t> second = compare(warp, instruction, instruction.sourceType.parts - 1);
    if (instruction.sourceType.parts == 1)
      for (uint32_t &holds : second)
        holds = ~holds;
    applyLogic(warp, instruction, second);
    warp.write(instruction.operands[1], second, lanes);
  }
  warp.write(instruction.operands[0], first, lanes);
}

void executeSet(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint32_t> values = {};
  for (unsigned part = 0; part < instruction.sourceType.parts; ++part) {
    Lanes<uint32_t> holds = compare(warp, instruction, part);
    applyLogic(warp, instruction, holds);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] |= (holds[lane] & warp.row(instruction.operands[1])[lane]) << (16 * part);
  }
  warp.write(instruction.operands[0], values, lanes);
}

unsigned takeOutcomes(Form &form, Type type) {
  // Each name's position is its set of outcomes.
  if (type.isFloat())
    return form.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                              "gtu", "neu", "geu"}) +
           1;
  constexpr std::array<unsigned, 4> kUnsigned = {kLess, kLess | kEqual, kGreater,
                                                 kGreater | kEqual};
  if (type.kind == Type::Unsigned)
    if (auto choice = form.takeOneOf({"lo", "ls", "hi", "hs"}))
      return kUnsigned[*choice];
  return form.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge"}) + 1;
}

void decodeComparison(Form &form, Type type) {
  form.require(type.bits >= 16 && type.bits <= 64 && (type.parts == 1 || type.isFloat()));
  form.instruction.sourceType = type;
  form.instruction.mode = takeOutcomes(form, type);
  form.instruction.flushes = type.isFloat() && form.take("ftz");
  form.source(type);
  form.source(type);
  if (auto logic = form.takeOneOf({"and", "or", "xor"})) {
    form.instruction.mode |= (*logic + 1) << kLogicShift;
    form.negatablePredicate();
  }
}

void decodeSetPredicate(Form &form) {
  form.instruction.execute = executeSetPredicate;
  form.resultAndPredicate(kPredicate);
  decodeComparison(form, form.takeType());
}

void decodeSet(Form &form) {
  Type type = form.takeType(), sourceType = form.takeType();
  form.require(type.width() <= 32);
  form.bind(executeSet, type, {});
  if (!type.isFloat())
    form.constant(sourceType.parts == 2 ? 0xFFFF : 0xFFFFFFFF);
  else if (type.bits == 32)
    form.constant(toF32(1));
  else
    form.constant(type.kind == Type::BFloat ? toBF16(1) : toF16(1));
  decodeComparison(form, sourceType);
}

} // namespace

Opcodes comparisonOpcodes() { return {{"setp", decodeSetPredicate}, {"set", decodeSet}}; }

} // namespace luminal::emulator
