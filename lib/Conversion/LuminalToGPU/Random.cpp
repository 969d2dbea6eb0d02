// docs/dialect.md has the formula. All that depends on the seed alone is computed once.
#include "Luminal/Conversion/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace luminal::lowering {

static Value constantLike(Builder &builder, Value like, uint64_t bits) {
  unsigned width = like.getType().getIntOrFloatBitWidth();
  return integer(builder, APInt(width, bits).getSExtValue(), width);
}

static Value times(Builder &builder, Value value, uint64_t factor) {
  return arith::MulIOp::create(builder, value, constantLike(builder, value, factor));
}

static Value shiftedRight(Builder &builder, Value value, int bits) {
  return arith::ShRUIOp::create(builder, value, constantLike(builder, value, bits));
}

/// SplitMix64, so that seeds which are close give keys that are not.
static Value keyOf(Builder &builder, Value seed) {
  auto mix = [&](Value value, int bits) -> Value {
    return arith::XOrIOp::create(builder, value, shiftedRight(builder, value, bits));
  };
  Value state =
      arith::AddIOp::create(builder, seed, constantLike(builder, seed, 0x9E3779B97F4A7C15));
  state = times(builder, mix(state, 30), 0xBF58476D1CE4E5B9);
  return mix(times(builder, mix(state, 27), 0x94D049BB133111EB), 31);
}

Value emitRandomBits(Builder &builder, Value seed, Value position) {
  auto low = [&](Value value) {
    return builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), value);
  };
  auto high = [&](Value value) { return low(shiftedRight(builder, value, 32)); };
  auto step = [&](Value count, Value start) -> Value {
    return arith::AddIOp::create(builder, times(builder, count, 0x9E3779B9), start);
  };
  auto foldedProduct = [&](Value a, Value b) -> Value {
    Value left = arith::ExtUIOp::create(builder, seed.getType(), a);
    Value product =
        arith::MulIOp::create(builder, left, arith::ExtUIOp::create(builder, seed.getType(), b));
    Value upper = high(product);
    return arith::XOrIOp::create(builder, upper, low(product));
  };
  Value key = keyOf(builder, seed), second = high(key);
  if (position.getType() == seed.getType()) {
    second = step(high(position), second);
    position = low(position);
  }
  Value first = step(position, low(key));
  Value mixed = foldedProduct(first, arith::XOrIOp::create(builder, first, second));
  return foldedProduct(mixed, constantLike(builder, mixed, 0xD256D193));
}

} // namespace luminal::lowering
