#include "Trips.h"

#include "Luminal/Kernel/LiveTiles.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace luminal::tile {

static int64_t stepOf(const Index &bound, int axis) {
  return bound.strideOf(axis).asConstant().value_or(0);
}

bool isWellFormed(LoopAttr loop, KernelOp kernel, int axis) {
  int rank = kernel.getRank();
  int64_t dimensions = rank + (loop.getScalars() ? loop.getScalars().size() : 0);
  return llvm::all_of(
      std::array{loop.getLive(), loop.getFull(), loop.getEdge()}, [&](AffineMap map) {
        return !map ||
               (map.getNumDims() == dimensions && map.getNumSymbols() == kernel.getSizes().size() &&
                llvm::all_of(readMap(map, rank),
                             [&](const Index &bound) { return stepOf(bound, axis) != 0; }));
      });
}

Trips buildTrips(ImplicitLocOpBuilder &builder, KernelOp kernel, LoopAttr loop, int axis,
                 bool peelsEdge, Value count, ArrayRef<Value> operands) {
  auto wide = [&](Value value) {
    return builder.createOrFold<arith::IndexCastOp>(builder.getIndexType(), value);
  };
  auto narrow = [&](Value value) {
    return builder.createOrFold<arith::IndexCastOp>(builder.getI32Type(), value);
  };
  SmallVector<Value> variables(
      kernel.getBody()->getArguments().take_front(kernel.getSizes().size()));
  auto compute = [&](const Index &index) {
    return buildSize(builder, builder.getLoc(), index, variables);
  };
  auto least = [&](Value a, Value b) { return builder.createOrFold<arith::MinSIOp>(a, b); };
  auto most = [&](Value a, Value b) { return builder.createOrFold<arith::MaxSIOp>(a, b); };
  Value zero = compute(0), all = wide(count);
  Value trusted = arith::ConstantIntOp::create(builder, 1, 1);
  auto require = [&](Value variable, int64_t bound) {
    trusted = builder.createOrFold<arith::AndIOp>(
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, variable, compute(bound)),
        trusted);
  };
  for (Value size : variables)
    require(size, kModestNumber);
  int rank = kernel.getRank(), firstTile = kFirstSize + static_cast<int>(variables.size());
  for (Value tile : operands.take_front(rank))
    variables.push_back(tile ? wide(tile) : zero);
  // A scalar may be negative, so it is shifted for one unsigned comparison to bound it.
  for (Value scalar : operands.drop_front(rank)) {
    variables.push_back(arith::AddIOp::create(builder, wide(scalar), compute(kModestNumber)));
    require(variables.back(), 2 * kModestNumber);
  }
  auto asSize = [&](int variable) {
    if (variable >= kFirstOperand && variable < kFirstSize)
      return Index::variable(firstTile + rank + variable - kFirstOperand) - kModestNumber;
    return Index::variable(variable < kFirstOperand ? firstTile + variable : variable);
  };

  // Leaves the tiles from `begin` up to `end` where no result of the map is negative.
  bool startsLate = false;
  auto narrowTo = [&](Value &begin, Value &end, AffineMap map) {
    for (const Index &bound : map ? readMap(map, rank) : std::vector<Index>()) {
      int64_t step = stepOf(bound, axis);
      Index start = Ranges().substitute(bound - Index::variable(axis) * step, asSize);
      Index dividend = step < 0 ? start - step : Index(step - 1) - start;
      Value edge = builder.createOrFold<arith::DivUIOp>(most(compute(dividend), zero),
                                                        compute(std::abs(step)));
      if (step < 0)
        end = least(end, edge);
      else
        begin = most(begin, edge);
      startsLate |= step > 0;
    }
  };
  auto unlessUntrusted = [&](Value value, Value otherwise) {
    return builder.createOrFold<arith::SelectOp>(trusted, value, otherwise);
  };
  auto length = [&](Value begin, Value end) {
    return most(builder.createOrFold<arith::SubIOp>(end, begin), zero);
  };
  Value begin = zero, end = all;
  narrowTo(begin, end, loop.getLive());
  Value firstFull = begin, endOfFull = end;
  narrowTo(firstFull, endOfFull, loop.getFull());
  narrowTo(firstFull, endOfFull, peelsEdge ? loop.getEdge() : AffineMap());
  Trips trips{narrow(unlessUntrusted(length(begin, end), all)),
              narrow(unlessUntrusted(length(firstFull, endOfFull), zero))};
  if (startsLate) {
    trips.first = narrow(unlessUntrusted(least(firstFull, end), zero));
    trips.end = narrow(unlessUntrusted(end, all));
  }
  return trips;
}

Value Trips::tileAt(ImplicitLocOpBuilder &builder, Value counter) const {
  if (!first)
    return counter;
  Value tile = arith::AddIOp::create(builder, first, counter);
  Value wraps = arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, tile, end);
  Value earlier = arith::SubIOp::create(builder, tile, trips);
  return arith::SelectOp::create(builder, wraps, earlier, tile);
}

} // namespace luminal::tile
