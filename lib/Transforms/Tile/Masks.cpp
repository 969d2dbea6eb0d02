#include "Masks.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal::tile {
namespace {

/// Integers wrap, and inequalities do not. The two agree while run-time numbers are smaller than
/// this. A loop that meets a larger one visits every tile, and masks each.
constexpr int64_t kModest = int64_t{1} << 28;
/// How deep a comparison's arithmetic is followed, and how many of a loop's are looked at.
constexpr int kDeepest = 8, kMostComparisons = 16;

bool fitsWidth(Interval range, unsigned width) {
  return width > 1 && llvm::isIntN(std::min(width, 48U), range.low) &&
         llvm::isIntN(std::min(width, 48U), range.high);
}

/// Whether `buildSize`, whose divisions are unsigned, can compute it.
bool dividesOnlyCounts(const Index &index, const Ranges &ranges) {
  for (const auto &term : index.terms())
    for (const Index::Factor &factor : term.first)
      if (const auto &quotient = factor.quotient;
          quotient &&
          (!quotient->divisor.asConstant() || ranges.bounds(quotient->dividend).low < 0 ||
           !dividesOnlyCounts(quotient->dividend, ranges)))
        return false;
  return true;
}

} // namespace

LoopMasks::LoopMasks(KernelOp kernel, int axis, AxisSet known)
    : kernel(kernel), schedule(kernel.readSchedule()), axis(axis), known(known),
      firstVariable(kFirstSize + static_cast<int>(kernel.getSizes().size())),
      extents(readMap(kernel.getExtents(), 0)) {
  for (int size = kFirstSize; size < firstVariable; ++size) {
    whole.setExtent(size, kModest);
    inTile.setExtent(size, kModest);
  }
  for (int each = 0; each < kernel.getRank(); ++each) {
    // A grid axis may have one tile where it has no position.
    Index count = whole.ceilDiv(extents[each] + !extents[each].asConstant(), schedule.tile[each]);
    whole.setExtent(each, count * schedule.tile[each]);
    inTile.setExtent(each, schedule.tile[each]);
    inTile.setExtent(tileVariable(each), count);
  }
}

std::optional<Index> LoopMasks::linearFormOf(Value value, function_ref<bool(Value)> isScalar,
                                             int depth) {
  value = stripExpand(value);
  Operation *op = value.getDefiningOp();
  Type type = getElementTypeOrSelf(value);
  if (!op || !type.isInteger() || depth == kDeepest)
    return std::nullopt;
  auto operand = [&](int i) { return linearFormOf(op->getOperand(i), isScalar, depth + 1); };
  std::optional<Index> form;
  if (APInt number; matchPattern(op, m_ConstantInt(&number))) {
    form = number.getSExtValue();
  } else if (auto position = dyn_cast<PositionOp>(op); position && position.getIndices().empty()) {
    form = readMap(position)[0];
  } else if (type.getIntOrFloatBitWidth() >= 32 && isScalar(value)) {
    scalarValues.insert(value);
    int variable = tileVariable(kernel.getRank()) +
                   static_cast<int>(llvm::find(scalarValues, value) - scalarValues.begin());
    whole.setExtent(variable, 2 * kModest);
    inTile.setExtent(variable, 2 * kModest);
    form = Index::variable(variable) - kModest;
  } else if (isa<CastOp>(op)) {
    form = operand(0);
  } else if (isa<AddOp, MulOp>(op)) {
    std::optional<Index> lhs = operand(0), rhs = operand(1);
    if (lhs && rhs && isa<AddOp>(op))
      form = *lhs + *rhs;
    else if (lhs && rhs && (lhs->asConstant() || rhs->asConstant()) &&
             whole.bounds(*lhs).fitsInt32() && whole.bounds(*rhs).fitsInt32())
      form = *lhs * *rhs;
  }
  return form && fitsWidth(whole.bounds(*form), type.getIntOrFloatBitWidth()) ? form : std::nullopt;
}

void LoopMasks::findComparisons(ArrayRef<Operation *> reductions,
                                function_ref<bool(Value)> isScalar) {
  SetVector<Operation *> graph;
  for (Operation *reduction : reductions)
    (void)getBackwardSlice(reduction, &graph);
  int tried = 0;
  for (Operation *op : graph) {
    if (!isa<LessThanOp, HoldsOp>(op) || !axesOf(op->getResult(0)).contains(axis) ||
        ++tried > kMostComparisons)
      continue;
    Value comparison = op->getResult(0);
    if (auto holds = dyn_cast<HoldsOp>(op)) {
      if (holds.getIndices().empty() && leavesTotals(reductions, comparison, false) &&
          llvm::all_of(readMap(holds), [&](const Index &margin) { return add(margin); }))
        comparisons[comparison] = true;
      continue;
    }
    bool passing = leavesTotals(reductions, comparison, false);
    if (!passing && !leavesTotals(reductions, comparison, true))
      continue;
    std::optional<Index> lhs = linearFormOf(op->getOperand(0), isScalar);
    std::optional<Index> rhs = linearFormOf(op->getOperand(1), isScalar);
    if (lhs && rhs && add(passing ? *rhs - *lhs - 1 : *lhs - *rhs))
      comparisons[comparison] = passing;
  }
}

