// The conditions on sizes that verifiers must leave to run time, as `cf.assert`s.
#include "Prepare.h"

#include "Luminal/Dialect/Luminal/Luminal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace luminal;
using Predicate = arith::CmpIPredicate;

namespace {

/// Visits a function's ops in order, and puts each one's checks before it.
class SizeChecker {
public:
  explicit SizeChecker(func::FuncOp function)
      : function(function), builder(function.getLoc(), function.getContext()), sizes(builder) {}

  LogicalResult run() {
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      current = &op;
      builder.setInsertionPoint(&op);
      builder.setLoc(op.getLoc());
      if (auto dim = dyn_cast<tensor::DimOp>(op)) {
        if (failed(resolve(dim)))
          return failure();
      } else if (isa<arith::ArithDialect>(op.getDialect())) {
        checkDivision(&op);
        foldInPlace(&op);
      } else if (isLuminalOp(&op)) {
        checkTensorOp(&op);
        for (Value result : op.getResults())
          checkElementCount(result);
      } else if (isa<func::ReturnOp>(op)) {
        checkDonations();
      }
    }
    return success();
  }

private:
  Value value(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), size);
  }
  Value number(int64_t n) { return arith::ConstantIndexOp::create(builder, n); }

  template <typename Op>
  Value compute(OpFoldResult a, OpFoldResult b) {
    Value lhs = value(a);
    return builder.createOrFold<Op>(lhs, value(b));
  }
  Value compare(Predicate predicate, OpFoldResult a, OpFoldResult b) {
    Value lhs = value(a);
    return builder.createOrFold<arith::CmpIOp>(predicate, lhs, value(b));
  }

  void require(Value condition, const Twine &message) {
    if (!matchPattern(condition, m_One()))
      cf::AssertOp::create(builder, condition,
                           (current->getName().getStringRef() + ": " + message).str());
  }
  void requireEqual(OpFoldResult a, OpFoldResult b, const Twine &message) {
    if (!isEqualConstantIntOrValue(a, b))
      require(compare(Predicate::eq, a, b), message);
  }
  void requireNotNegative(ArrayRef<OpFoldResult> entries, StringRef what) {
    for (auto [axis, entry] : llvm::enumerate(entries))
      if (auto given = dyn_cast<Value>(entry); given && !given.getDefiningOp<tensor::DimOp>())
        require(compare(Predicate::sge, given, number(0)),
                "the " + what + " of axis " + Twine(axis) + " must not be negative");
  }

  Value elementCount(Value tensor) {
    if (auto type = cast<ShapedType>(tensor.getType()); type.hasStaticShape())
      return number(type.getNumElements());
    Value count = number(1);
    for (OpFoldResult size : sizes.getSizes(tensor))
      count = compute<arith::MulIOp>(count, size);
    return count;
  }

  LogicalResult resolve(tensor::DimOp dim) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    int64_t rank = dim.getSource().getType().getRank();
    if (!axis || *axis < 0 || *axis >= rank)
      return emitError(dim.getLoc()) << "tensor.dim needs a constant axis, from 0 up to but not "
                                     << "including the rank, " << rank;
    dim.replaceAllUsesWith(value(sizes.getSize(dim.getSource(), *axis)));
    return success();
  }

  /// Lets a later `tensor.dim` see an axis that was computed from constants.
  void foldInPlace(Operation *op) {
    SmallVector<Value> folded;
    if (!isa<arith::ConstantOp>(op) && succeeded(builder.tryFold(op, folded)) && !folded.empty())
      op->replaceAllUsesWith(folded);
  }

  /// A host's division traps on these operands.
  void checkDivision(Operation *op) {
    bool isSigned =
        isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp, arith::RemSIOp>(op);
    if (!isSigned && !isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op))
      return;
    Type type = op->getResult(0).getType();
    unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    auto operandIsNot = [&](unsigned operand, const APInt &bits) {
      Value constant = arith::ConstantOp::create(builder, builder.getIntegerAttr(type, bits));
      return compare(Predicate::ne, op->getOperand(operand), constant);
    };
    require(operandIsNot(1, APInt::getZero(width)), "the divisor must not be 0");
    if (isSigned) {
      Value notLowest = operandIsNot(0, APInt::getSignedMinValue(width));
      require(compute<arith::OrIOp>(notLowest, operandIsNot(1, APInt::getAllOnes(width))),
              "the quotient must not overflow");
    }
  }

  /// The run-time half of `isLuminalTensor`: with it, no product of sizes wraps around. Only ops
  /// that can give more elements than an operand has are checked.
  void checkElementCount(Value tensor) {
    // This also fills the resolver's memory in order, which keeps its recursion shallow.
    SmallVector<OpFoldResult> shape = sizes.getSizes(tensor);
    if (cast<ShapedType>(tensor.getType()).hasStaticShape() ||
        !isa<IotaOp, RandomOp, ExpandOp, ReshapeOp, PadOp, WindowOp, ConcatOp, GatherOp>(current))
      return;
    int64_t limit = (int64_t{1} << 60) - 1;
    SmallVector<Value> factors;
    for (OpFoldResult size : shape) {
      if (std::optional<int64_t> known = getConstantIntValue(size))
        limit /= std::max<int64_t>(*known, 1);
      else
        factors.push_back(cast<Value>(size));
    }
    std::vector<void *> key;
    for (Value factor : factors)
      key.push_back(factor.getAsOpaquePointer());
    llvm::sort(key);
    auto [bound, isNew] = bounds.try_emplace(key, limit);
    if (!isNew && bound->second <= limit)
      return;
    bound->second = limit;
    // Dividing the limit down cannot overflow, as multiplying the sizes up could.
    Value room = number(limit);
    for (Value factor : factors)
      room = compute<arith::DivUIOp>(room, compute<arith::MaxUIOp>(factor, number(1)));
    require(compare(Predicate::ne, room, number(0)), "the result must have under 2^60 elements");
  }

  void checkTensorOp(Operation *op) {
    TypeSwitch<Operation *>(op).Case<IotaOp, RandomOp, ExpandOp, ReshapeOp, SliceOp>(
        [&](auto sized) { requireNotNegative(sized.getMixedSizes(), "size"); });
    TypeSwitch<Operation *>(op)
        .Case<AddOp, MulOp, ModOp, LessThanOp, SelectOp, CheckOp>(
            [&](Operation *) { checkOperandsAgree(std::nullopt); })
        .Case([&](ConcatOp concat) { checkOperandsAgree(concat.getAxis()); })
        .Case<ExpandOp, ReshapeOp, SliceOp, PadOp, WindowOp, ScatterOp>(
            [&](auto typed) { check(typed); });
  }

  void checkOperandsAgree(std::optional<int64_t> exceptAxis) {
    SmallVector<OpFoldResult> first = sizes.getSizes(current->getOperand(0));
    for (unsigned index = 1; index < current->getNumOperands(); ++index)
      for (int64_t axis = 0; axis < std::ssize(first); ++axis)
        if (axis != exceptAxis)
          requireEqual(first[axis], sizes.getSize(current->getOperand(index), axis),
                       "operands 0 and " + Twine(index) + " must have the same size along axis " +
                           Twine(axis));
  }

  void check(ExpandOp op) {
    for (auto [from, to, size] : llvm::enumerate(op.getAxes(), sizes.getSizes(op.getInput())))
      requireEqual(size, sizes.getSize(op, to),
                   "operand axis " + Twine(from) + " must have the size of result axis " +
                       Twine(to));
  }

  void check(ReshapeOp op) {
    Value before = elementCount(op.getInput());
    requireEqual(before, elementCount(op), "operand and result must have as many elements");
  }

  void check(SliceOp op) {
    for (auto [axis, start, step, count, size] :
         llvm::enumerate(op.getMixedStarts(), op.getSteps(), op.getMixedSizes(),
                         sizes.getSizes(op.getInput()))) {
      // Unsigned, so a negative start is too large. Counting the steps that fit cannot overflow.
      Value startFits = compare(Predicate::ult, start, size);
      Value room = step < 0
                       ? value(start)
                       : compute<arith::SubIOp>(compute<arith::SubIOp>(size, number(1)), start);
      Value steps = compute<arith::DivSIOp>(room, number(std::abs(step)));
      Value endFits = compare(Predicate::sle, compute<arith::SubIOp>(count, number(1)), steps);
      Value fits = compute<arith::AndIOp>(startFits, endFits);
      require(compute<arith::OrIOp>(fits, compare(Predicate::eq, count, number(0))),
              "the slice must fit in the operand along axis " + Twine(axis));
    }
  }

  void check(PadOp op) {
    requireNotNegative(op.getMixedLow(), "low padding");
    requireNotNegative(op.getMixedHigh(), "high padding");
    // Amounts that are not negative can only wrap around to below the operand's size.
    for (auto [axis, before, after] :
         llvm::enumerate(sizes.getSizes(op.getInput()), sizes.getSizes(op.getResult())))
      if (ShapedType::isDynamic(op.getStaticLow()[axis]) ||
          ShapedType::isDynamic(op.getStaticHigh()[axis]))
        require(compare(Predicate::sge, after, before),
                "the padded size of axis " + Twine(axis) + " must not overflow");
  }

  void check(WindowOp op) {
    require(compare(Predicate::sge, sizes.getSize(op.getInput(), op.getAxis()),
                    number(op.getWindowSize())),
            "a window of " + Twine(op.getWindowSize()) + " must fit in axis " +
                Twine(op.getAxis()));
  }

  void check(ScatterOp op) {
    SmallVector<OpFoldResult> expected = sizes.getSizes(op.getInput());
    SmallVector<OpFoldResult> indices = sizes.getSizes(op.getIndices());
    expected.insert(expected.erase(expected.begin() + op.getAxis()), indices.begin(),
                    indices.end());
    for (auto [axis, wanted, given] : llvm::enumerate(expected, sizes.getSizes(op.getUpdates())))
      requireEqual(wanted, given,
                   "the updates must match the operand and the indices along axis " + Twine(axis));
  }

  void checkDonations() {
    for (auto [index, argument] : llvm::enumerate(function.getArguments()))
      if (auto result = function.getArgAttrOfType<IntegerAttr>(index, donatedToAttrName)) {
        Value given = elementCount(argument);
        requireEqual(given, elementCount(current->getOperand(result.getInt())),
                     "result " + Twine(result.getInt()) + " must have as many elements as " +
                         "argument " + Twine(index) + ", which is donated to it");
      }
  }

  func::FuncOp function;
  ImplicitLocOpBuilder builder;
  SizeResolver sizes;
  /// Asserted facts: the product of these sizes is at most that.
  std::map<std::vector<void *>, int64_t> bounds;
  Operation *current = nullptr;
};

} // namespace

LogicalResult luminal::detail::insertSizeChecks(func::FuncOp function) {
  return SizeChecker(function).run();
}
