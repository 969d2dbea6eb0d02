// Philox-2x32 with seven rounds (Salmon, Moraes, Dror and Shaw, 2011).
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

constexpr int kRounds = 7;
constexpr uint32_t kMultiplier = 0xD256D193, kKeyStep = 0x9E3779B9;

/// The two words for a counter of 32 or 64 bits.
static std::array<Value, 2> philox(Builder &builder, Value seed, Value counter) {
  Type word = builder.getI32Type();
  auto low = [&](Value both) -> Value { return arith::TruncIOp::create(builder, word, both); };
  auto high = [&](Value both) {
    return low(arith::ShRUIOp::create(builder, both, integer(builder, 32, 64)));
  };
  Value key = low(seed), left = counter, right = high(seed);
  if (counter.getType() != word) {
    left = low(counter);
    right = arith::AddIOp::create(builder, right, high(counter));
  }
  for (uint32_t round = 0; round < kRounds; ++round) {
    Value product =
        arith::MulIOp::create(builder, arith::ExtUIOp::create(builder, seed.getType(), left),
                              integer(builder, kMultiplier, 64));
    Value own = arith::AddIOp::create(builder, key,
                                      integer(builder, static_cast<int32_t>(round * kKeyStep)));
    left =
        arith::XOrIOp::create(builder, high(product), arith::XOrIOp::create(builder, right, own));
    right = low(product);
  }
  return {left, right};
}

Value Thread::randomBits(PhiloxOp op, const Point &point) {
  unsigned width = getElementTypeOrSelf(op.getPosition()).getIntOrFloatBitWidth();
  Value counter, parity;
  // As an index, a position shows which of a thread's elements share a counter.
  if (auto position = stripExpand(op.getPosition()).getDefiningOp<PositionOp>()) {
    Index index = evaluate(position, point)[0];
    counter = indices.emit(indices.known().floorDiv(index, 2), width);
    parity = indices.emit(indices.known().mod(index, 2), width);
  } else {
    Value whole = element(op.getPosition(), point), one = integer(builder, 1, width);
    counter = arith::ShRUIOp::create(builder, whole, one);
    parity = arith::AndIOp::create(builder, whole, one);
  }
  auto [entry, isNew] = randomWords.try_emplace({op, counter});
  if (isNew)
    entry->second = philox(builder, element(op.getSeed(), point), counter);
  Value isEven = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, parity,
                                                     integer(builder, 0, width));
  return builder.createOrFold<arith::SelectOp>(isEven, entry->second[0], entry->second[1]);
}

} // namespace luminal::lowering
