#include "Scores.h"

#include "Luminal/Kernel/Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal {

SmallVector<Operation *> inOrder(OpSet ops) {
  SmallVector<Operation *> ordered(ops.takeVector());
  llvm::sort(ordered, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ordered;
}

double estimateElements(Value tensor) {
  double elements = 1;
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape())
    elements *= ShapedType::isDynamic(size) ? Kernel::kTypicalSize : static_cast<double>(size);
  return elements;
}

MulOp termsOfContraction(Operation *op) {
  auto terms = isa<SumReduceOp>(op) ? op->getOperand(0).getDefiningOp<MulOp>() : MulOp();
  bool repeats = terms && !terms.getExact() && terms->hasOneUse() &&
                 llvm::all_of(terms->getOperands(), [](Value factor) {
                   return factor.getDefiningOp<ExpandOp>() && !splatOf(factor);
                 });
  return repeats ? terms : MulOp();
}

bool keepsOrZeroes(OpOperand &operand) {
  Operation *op = operand.getOwner();
  unsigned number = operand.getOperandNumber();
  if (isa<SelectOp>(op))
    return number > 0 && numberIn(op->getOperand(3 - number)).value_or(APFloat(1.0)).isZero();
  return isWidening(op) || op->hasAttr(mayStayWideAttrName);
}

SmallVector<AddOp> findDifferences(MaxReduceOp maximum) {
  SmallVector<AddOp> differences;
  for (SmallVector<std::pair<Value, bool>> pending{{maximum, false}}; !pending.empty();) {
    auto [value, isNegated] = pending.pop_back_val();
    for (Operation *user : value.getUsers())
      if (std::optional<WithNumber> scaled = asScaled(user); scaled && scaled->number == -1)
        pending.emplace_back(user->getResult(0), !isNegated);
      else if (isa<ExpandOp, ReshapeOp>(user))
        pending.emplace_back(user->getResult(0), isNegated);
      else if (isa<AddOp>(user) && isNegated &&
               llvm::is_contained(user->getOperands(), maximum.getInput()))
        differences.push_back(cast<AddOp>(user));
  }
  return differences;
}

void markDifference(AddOp copy, bool areScoresFirst) {
  if (!areScoresFirst)
    copy->setOperands({copy.getRhs(), copy.getLhs()});
  copy->setDiscardableAttr(lessMaximumAttrName, UnitAttr::get(copy.getContext()));
  OpSet weights(copy->user_begin(), copy->user_end());
  for (size_t next = 0; next < weights.size(); ++next) {
    Operation *op = weights[next];
    if (isa<Exp2Op, MulOp, SelectOp>(op) || rearranges(op))
      weights.insert_range(op->getUsers());
    else if (isa<CastOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isF32() &&
             isHalf(elementOf(op->getResult(0).getType())))
      op->setDiscardableAttr(mayStayWideAttrName, UnitAttr::get(copy.getContext()));
  }
}

SmallVector<Operation *> findScoreOps(Value scores, function_ref<bool(Operation *)> isTaken) {
  OpSet ops, last;
  auto visit = [&](Value value, OpSet &into) {
    Operation *op = value.getDefiningOp();
    if (isLuminalOp(op) && !isa<MaxReduceOp, ScatterOp>(op) && isTaken(op))
      into.insert(op);
  };
  visit(scores, ops);
  for (size_t next = 0; next < ops.size(); ++next)
    if (MulOp terms = termsOfContraction(ops[next]))
      last.insert(terms);
    else if (!isa<SumReduceOp>(ops[next]))
      for (Value operand : ops[next]->getOperands())
        visit(operand, ops);
  ops.insert_range(last);
  return inOrder(std::move(ops));
}

bool comesFromMatmul(Value scores) {
  // Keeps the time linear in the graph.
  constexpr size_t kMostOps = 128;
  size_t count = 0;
  auto isTaken = [&](Operation *op) { return !isa<ExpandOp>(op) && ++count < kMostOps; };
  return llvm::any_of(findScoreOps(scores, isTaken), termsOfContraction);
}

