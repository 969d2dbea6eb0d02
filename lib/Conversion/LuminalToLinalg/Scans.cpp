// Prefix sums in linear work.
//
// The sum over j of select(j < bound, term(j), 0) is totals[bound], where totals[n] is the sum of
// the first n terms. The bound may be any integer that does not depend on j, and one table serves
// every axis that the terms do not depend on.
#include "Reductions.h"
#include "Tensors.h"
#include "Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal::cpu {
namespace {

/// Marks the loops along which the elements may differ.
void markLoops(const Graph &graph, View view, llvm::SmallBitVector &loops) {
  view = lookThrough(graph, view);
  SmallVector<Value> pending{view.tensor};
  DenseSet<Value> seen{view.tensor};
  while (!pending.empty()) {
    view.tensor = pending.pop_back_val();
    Operation *op = view.producer(graph);
    if (SplatElementsAttr splat; matchPattern(view.tensor, m_Constant(&splat)))
      continue;
    if (op && isPointwise(op)) {
      for (Value operand : op->getOperands())
        if (seen.insert(operand).second)
          pending.push_back(operand);
    } else if (lookThrough(graph, view).tensor != view.tensor) {
      markLoops(graph, view, loops);
    } else {
      auto iota = dyn_cast_if_present<IotaOp>(op);
      for (size_t loop = 0; loop < loops.size(); ++loop)
        if (iota ? view.position[iota.getAxis()].isFunctionOfDim(loop) : view.movesAlong(loop))
          loops.set(loop);
    }
  }
}

/// The one number that fills the tensor, if it is a constant.
Attribute constantOf(const Graph &graph, Value tensor) {
  SplatElementsAttr splat;
  return matchPattern(lookThrough(graph, View::whole(tensor)).tensor, m_Constant(&splat))
             ? splat.getSplatValue<Attribute>()
             : Attribute();
}

/// Whether the reduction's total stays as it is when it meets this number.
bool isNeutral(Operation *reduction, Attribute number) {
  bool isSum = isa<SumReduceOp>(reduction);
  if (auto real = dyn_cast_if_present<FloatAttr>(number))
    return isSum ? real.getValue().isZero() : real.getValue().isNegInfinity();
  auto integer = dyn_cast_if_present<IntegerAttr>(number);
  if (!integer)
    return false;
  return isSum || integer.getType().isInteger(1) ? integer.getValue().isZero()
                                                 : integer.getValue().isMinSignedValue();
}

/// The operand of a logical not, which is written `mask < true` or `select(mask, false, true)`.
Value negated(const Graph &graph, Operation *op) {
  auto is = [&](Value mask, bool value) {
    return constantOf(graph, mask) == BoolAttr::get(op->getContext(), value);
  };
  if (auto less = dyn_cast_if_present<LessThanOp>(op); less && is(less.getRhs(), true))
    return less.getLhs();
  auto select = dyn_cast_if_present<SelectOp>(op);
  return select && is(select.getOnTrue(), false) && is(select.getOnFalse(), true) ? select.getMask()
                                                                                  : Value();
}

struct Scan {
  Value terms;
  /// Where the terms are cut in two: at the bound, or just after it.
  View bound;
  bool cutsAfter = false;
  /// Which of the two parts is reduced.
  bool keepsFirst = false;
  /// The axes that the table has.
  llvm::SmallBitVector tableAxes;
};

std::optional<Scan> findScan(const Graph &graph, Operation *op, int64_t axis) {
  View input = View::whole(op->getOperand(0));
  ArrayRef<int64_t> shape = cast<ShapedType>(input.tensor.getType()).getShape();
  auto select = dyn_cast_if_present<SelectOp>(input.producer(graph));
  if (!select)
    return std::nullopt;
  bool keptIf = isNeutral(op, constantOf(graph, select.getOnFalse()));
  if (!keptIf && !isNeutral(op, constantOf(graph, select.getOnTrue())))
    return std::nullopt;
  Scan scan{.terms = keptIf ? select.getOnTrue() : select.getOnFalse()};

  View mask = lookThrough(graph, View::whole(select.getMask()));
  while (Value inner = negated(graph, mask.producer(graph))) {
    mask = lookThrough(graph, {inner, mask.position});
    keptIf = !keptIf;
  }
  auto less = dyn_cast_if_present<LessThanOp>(mask.producer(graph));
  if (!less)
    return std::nullopt;
  auto isPosition = [&](Value side) {
    View view = lookThrough(graph, {side, mask.position});
    auto iota = view.tensor.getDefiningOp<IotaOp>();
    Type type = getElementTypeOrSelf(side);
    return iota && view.position[iota.getAxis()] == input.position[axis] &&
           (type.isInteger(64) || (type.isInteger(32) && shape[axis] <= INT32_MAX));
  };
  scan.cutsAfter = !isPosition(less.getLhs());
  if (scan.cutsAfter && !isPosition(less.getRhs()))
    return std::nullopt;
  scan.bound = {scan.cutsAfter ? less.getLhs() : less.getRhs(), mask.position};
  scan.keepsFirst = keptIf != scan.cutsAfter;

  llvm::SmallBitVector boundAxes(shape.size());
  markLoops(graph, scan.bound, boundAxes);
  scan.tableAxes.resize(shape.size());
  scan.tableAxes.set(axis);
  markLoops(graph, View::whole(scan.terms), scan.tableAxes);
  // Then the table is about as large as the result.
  auto paysForTable = [&](int64_t other) {
    return !scan.tableAxes[other] && shape[other] != 1 &&
           (ShapedType::isDynamic(shape[other]) || shape[other] >= shape[axis] / 2);
  };
  if (boundAxes[axis] ||
      !llvm::all_of(mask.position, llvm::IsaPred<AffineDimExpr, AffineConstantExpr>) ||
      llvm::none_of(llvm::seq(std::ssize(shape)), paysForTable))
    return std::nullopt;
  return scan;
}

/// Along `axis`, entry n is the total of the first n terms, or else of the last n.
Value runningResults(Builder &builder, const Graph &graph, Operation *op, int64_t axis,
                     const Scan &scan) {
  Value one = arith::ConstantIndexOp::create(builder, 1);
  SmallVector<Value> sizes = graph.at(op->getOperand(0)).sizes;
  SmallVector<int64_t> shape(cast<ShapedType>(scan.terms.getType()).getShape());
  for (size_t other = 0; other < sizes.size(); ++other)
    if (!scan.tableAxes[other]) {
      sizes[other] = one;
      shape[other] = 1;
    }
  SmallVector<Value> tableSizes = sizes;
  tableSizes[axis] = add(builder, sizes[axis], one);
  shape[axis] += ShapedType::isDynamic(shape[axis]) ? 0 : 1;
  Type type = accumulatorType(op);
  Value table = generate(builder, RankedTensorType::get(shape, type), tableSizes,
                         [&](ValueRange) { return emptyAccumulator(builder, op); });

  return foldOver(builder, sizes, table, [&](ValueRange position, Value totals) -> Value {
    SmallVector<Value> next = position, source = position;
    next[axis] = add(builder, position[axis], one);
    if (!scan.keepsFirst)
      source[axis] = arith::SubIOp::create(builder, sizes[axis], next[axis]);
    Value term = ElementsAt(builder, graph, source).get(scan.terms, type);
    Value total = addTerm(builder, op, tensor::ExtractOp::create(builder, totals, position), term);
    return tensor::InsertOp::create(builder, total, totals, next);
  });
}

} // namespace

