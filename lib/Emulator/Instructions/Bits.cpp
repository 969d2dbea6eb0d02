// Moves, logic, shifts and bit fields.

#include "Instructions/Lanewise.h"
#include "Instructions/Opcodes.h"

#include <algorithm>

namespace luminal::emulator {
namespace {

template <typename T>
T lowBits(uint32_t count) {
  return count >= kBitsOf<T> ? ~T{0} : (T{1} << count) - 1;
}

/// Copies `count` pieces of `mode` bits between a whole, which is the first operand, and the parts.
template <bool Packs>
void executeRepack(Warp &warp, const Instruction &instruction, Mask lanes) {
  unsigned bits = instruction.mode, perWord = 32 / bits;
  for (unsigned word = 0; word * perWord < instruction.count; ++word) {
    Lanes<uint32_t> whole = Packs ? Lanes<uint32_t>{} : warp.row(instruction.operands[0] + word);
    for (unsigned i = 0; i < perWord && word * perWord + i < instruction.count; ++i) {
      Row row = instruction.operands[1 + word * perWord + i];
      Lanes<uint32_t> part = warp.row(row);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        if constexpr (Packs)
          whole[lane] |= (part[lane] & lowBits<uint32_t>(bits)) << (i * bits);
        else
          part[lane] = whole[lane] >> (i * bits);
      }
      if (!Packs)
        warp.write(row, part, lanes);
    }
    if (Packs)
      warp.write(instruction.operands[0] + word, whole, lanes);
  }
}

void decodeRepack(Form &form, Type type, bool packs) {
  const syntax::Operand &result = form.next(), &source = form.next();
  const auto &parts = (packs ? source : result).elements;
  form.require((parts.size() == 2 || parts.size() == 4) && type.width() / parts.size() >= 8);
  Type partType{Type::Bits, static_cast<uint8_t>(type.width() / parts.size())};
  form.append(packs ? form.resultRow(result, type) : form.sourceRow(source, type));
  unsigned words = partType.bits == 64 ? 2 : 1;
  for (const syntax::Operand &part : parts) {
    Row row = packs ? form.sourceRow(part, partType) : form.resultRow(part, partType);
    for (unsigned word = 0; word < words; ++word)
      form.append(row + word);
  }
  form.instruction.count = parts.size() * words;
  form.instruction.mode = partType.bits / words;
  form.instruction.execute = packs ? executeRepack<true> : executeRepack<false>;
}

/// The emulator has no time, so a nanosecond is one warp instruction.
void readTimer(Warp &warp, const Instruction &instruction, Mask lanes) {
  Lanes<uint64_t> now;
  now.fill(warp.launch.counters.warpInstructions);
  warp.write(instruction.operands[0], now, lanes);
}

void decodeMove(Form &form) {
  form.instruction.isMove = true;
  Type type = form.takeType();
  if (form.peek(1).name == "%globaltimer" && type.width() == 64) {
    form.bind(readTimer, type, {});
    form.next();
    return;
  }
  bool packs = form.peek(1).elements.size() > 1;
  if (packs || form.peek(0).elements.size() > 1) {
    decodeRepack(form, type, packs);
    return;
  }
  Type whole{type.kind, static_cast<uint8_t>(type.width())};
  form.bind(byWords(whole, []<typename T>(T a) -> T { return a; }), type, {type});
}

void decodeSelect(Form &form) {
  Type type = form.takeType();
  form.bind(byWords(type, []<typename T>(T a, T b, uint32_t c) -> T { return c ? a : b; }), type,
            {type, type, kPredicate});
}

void decodeConvertAddress(Form &form) {
  bool fromGeneric = form.take("to");
  uint64_t base = genericBase(form.takeSpace());
  form.requireOneOf({"u64"});
  form.bind(lanewise([](uint64_t a, uint64_t b) { return a + b; }), kB64, {kB64});
  form.constant(fromGeneric ? -base : base);
}

template <typename Lambda>
void decodeLogic(Form &form, Lambda lambda) {
  Type type = form.takeType();
  form.bind(byWords(type, lambda), type, {type, type});
}

void decodeNot(Form &form) {
  Type type = form.takeType();
  form.bind(byWords(type, []<typename T>(T a) -> T { return ~a; }), type, {type});
}

void decodeTruthTable(Form &form) {
  form.requireOneOf({"b32"});
  auto apply = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (unsigned row = 0; row < 8; ++row)
      result |= predicate(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) &
                (row & 1 ? c : ~c);
    return result;
  };
  form.bind(lanewise(apply), kB32, {kB32, kB32, kB32, kB32});
}

void decodeShiftLeft(Form &form) {
  Type type = form.takeType();
  auto shift = []<typename T>(T a, uint32_t n) -> T { return n < kBitsOf<T> ? a << n : 0; };
  form.bind(byWords(type, shift), type, {type, kU32});
}

