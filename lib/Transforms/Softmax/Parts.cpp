// A softmax over concat(s, c) would have its matmul under a condition, and one position too many
// for any tile. So each op is done on each part:
//
//   f(concat(a, b))    =  concat(f(a), f(b))
//   sum(concat(a, b))  =  sum(a) + sum(b), and likewise for a maximum
//
// That needs every user to be pointwise, a reduction along the axis, or a slice that is one part.
#include "Simplify.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <deque>

using namespace mlir;

namespace luminal {
namespace {

/// Each part gets its own copy of the work.
constexpr size_t kMostParts = 4;

class Splitter {
public:
  /// The builder stands before the concatenation.
  Splitter(ConcatOp concat, ImplicitLocOpBuilder &builder, SizeResolver &resolver)
      : concat(concat), axis(concat.getAxis()), builder(builder), resolver(resolver) {
    OpFoldResult start = builder.getIndexAttr(0);
    for (Value input : concat.getInputs()) {
      parts.push_back({start, resolver.getSizes(input), DenseMap<Value, Value>()});
      auto asValue = [&](OpFoldResult size) {
        return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), size);
      };
      start = getAsOpFoldResult(
          builder.createOrFold<arith::AddIOp>(asValue(start), asValue(parts.back().sizes[axis])));
    }
  }

  /// The users at which the parts come together again. Empty if there is another.
  OpSet findEnds(const DenseSet<Operation *> &fixed) {
    OpSet users(concat->user_begin(), concat->user_end()), ends;
    for (size_t next = 0; next < users.size(); ++next) {
      Operation *op = users[next];
      if (fixed.contains(op))
        return {};
      if (isPointwise(op) || keepsSizes(op))
        users.insert_range(op->getUsers());
      else if (llvm::is_contained(reducedAxesOf(op), axis) || findPart(op))
        ends.insert(op);
      else if (!isa<tensor::DimOp>(op))
        return {};
    }
    return llvm::any_of(ends, llvm::IsaPred<MaxReduceOp>) ? ends : OpSet();
  }

  /// The builder stands before `end`.
  void replace(Operation *end) {
    Value whole = end->getOperand(0), result = end->getResult(0), joined;
    if (std::optional<size_t> number = findPart(end))
      return result.replaceAllUsesWith(partOf(whole, *number));
    bool isSum = isa<SumReduceOp>(end);
    Type type = getElementTypeOrSelf(result);
    for (size_t number : llvm::seq(parts.size())) {
      Value part = partOf(whole, number);
      // Partial sums must not round to 16 bits.
      if (isSum && isHalf(elementOf(type)))
        part = castTo(builder, part, builder.getF32Type());
      Value own = isSum ? Value(SumReduceOp::create(builder, part, reducedAxesOf(end)))
                        : MaxReduceOp::create(builder, part, reducedAxesOf(end));
      joined = !joined ? own : isSum ? either(joined, own) : larger(joined, own);
    }
    result.replaceAllUsesWith(castTo(builder, joined, type));
  }

private:
  struct Part {
    OpFoldResult start;
    SmallVector<OpFoldResult> sizes;
    DenseMap<Value, Value> values;
  };

  /// Whether the sizes agree, but perhaps for those along the axis.
  bool agree(ArrayRef<OpFoldResult> a, ArrayRef<OpFoldResult> b) const {
    return a.size() == b.size() && llvm::all_of(llvm::seq(a.size()), [&](size_t each) {
             return std::cmp_equal(each, axis) || isEqualConstantIntOrValue(a[each], b[each]);
           });
  }

  bool keepsSizes(Operation *op) const {
    auto reshape = dyn_cast<ReshapeOp>(op);
    return reshape && reshape.getType() == reshape.getInput().getType() &&
           agree(reshape.getMixedSizes(), parts[0].sizes);
  }

  std::optional<size_t> findPart(ArrayRef<OpFoldResult> starts, ArrayRef<OpFoldResult> sizes) {
    for (auto [number, part] : llvm::enumerate(parts))
      if (agree(sizes, part.sizes) && isEqualConstantIntOrValue(starts[axis], part.start) &&
          isEqualConstantIntOrValue(sizes[axis], part.sizes[axis]))
        return number;
    return std::nullopt;
  }