std::optional<bool> LoopMasks::passingValueOf(Value comparison) const {
  auto found = comparisons.find(comparison);
  return found == comparisons.end() ? std::nullopt : std::optional(found->second);
}

bool LoopMasks::add(const Index &margin) {
  if (!known.with(axis).includes(margin.axes()) || !fitsWidth(whole.bounds(margin), 64))
    return false;
  Index tiled = inTile.substitute(margin, [&](int variable) -> std::optional<Index> {
    if (variable >= kFirstOperand)
      return std::nullopt;
    return Index::variable(tileVariable(variable)) * schedule.tile[variable] +
           Index::variable(variable);
  });
  int64_t step = tiled.strideOf(tileVariable(axis)).asConstant().value_or(0);
  Index rest = tiled - Index::variable(tileVariable(axis)) * step, start;
  if (step == 0 || rest.variables().contains(tileVariable(axis)))
    return false;
  // Where a quotient changes within a tile, the tile's place tells nothing: keep only the numbers.
  bool isMixed = llvm::any_of(rest.terms(), [](const auto &term) {
    Index alone(term.first, 1);
    return alone.countQuotients() > 0 && !alone.axes().empty();
  });
  for (const auto &[product, coefficient] : rest.terms()) {
    Index term(product, coefficient);
    std::set<int> variables = term.variables();
    bool hasTile = variables.lower_bound(firstVariable) !=
                   variables.lower_bound(tileVariable(kernel.getRank()));
    if (term.axes().empty() && !(isMixed && hasTile))
      start = start + term;
  }
  if (!dividesOnlyCounts(start, inTile))
    return false;
  margins.push_back({step, start, inTile.bounds(rest - start)});
  return true;
}

AxisSet LoopMasks::axes() const {
  AxisSet found;
  for (const Margin &margin : margins)
    for (int other : known)
      if (margin.start.variables().contains(tileVariable(other)))
        found.insert(other);
  for (Value scalar : scalarValues)
    found |= axesOf(scalar);
  return found;
}

AxisSet LoopMasks::growingAxes() const {
  AxisSet found;
  for (int other : known) {
    int64_t growth = 0;
    for (const Margin &margin : margins)
      growth += margin.start.strideOf(tileVariable(other)).asConstant().value_or(0);
    if (growth > 0)
      found.insert(other);
  }
  return found;
}

LoopMasks::Trips LoopMasks::build(ImplicitLocOpBuilder &builder, Value count, ArrayRef<Value> tiles,
                                  ValueRange numbers) {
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
    require(size, kModest);
  for (Value tile : tiles)
    variables.push_back(tile ? wide(tile) : zero);
  for (Value number : numbers) {
    variables.push_back(arith::AddIOp::create(builder, wide(number), compute(kModest)));
    require(variables.back(), 2 * kModest);
  }

  // The tiles from `begin` up to `end` have, at that end of the spread, no negative margin.
  auto narrowTo = [&](Value begin, Value end, int64_t Interval::*side) {
    for (const Margin &margin : margins) {
      Index start = margin.start + margin.spread.*side;
      Index dividend = margin.step < 0 ? start - margin.step : Index(margin.step - 1) - start;
      Value edge = builder.createOrFold<arith::DivUIOp>(most(compute(dividend), zero),
                                                        compute(std::abs(margin.step)));
      if (margin.step < 0)
        end = least(end, edge);
      else
        begin = most(begin, edge);
    }
    return std::pair(begin, end);
  };
  auto unlessUntrusted = [&](Value value, Value otherwise) {
    return builder.createOrFold<arith::SelectOp>(trusted, value, otherwise);
  };
  auto length = [&](Value begin, Value end) {
    return most(builder.createOrFold<arith::SubIOp>(end, begin), zero);
  };
  auto [begin, end] = narrowTo(zero, all, &Interval::high);
  auto [firstFull, endOfFull] = narrowTo(begin, end, &Interval::low);
  Trips trips{narrow(unlessUntrusted(length(begin, end), all)),
              narrow(unlessUntrusted(length(firstFull, endOfFull), zero))};
  if (llvm::any_of(margins, [](const Margin &margin) { return margin.step > 0; })) {
    trips.first = narrow(unlessUntrusted(least(firstFull, end), zero));
    trips.end = narrow(unlessUntrusted(end, all));
  }
  return trips;
}

Value LoopMasks::Trips::tileAt(ImplicitLocOpBuilder &builder, Value counter) const {
  if (!first)
    return counter;
  Value tile = arith::AddIOp::create(builder, first, counter);
  Value wraps = arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, tile, end);
  Value earlier = arith::SubIOp::create(builder, tile, trips);
  return arith::SelectOp::create(builder, wraps, earlier, tile);
}

} // namespace luminal::tile