void decodeShiftRight(Form &form) {
  Type type = form.takeType();
  auto shift = []<typename T>(T a, uint32_t n) -> T {
    return n < kBitsOf<T> || std::is_signed_v<T> ? a >> std::min(n, kBitsOf<T> - 1) : 0;
  };
  form.bind(byInteger(type, shift), type, {type, kU32});
}

void decodeFunnelShift(Form &form) {
  auto shift = [](uint32_t low, uint32_t high, uint32_t n, uint32_t right,
                  uint32_t clamps) -> uint32_t {
    n = clamps ? std::min(n, 32U) : n & 31;
    return (uint64_t{high} << 32 | low) >> (right ? n : 32 - n);
  };
  form.requireOneOf({"b32"});
  form.bind(lanewise(shift), kB32, {kB32, kB32, kU32});
  form.constant(form.requireOneOf({"l", "r"}));
  form.constant(form.requireOneOf({"wrap", "clamp"}));
}

/// The bit-field instructions have no 16-bit form.
Type takeWordType(Form &form) {
  Type type = form.takeType();
  form.require(type.bits >= 32);
  return type;
}

void decodeExtractField(Form &form) {
  Type type = takeWordType(form);
  auto extract = []<typename T>(T a, uint32_t position, uint32_t length) -> T {
    using Unsigned = std::make_unsigned_t<T>;
    position = std::min(position & 0xFF, kBitsOf<T>);
    length &= 0xFF;
    auto inside = lowBits<Unsigned>(std::min(length, kBitsOf<T> - position));
    Unsigned field = static_cast<Unsigned>(a) >> (position % kBitsOf<T>)&inside;
    bool negative = std::is_signed_v<T> && length > 0 &&
                    (a >> std::min(position + length - 1, kBitsOf<T> - 1) & 1);
    return negative ? field | ~inside : field;
  };
  form.bind(byInteger(type, extract), type, {type, kU32, kU32});
}

void decodeInsertField(Form &form) {
  Type type = takeWordType(form);
  auto insert = []<typename T>(T field, T base, uint32_t position, uint32_t length) -> T {
    position &= 0xFF;
    if (position >= kBitsOf<T>)
      return base;
    T mask = lowBits<T>(length & 0xFF) << position;
    return (base & ~mask) | (field << position & mask);
  };
  form.bind(byWords(type, insert), type, {type, type, kU32, kU32});
}

void decodePermute(Form &form) {
  auto permute = [](uint32_t a, uint32_t b, uint32_t selectors) {
    uint32_t result = 0;
    for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
      uint32_t byte = (selectors & 4 ? b : a) >> (8 * (selectors & 3)) & 0xFF;
      result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << (8 * i);
    }
    return result;
  };
  form.requireOneOf({"b32"});
  form.bind(lanewise(permute), kB32, {kB32, kB32, kB32});
}

template <typename Lambda>
void decodeCount(Form &form, Lambda lambda) {
  Type type = takeWordType(form);
  form.bind(byWords(type, lambda), kU32, {type});
}

void decodeFindTopBit(Form &form) {
  Type type = takeWordType(form);
  auto find = []<typename T>(T a, uint32_t givesShift) -> uint32_t {
    uint32_t width = std::bit_width<std::make_unsigned_t<T>>(std::cmp_less(a, 0) ? ~a : a);
    return givesShift && width > 0 ? kBitsOf<T> - width : width - 1;
  };
  form.bind(byInteger(type, find), kU32, {type});
  form.constant(form.take("shiftamt"));
}

void decodeReverse(Form &form) {
  Type type = takeWordType(form);
  auto reverse = []<typename T>(T a) -> T {
    T result = 0;
    for (unsigned bit = 0; bit < kBitsOf<T>; ++bit)
      result = result << 1 | (a >> bit & 1);
    return result;
  };
  form.bind(byWords(type, reverse), type, {type});
}

} // namespace

Opcodes bitOpcodes() {
  return {
      {"mov", decodeMove},
      {"selp", decodeSelect},
      {"cvta", decodeConvertAddress},
      {"and", [](Form &form) { decodeLogic(form, []<typename T>(T a, T b) { return a & b; }); }},
      {"or", [](Form &form) { decodeLogic(form, []<typename T>(T a, T b) { return a | b; }); }},
      {"xor", [](Form &form) { decodeLogic(form, []<typename T>(T a, T b) { return a ^ b; }); }},
      {"not", decodeNot},
      {"lop3", decodeTruthTable},
      {"shl", decodeShiftLeft},
      {"shr", decodeShiftRight},
      {"shf", decodeFunnelShift},
      {"bfe", decodeExtractField},
      {"bfi", decodeInsertField},
      {"prmt", decodePermute},
      {"popc",
       [](Form &form) { decodeCount(form, []<typename T>(T a) { return std::popcount(a); }); }},
      {"clz",
       [](Form &form) { decodeCount(form, []<typename T>(T a) { return std::countl_zero(a); }); }},
      {"bfind", decodeFindTopBit},
      {"brev", decodeReverse},
  };
}

} // namespace luminal::emulator