  std::optional<size_t> findPart(Operation *op) {
    auto slice = dyn_cast<SliceOp>(op);
    if (!slice || llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      return std::nullopt;
    return findPart(slice.getMixedStarts(), slice.getMixedSizes());
  }

  Value partOf(Value whole, size_t number) {
    if (Value known = parts[number].values.lookup(whole))
      return known;
    Value part = makePart(whole, number);
    return parts[number].values[whole] = part;
  }

  Value makePart(Value whole, size_t number) {
    Operation *op = whole.getDefiningOp();
    auto [shape, sizes] = decomposeMixedValues(parts[number].sizes);
    auto type = RankedTensorType::get(shape, getElementTypeOrSelf(whole));
    if (op == concat)
      return concat.getInputs()[number];
    if (op && isPointwise(op)) {
      auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value v) { return partOf(v, number); });
      Operation *copy = builder.clone(*op);
      copy->setOperands(operands);
      copy->getResult(0).setType(type);
      return copy->getResult(0);
    }
    if (op && keepsSizes(op) && agree(resolver.getSizes(op->getOperand(0)), parts[0].sizes))
      return partOf(op->getOperand(0), number);
    if (auto expand = dyn_cast_if_present<ExpandOp>(op);
        expand && !llvm::is_contained(expand.getAxes(), axis))
      return ExpandOp::create(builder, type, expand.getInput(), expand.getAxes(), sizes);
    // The gradient of a slice is a pad.
    if (auto pad = dyn_cast_if_present<PadOp>(op))
      if (auto own = findPart(pad.getMixedLow(), resolver.getSizes(pad.getInput())))
        return *own == number
                   ? Value(pad.getInput())
                   : ExpandOp::create(builder, type, pad.getFill(), ArrayRef<int64_t>(), sizes);
    SmallVector<OpFoldResult> starts(shape.size(), builder.getIndexAttr(0));
    starts[axis] = parts[number].start;
    auto [known, dynamic] = decomposeMixedValues(starts);
    return SliceOp::create(builder, type, whole, dynamic, known,
                           SmallVector<int64_t>(shape.size(), 1), sizes);
  }

  Value either(Value a, Value b) { return AddOp::create(builder, a.getType(), a, b); }

  Value larger(Value a, Value b) {
    Type mask = cast<ShapedType>(a.getType()).clone(builder.getI1Type());
    auto isLess = [&](Value x, Value y) { return LessThanOp::create(builder, mask, x, y); };
    Value takesB = isLess(a, b);
    if (Type type = getElementTypeOrSelf(b); type.isFloat()) {
      auto like = [&](double n) {
        return expandLike(builder, resolver, scalarOf(builder, type, n), b);
      };
      Value isNumber = either(isLess(b, like(INFINITY)), isLess(like(0), b));
      takesB = either(takesB, isLess(isNumber, integerLike(builder, resolver, 1, isNumber)));
    }
    return SelectOp::create(builder, a.getType(), takesB, b, a);
  }

  ConcatOp concat;
  int64_t axis;
  ImplicitLocOpBuilder &builder;
  SizeResolver &resolver;
  SmallVector<Part> parts;
};

} // namespace

void splitConcatenatedScores(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  auto isOfScores = [&](ConcatOp concat) {
    return !fixed.contains(concat) && concat.getInputs().size() <= kMostParts &&
           llvm::none_of(concat.getInputs(), isEmpty) &&
           llvm::any_of(concat.getInputs(), comesFromMatmul);
  };
  if (llvm::none_of(function.getOps<ConcatOp>(), isOfScores))
    return;
  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  SizeResolver resolver(builder);
  std::deque<Splitter> splitters;
  DenseMap<Operation *, Splitter *> ends;
  walkWithSizes(function.front(), builder, resolver, [&](Operation &op) {
    if (auto concat = dyn_cast<ConcatOp>(op); concat && isOfScores(concat))
      for (Operation *end : splitters.emplace_back(concat, builder, resolver).findEnds(fixed))
        ends.try_emplace(end, &splitters.back());
    if (Splitter *splitter = ends.lookup(&op))
      splitter->replace(&op);
  });
  eraseDeadOps(function.front());
}

} // namespace luminal
