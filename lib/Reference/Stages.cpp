#include "Stages.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace luminal::cpu {
namespace {

RankedTensorType slotType(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return tensor ? tensor : RankedTensorType::get({}, value.getType());
}

struct Piece {
  SmallVector<Operation *> ops;
  /// What the ops use from outside. Constants are copied into each routine.
  SetVector<Value> inputs, constants;
};

/// A `tensor.empty` stays with all the ops that fill it, so no routine writes to or returns an
/// input. A contraction ends its piece, and long arithmetic on sizes is cut anywhere.
std::vector<Piece> cut(Block &body) {
  constexpr size_t maxScalarOps = 256;
  std::vector<Piece> pieces(1);
  for (Operation &op : body.without_terminator()) {
    if (isa<arith::ConstantOp>(op))
      continue;
    size_t length = pieces.back().ops.size();
    bool isScalar = llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>);
    if (length > 0 && (isa<tensor::EmptyOp>(op) || (isScalar && length >= maxScalarOps) ||
                       ContractionStage::accepts(pieces.back().ops.back())))
      pieces.emplace_back();
    pieces.back().ops.push_back(&op);
  }
  for (Piece &piece : pieces) {
    DenseSet<Operation *> own(llvm::from_range, piece.ops);
    for (Operation *top : piece.ops)
      top->walk([&](Operation *op) {
        for (Value operand : op->getOperands())
          if (operand.getParentBlock() == &body && !own.contains(operand.getDefiningOp()))
            (operand.getDefiningOp<arith::ConstantOp>() ? piece.constants : piece.inputs)
                .insert(operand);
      });
  }
  return pieces;
}

OwningOpRef<func::FuncOp> outline(Location location, const Piece &piece, ArrayRef<Value> outputs) {
  ImplicitLocOpBuilder builder(location, location.getContext());
  auto typesOf = [](ArrayRef<Value> values) {
    return llvm::map_to_vector(values, [](Value value) -> Type { return slotType(value); });
  };
  OwningOpRef<func::FuncOp> routine = func::FuncOp::create(
      location, "routine",
      builder.getFunctionType(typesOf(piece.inputs.getArrayRef()), typesOf(outputs)));
  builder.setInsertionPointToStart(routine->addEntryBlock());

  IRMapping mapping;
  for (auto [input, argument] : llvm::zip(piece.inputs, routine->getArguments())) {
    Value value = argument;
    if (input.getType() != value.getType())
      value = tensor::ExtractOp::create(builder, value, ValueRange());
    mapping.map(input, value);
  }
  for (Value constant : piece.constants)
    builder.clone(*constant.getDefiningOp(), mapping);
  for (Operation *op : piece.ops)
    builder.clone(*op, mapping);
  auto returned = llvm::map_to_vector(outputs, [&](Value output) -> Value {
    Value value = mapping.lookup(output);
    if (isa<TensorType>(value.getType()))
      return value;
    return tensor::FromElementsOp::create(builder, slotType(value), value);
  });
  func::ReturnOp::create(builder, returned);
  return routine;
}

/// Makes the routine read its constants from one more argument, so that routines which differ only
/// in them are equal. Loops are faster for knowing their sizes, 0 and 1, so those stay.
std::vector<int64_t> extractNumbers(func::FuncOp routine) {
  Block &body = routine.front();
  auto builder = ImplicitLocOpBuilder::atBlockBegin(routine.getLoc(), &body);
  Value list = body.addArgument(RankedTensorType::get({ShapedType::kDynamic}, builder.getI64Type()),
                                routine.getLoc());
  routine.setType(builder.getFunctionType(body.getArgumentTypes(), routine.getResultTypes()));
  SmallVector<arith::ConstantOp> constants;
  routine.walk([&](arith::ConstantOp constant) {
    Type type = constant.getType();
    if (type.isIndex() ? constant->getBlock() != &body : type.isIntOrFloat())
      constants.push_back(constant);
  });

  std::vector<int64_t> numbers;
  SmallVector<Operation *> replaced;
  for (arith::ConstantOp constant : constants) {
    auto real = dyn_cast<FloatAttr>(constant.getValue());
    APInt bits =
        real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(constant.getValue()).getValue();
    if (bits.ule(1))
      continue;
    Value position = arith::ConstantIndexOp::create(builder, std::ssize(numbers));
    numbers.push_back(bits.getSExtValue());
    Value number = tensor::ExtractOp::create(builder, list, position);
    if (bits.getBitWidth() < 64)
      number = arith::TruncIOp::create(builder, builder.getIntegerType(bits.getBitWidth()), number);
    if (real)
      number = arith::BitcastOp::create(builder, constant.getType(), number);
    else if (constant.getType().isIndex())
      number = arith::IndexCastOp::create(builder, constant.getType(), number);
    constant.replaceAllUsesWith(number);
    replaced.push_back(constant);
  }
  for (Operation *constant : replaced)
    constant->erase();
  return numbers;
}

std::string textOf(func::FuncOp routine) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  routine->print(stream, OpPrintingFlags().printGenericOpForm().assumeVerified().useLocalScope());
  return text;
}

} // namespace

FailureOr<Schedule> splitIntoStages(func::FuncOp function, Routines &routines,
                                    Interrupt isInterrupted) {
  Block &body = function.front();
  std::vector<Piece> pieces = cut(body);
  DenseMap<Value, const Piece *> lastReaders;
  for (const Piece &piece : pieces)
    for (Value input : piece.inputs)
      lastReaders[input] = &piece;
  for (Value kept : llvm::concat<Value>(ValueRange(body.getArguments()),
                                        ValueRange(body.getTerminator()->getOperands())))
    lastReaders[kept] = nullptr;

  Schedule schedule;
  DenseMap<Value, size_t> slots;
  auto addSlot = [&](Value value) {
    schedule.ranks.push_back(slotType(value).getRank());
    return slots[value] = schedule.ranks.size() - 1;
  };
  llvm::for_each(body.getArguments(), addSlot);

  llvm::StringMap<size_t> known;
  for (const Piece &piece : pieces) {
    if (isInterrupted())
      return failure();
    Stage &stage = schedule.stages.emplace_back();
    SmallVector<Value> inputs;
    if (!piece.ops.empty() && ContractionStage::accepts(piece.ops.back()))
      stage.contraction.emplace(piece.ops.back(), inputs);
    else
      llvm::append_range(inputs, piece.inputs);
    for (Value input : inputs)
      stage.inputs.push_back(slots.at(input));
    for (Value input : piece.inputs)
      if (lastReaders.at(input) == &piece)
        stage.released.push_back(slots.at(input));
    SmallVector<Value> outputs;
    for (Operation *op : piece.ops)
      for (Value result : op->getResults())
        if (lastReaders.contains(result)) {
          outputs.push_back(result);
          stage.outputs.push_back(addSlot(result));
        }
    if (stage.contraction)
      continue;
    OwningOpRef<func::FuncOp> routine = outline(function.getLoc(), piece, outputs);
    stage.numbers = extractNumbers(*routine);
    auto [entry, isNew] = known.try_emplace(textOf(*routine), routines.size());
    stage.routine = entry->second;
    if (isNew)
      routines.push_back(std::move(routine));
  }
  for (Value result : body.getTerminator()->getOperands())
    schedule.results.push_back(slots.at(result));
  return schedule;
}

} // namespace luminal::cpu
