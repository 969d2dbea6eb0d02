#include "Indices.h"

#include "Luminal/Dialect/Tile/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace luminal::lowering {

Indices::Indices(Builder &builder, tile::KernelOp kernel, ValueRange sizes, Value thread)
    : builder(builder), schedule(kernel.readSchedule()), thread(thread) {
  for (const Index &extent : tile::readMap(kernel.getExtents(), 0))
    tileCounts.push_back(ranges.ceilDiv(extent, schedule.tile[tileCounts.size()]));
  for (auto [number, size] : llvm::enumerate(sizes))
    variables[kFirstSize + static_cast<int>(number)] = {resize(size, 32), 0};
  if (!thread)
    this->thread = arith::IndexCastOp::create(builder, builder.getI32Type(),
                                              gpu::ThreadIdOp::create(builder, gpu::Dimension::x));
}

Value Indices::isFirstCopy(unsigned distinct) {
  unsigned copies = (schedule.threads() - 1) & ~distinct;
  if (!copies)
    return {};
  return isEqual(builder, arith::AndIOp::create(builder, thread, integer(builder, copies)), 0);
}

Index Indices::define(Value value, int axis, const std::optional<Index> &extent) {
  if (auto constant = getConstantIntValue(value))
    return *constant;
  int next = kFirstOperand + static_cast<int>(variableOf.size());
  auto [entry, isNew] = variableOf.try_emplace({value, axis}, next);
  if (isNew) {
    int depth = 0;
    for (Operation *op = value.getParentBlock()->getParentOp(); op; op = op->getParentOp())
      depth += isa<scf::ForOp>(op);
    variables[next] = {value, depth};
    if (extent)
      ranges.setExtent(next, *extent);
  }
  return Index::variable(entry->second);
}

Index Indices::threadStart(const Layout &layout, int axis) {
  Index start;
  for (int first = 0, length = 1; first < kMaxThreadBits; first += length) {
    AxisBit move = layout[first];
    length = 1;
    if (move.axis != axis)
      continue;
    while (first + length < kMaxThreadBits &&
           layout[first + length] == AxisBit(axis, move.bit + length))
      ++length;
    Value &field = threadFields[{first, length}];
    if (!field) {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointAfterValue(thread);
      Value shifted = builder.createOrFold<arith::ShRUIOp>(thread, integer(builder, first));
      field = arith::AndIOp::create(builder, shifted, integer(builder, (1 << length) - 1));
    }
    start = start + define(field, -1, 1 << length) * (1 << move.bit);
  }
  return start;
}

std::vector<Index> Indices::evaluate(const std::vector<Index> &map, const Layout &layout,
                                     AxisSet axes, const Point &point, ArrayRef<Value> tiles,
                                     ValueRange operands) {
  std::map<int, Index> values;
  for (int axis : axes)
    values[axis] = define(tiles[axis], axis, tileCounts[axis]) * schedule.tile[axis] +
                   threadStart(layout, axis) + point[axis];
  for (auto [number, operand] : llvm::enumerate(operands))
    values[kFirstOperand + static_cast<int>(number)] = define(operand, -1, std::nullopt);
  std::vector<Index> results;
  results.reserve(map.size());
  for (const Index &index : map)
    results.push_back(ranges.substitute(index, [&](int variable) -> std::optional<Index> {
      auto found = values.find(variable);
      return found == values.end() ? std::nullopt : std::optional(found->second);
    }));
  return results;
}

int Indices::depthOf(const Index::Product &product) const {
  int depth = 0;
  for (int variable : Index(product, 1).variables())
    depth = std::max(depth, variables.at(variable).depth);
  return depth;
}

// Sums and products wrap, so only the final value has to fit.
unsigned Indices::widthOf(const Index &index) const {
  return ranges.bounds(index).fitsInt32() ? 32 : 64;
}

Value Indices::resize(Value value, unsigned width) {
  Type type = builder.getIntegerType(width);
  if (value.getType() == type)
    return value;
  return width == 64 ? builder.createOrFold<arith::ExtSIOp>(type, value)
                     : builder.createOrFold<arith::TruncIOp>(type, value);
}