Value lowerScan(Builder &builder, const Graph &graph, Operation *op) {
  ArrayRef<int64_t> axes =
      isa<SumReduceOp>(op) ? cast<SumReduceOp>(op).getAxes() : cast<MaxReduceOp>(op).getAxes();
  int64_t axis = axes.front();
  std::optional<Scan> scan = axes.size() == 1 ? findScan(graph, op, axis) : std::nullopt;
  if (!scan)
    return {};
  Value totals = runningResults(builder, graph, op, axis, *scan);

  const Node &result = graph.at(op->getResult(0));
  auto type = cast<RankedTensorType>(op->getResult(0).getType()).clone(result.heldType);
  return generate(builder, type, result.sizes, [&](ValueRange resultPosition) {
    Value origin = arith::ConstantIndexOp::create(builder, 0);
    SmallVector<Value> position = resultPosition;
    position.insert(position.begin() + axis, origin);
    auto boundPosition = llvm::map_to_vector(scan->bound.position, [&](AffineExpr along) {
      auto loop = dyn_cast<AffineDimExpr>(along);
      return loop ? position[loop.getPosition()] : origin;
    });
    Value bound = arith::IndexCastOp::create(
        builder, builder.getIndexType(),
        ElementsAt(builder, graph, boundPosition).get(scan->bound.tensor));
    Value size = graph.at(op->getOperand(0)).sizes[axis];
    // Clamped before it is raised, so that it cannot wrap.
    Value cut = add(builder, arith::MinSIOp::create(builder, bound, size),
                    arith::ConstantIndexOp::create(builder, scan->cutsAfter ? 1 : 0));
    cut = maximum(builder, arith::MinSIOp::create(builder, cut, size), origin);
    position[axis] = scan->keepsFirst ? cut : arith::SubIOp::create(builder, size, cut);
    for (auto [other, coordinate] : llvm::enumerate(position))
      if (!scan->tableAxes[other])
        coordinate = origin;
    return convert(builder, tensor::ExtractOp::create(builder, totals, position), result.heldType);
  });
}

} // namespace luminal::cpu
