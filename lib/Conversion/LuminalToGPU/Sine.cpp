// The sine of an f32, for any argument. libdevice's keeps a table on the stack, and a kernel that
// has a stack pays for it at every launch.
#include "Luminal/Conversion/Scalars.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numbers>

using namespace mlir;

namespace luminal::lowering {
namespace {

/// The argument is `rest + quadrant * pi/2`, with `rest` within about pi/4 of zero.
struct Reduced {
  Value rest, quadrant;
};

Value real(Builder &builder, float value) {
  return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
}

Value multiplyAdd(Builder &builder, Value a, Value b, Value c) {
  return LLVM::FMAOp::create(builder, a, b, c);
}

/// Takes off pi/2 in three parts, the first exactly. Enough below this size.
constexpr float kNear = 1 << 15;

Reduced reduceNear(Builder &builder, Value x) {
  // Adding this rounds to an integer, and leaves that in the low bits.
  constexpr float kRounder = 3 << 22;
  Value shifted = multiplyAdd(builder, x, real(builder, 2 * std::numbers::inv_pi_v<float>),
                              real(builder, kRounder));
  Value count = arith::SubFOp::create(builder, shifted, real(builder, kRounder));
  for (float part : {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F})
    x = multiplyAdd(builder, count, real(builder, -part), x);
  return {x, arith::BitcastOp::create(builder, builder.getI32Type(), shifted)};
}

/// Multiplies the significand by the 96 bits of 2/pi that matter at its exponent. Earlier bits add
/// whole turns, and later ones too little.
Reduced reduceFar(Builder &builder, Value x) {
  constexpr std::array<uint32_t, 8> kTwoOverPi = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                  0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  Type i64 = builder.getI64Type(), f64 = builder.getF64Type();
  auto number = [&](int64_t value) { return integer(builder, value, 64); };
  auto left = [&](Value value, Value by) -> Value {
    return arith::ShLIOp::create(builder, value, by);
  };
  auto right = [&](Value value, int by) -> Value {
    return arith::ShRUIOp::create(builder, value, number(by));
  };
  auto low = [&](Value value, int bits) -> Value {
    return arith::AndIOp::create(builder, value, number((int64_t{1} << bits) - 1));
  };
  Value bits = arith::ExtUIOp::create(builder, i64,
                                      arith::BitcastOp::create(builder, builder.getI32Type(), x));
  Value significand = arith::OrIOp::create(builder, low(bits, 23), number(1 << 23));
  // x = significand * 2^(exponent - 150). The table's bit 32 is worth 1/2, and two bits count
  // quadrants.
  Value first = arith::SubIOp::create(builder, right(bits, 23), number(150 - 32 + 2));

  Value turns = number(0);
  for (int word = 0; word < 3; ++word) {
    Value pair = number(0);
    for (int start = 0; start < 5; ++start) {
      Value isIt =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, right(first, 5), number(start));
      uint64_t two = uint64_t{kTwoOverPi[start + word]} << 32 | kTwoOverPi[start + word + 1];
      pair = arith::SelectOp::create(builder, isIt, number(static_cast<int64_t>(two)), pair);
    }
    Value product =
        arith::MulIOp::create(builder, significand, right(left(pair, low(first, 5)), 32));
    turns = arith::AddIOp::create(
        builder, turns, word == 0 ? left(product, number(32)) : right(product, 32 * (word - 1)));
  }
  Value quadrant = right(arith::AddIOp::create(builder, turns, number(int64_t{1} << 61)), 62);
  Value rest = arith::MulFOp::create(
      builder, arith::SIToFPOp::create(builder, f64, left(turns, number(2))),
      arith::ConstantOp::create(builder, builder.getF64FloatAttr(std::numbers::pi * 0x1p-65)));
  // x - x is NaN for an infinity.
  rest = arith::AddFOp::create(builder, arith::TruncFOp::create(builder, x.getType(), rest),
                               arith::SubFOp::create(builder, x, x));
  return {rest, arith::TruncIOp::create(builder, builder.getI32Type(), quadrant)};
}

} // namespace

Value emitSine(Builder &builder, Value x) {
  Type f32 = x.getType(), i32 = builder.getI32Type();
  Value size = LLVM::FAbsOp::create(builder, x);
  Value isFar =
      arith::CmpFOp::create(builder, arith::CmpFPredicate::OGE, size, real(builder, kNear));
  auto branch = scf::IfOp::create(builder, TypeRange{f32, i32}, isFar, true);
  for (auto [block, reduce] :
       {std::pair(branch.thenBlock(), &reduceFar), {branch.elseBlock(), &reduceNear}}) {
    builder.setInsertionPointToStart(block);
    auto [rest, quadrant] = reduce(builder, size);
    scf::YieldOp::create(builder, ValueRange{rest, quadrant});
  }
  builder.setInsertionPointAfter(branch);
  Value rest = branch.getResult(0), quadrant = branch.getResult(1);

  // Taylor's series of the sine, or in an odd quadrant of the cosine.
  Value isOdd = arith::TruncIOp::create(builder, builder.getI1Type(), quadrant);
  auto either = [&](Value sine, Value cosine) -> Value {
    return arith::SelectOp::create(builder, isOdd, cosine, sine);
  };
  Value square = arith::MulFOp::create(builder, rest, rest), sum;
  for (int power = 10; power > 0; power -= 2) {
    double cosine = (power % 4 == 0 ? 1 : -1) / std::tgamma(power + 1);
    Value coefficient = either(real(builder, static_cast<float>(cosine / (power + 1))),
                               real(builder, static_cast<float>(cosine)));
    sum = sum ? multiplyAdd(builder, sum, square, coefficient) : coefficient;
  }
  Value leading = either(rest, real(builder, 1));
  Value sine = multiplyAdd(builder, sum, arith::MulFOp::create(builder, square, leading), leading);

  auto bitsOf = [&](Value value) -> Value { return arith::BitcastOp::create(builder, i32, value); };
  Value flips = arith::XOrIOp::create(
      builder, bitsOf(x), arith::ShLIOp::create(builder, quadrant, integer(builder, 30)));
  Value sign = arith::AndIOp::create(builder, flips, integer(builder, INT32_MIN));
  return arith::BitcastOp::create(builder, f32, arith::XOrIOp::create(builder, bitsOf(sine), sign));
}

} // namespace luminal::lowering