namespace {

bool hasHalves(Value value) {
  return isa<TensorType>(value.getType()) && isHalf(elementOf(value.getType()));
}

/// Whether it only rounds a 16-bit value times a number, which a softmax may keep wide.
bool endsScaling(CastOp narrowing) {
  std::optional<WithNumber> scaled = asScaled(narrowing.getInput().getDefiningOp());
  auto widening = scaled ? scaled->tensor.getDefiningOp<CastOp>() : CastOp();
  return widening && !narrowing.getBits() && widening.getInput().getType() == narrowing.getType() &&
         getElementTypeOrSelf(widening).isF32();
}

class Widener {
public:
  explicit Widener(Operation *first) : builder(first->getLoc(), first) {}

  void run(ArrayRef<Operation *> ops) {
    for (Operation *op : ops) {
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      if (Value wide = hasHalves(op->getResult(0)) ? twinOf(op) : Value())
        twins[op->getResult(0)] = wide;
    }
    for (auto [narrow, wide] : twins)
      replace(narrow, wide);
  }

private:
  Value twinOf(Operation *op) {
    if (auto cast = dyn_cast<CastOp>(op))
      return cast->hasAttr(mayStayWideAttrName) || endsScaling(cast) ? cast.getInput() : Value();
    // An exact quotient always rounds, and an op that only moves elements never does.
    auto isExact = [](Operation *each) { return isa<MulOp>(each) && cast<MulOp>(each).getExact(); };
    bool computes = (isPointwise(op) && !isa<SelectOp, ContiguousOp>(op)) || isa<SumReduceOp>(op);
    if (isExact(op) || (isa<RecipOp>(op) && llvm::any_of(op->getUsers(), isExact)) ||
        !(computes || llvm::any_of(op->getOperands(), [&](Value v) { return twins.contains(v); })))
      return {};
    return cloneWide(op);
  }

  Value cloneWide(Operation *op) {
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value v) { return hasHalves(v) ? widened(v) : v; });
    Operation *twin = builder.clone(*op);
    twin->setOperands(operands);
    Value result = twin->getResult(0);
    result.setType(cast<ShapedType>(result.getType()).clone(builder.getF32Type()));
    return result;
  }

  /// An expand stays outermost, where a matmul or a number is looked for.
  Value widened(Value value) {
    if (Value twin = twins.lookup(value))
      return twin;
    if (auto expand = value.getDefiningOp<ExpandOp>())
      return cloneWide(expand);
    auto type = cast<ShapedType>(value.getType()).clone(builder.getF32Type());
    if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number)))
      return arith::ConstantOp::create(builder,
                                       DenseElementsAttr::get(type, number.convertToFloat()));
    return castTo(builder, value, builder.getF32Type());
  }

  void replace(Value narrow, Value wide) {
    builder.setInsertionPoint(narrow.getDefiningOp());
    builder.setLoc(narrow.getLoc());
    // What meets a maximum of the rounded values must be rounded too.
    bool isUnderMaximum = llvm::any_of(narrow.getUsers(), llvm::IsaPred<MaxReduceOp>);
    for (Operation *user : llvm::to_vector(narrow.getUsers()))
      if (!isUnderMaximum && isa<CastOp>(user) && user->getResult(0).getType() == wide.getType())
        user->getResult(0).replaceAllUsesWith(wide);
    narrow.replaceAllUsesWith(castTo(builder, wide, getElementTypeOrSelf(narrow)));
  }

  ImplicitLocOpBuilder builder;
  llvm::MapVector<Value, Value> twins;
};

} // namespace

void widenScores(ArrayRef<Operation *> ops) {
  if (!ops.empty())
    Widener(ops.front()).run(ops);
}

} // namespace luminal