Value Indices::emitQuotient(const Index::Quotient &quotient) {
  unsigned width = std::max(widthOf(quotient.dividend), widthOf(quotient.divisor));
  Value dividend = emit(quotient.dividend, width), one = integer(builder, 1, width);
  // A divisor is zero only where the tensor is empty and the result unused.
  Value divisor = builder.createOrFold<arith::MaxSIOp>(emit(quotient.divisor, width), one);
  if (ranges.bounds(quotient.dividend).low >= 0)
    return arith::DivUIOp::create(builder, dividend, divisor);
  // floor(x / d) = ~(~x / d) for a negative x.
  Value sign = arith::ShRSIOp::create(builder, dividend, integer(builder, width - 1, width));
  Value size = arith::XOrIOp::create(builder, dividend, sign);
  return arith::XOrIOp::create(builder, arith::DivUIOp::create(builder, size, divisor), sign);
}

Value Indices::emitFactor(const Index::Factor &factor, unsigned width) {
  return resize(factor.quotient ? emitQuotient(*factor.quotient) : variables[factor.variable].value,
                width);
}

Value Indices::emitUncached(const Index &index, unsigned width) {
  if (auto constant = index.asConstant())
    return integer(builder, *constant, width);
  if (index.terms().size() == 1) {
    const auto &[product, coefficient] = *index.terms().begin();
    if (coefficient == 1 && product.size() == 1)
      return emitFactor(product[0], width);
    Value term = integer(builder, coefficient, width);
    for (const Index::Factor &factor : product)
      term = builder.createOrFold<arith::MulIOp>(emit(Index({factor}, 1), width), term);
    return term;
  }
  // The constant is added last, and before it the term that changes most often.
  auto order = [&](const auto &term) { return term.first.empty() ? INT_MAX : depthOf(term.first); };
  const auto &[product, coefficient] = *std::ranges::max_element(index.terms(), {}, order);
  Index last(product, coefficient);
  Value rest = emit(index - last, width);
  return arith::AddIOp::create(builder, rest, emit(last, width));
}

Value Indices::emit(const Index &index, unsigned width) {
  std::pair key(index, width);
  for (const auto &scope : emitted)
    if (auto found = scope.find(key); found != scope.end())
      return found->second;
  bool narrowSuffices = width == 64 && widthOf(index) == 32;
  Value value = narrowSuffices ? resize(emit(index, 32), 64) : emitUncached(index, width);
  return emitted.back()[key] = value;
}

Value Indices::emitHolds(ArrayRef<Index> conditions) {
  Value all;
  auto open =
      llvm::filter_to_vector(conditions, [&](const Index &c) { return ranges.bounds(c).low < 0; });
  while (!open.empty()) {
    Index condition = open.pop_back_val();
    // Both ends of a range take one unsigned comparison.
    auto *opposite = llvm::find_if(
        open, [&](const Index &other) { return (condition + other).asConstant() >= 0; });
    if (opposite != open.end()) {
      Index length = condition + *opposite;
      unsigned width = std::max(widthOf(condition), widthOf(length));
      Value left = emit(condition, width);
      all = both(builder, all,
                 builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ule, left,
                                                     emit(length, width)));
      open.erase(opposite);
      continue;
    }
    Index least = -condition.constantTerm(), varying = condition + least;
    unsigned width = std::max(widthOf(varying), widthOf(least));
    Value left = emit(varying, width);
    all = both(
        builder, all,
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sge, left, emit(least, width)));
  }
  return all;
}

Value Indices::emitAddress(Value base, const Index &offset, int elementBytes) {
  std::map<int, Index> parts;
  for (const auto &[product, coefficient] : offset.terms()) {
    Index &part = parts[product.empty() ? INT_MAX : depthOf(product)];
    part = part + Index(product, coefficient);
  }
  Type element = builder.getIntegerType(8 * elementBytes);
  for (const auto &entry : parts)
    base = advance(builder, base, emit(entry.second, 64), element);
  return base;
}

} // namespace luminal::lowering
