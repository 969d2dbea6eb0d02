// Names, memory and control flow.
#include "Printer.h"

#include "Luminal/Dialect/Tile/Tile.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace luminal::metal {

static LogicalResult reject(Operation *op) { return op->emitOpError("has no form in Metal"); }

void Printer::bindBuffer(Value pointer, const Buffer &buffer) {
  values[pointer] = {buffer.name};
  buffers[pointer] = buffer;
}

void Printer::line(const Twine &statement) {
  text.append(2 * depth, ' ').append(statement.str()).push_back('\n');
}

const std::string &Printer::name(Value value, StringRef stem) {
  return (values[value] = {stem.str() + std::to_string(namesGiven[stem]++)}).text;
}

/// Without an initial value if that is empty.
void Printer::declare(Value value, const std::string &initial, StringRef stem) {
  std::string rest = initial.empty() ? ";" : " = " + initial + ";";
  if (buffers.contains(value))
    line(buffers[value].qualifiedElement + " *" + name(value, "p") + rest);
  else
    line(nameOf(value.getType()) + " " + name(value, stem) + rest);
}

/// Gives an op without effects its expression, and a name unless that can stand at its uses.
LogicalResult Printer::define(Operation *op) {
  constexpr size_t kLongestInPlace = 56;
  if (op->getNumResults() != 1 || op->getNumRegions() != 0)
    return reject(op);
  Value result = op->getResult(0);
  if (isa<LLVM::PoisonOp, LLVM::InsertElementOp>(op) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<LLVM::InsertElementOp>))
    return success();
  Expression expression = express(op);
  if (expression.text.empty())
    return reject(op);
  // A loop's variables change while it yields.
  bool isYielded = llvm::any_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>);
  bool isPlain = llvm::all_of(expression.text, [](char c) { return llvm::isAlnum(c) || c == '.'; });
  bool isUsedHere = result.hasOneUse() && op->user_begin()->getBlock() == op->getBlock();
  bool isShort = expression.text.size() <= kLongestInPlace || isa<LLVM::InsertElementOp>(op);
  bool isStep = isa<LLVM::GEPOp>(op) && getConstantIntValue(op->getOperands().back()) && isShort;
  if (isa<arith::ConstantOp>(op) || (!isYielded && !tile::isOpaqueMatrix(result.getType()) &&
                                     (isPlain || isStep || (isUsedHere && isShort))))
    values[result] = expression;
  else
    declare(result, expression.text, tile::isOpaqueMatrix(result.getType()) ? "c" : "v");
  return success();
}

LogicalResult Printer::print(scf::ForOp loop) {
  for (auto [carried, initial] : llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
    declare(carried, textOf(initial), "accumulator");
  std::string counter = name(loop.getInductionVar(), "i");
  line("for (" + nameOf(loop.getInductionVar().getType()) + " " + counter + " = " +
       textOf(loop.getLowerBound()) + "; " + asSigned(loop.getInductionVar()) + " < " +
       asSigned(loop.getUpperBound()) + "; " + counter + " += " + textOf(loop.getStep()) + ") {");
  if (failed(print(*loop.getBody())))
    return failure();
  ++depth;
  SmallVector<std::string> next;
  for (Value yielded : loop.getYieldedValues()) {
    // One variable may be the next value of another, which is assigned later.
    if (Expression own = values[yielded]; llvm::is_contained(loop.getRegionIterArgs(), yielded)) {
      declare(yielded, own.text);
      next.push_back(std::exchange(values[yielded], own).text);
    } else {
      next.push_back(own.text);
    }
  }
  for (auto [carried, value, result] :
       llvm::zip(loop.getRegionIterArgs(), next, loop.getResults())) {
    std::string variable = textOf(carried);
    line(Twine(variable) + " = " + value + ";");
    values[result] = {variable};
  }
  --depth;
  line("}");
  return success();
}

LogicalResult Printer::print(scf::IfOp branch) {
  Expression condition = values[branch.getCondition()];
  if (branch.getElseRegion().empty()) {
    line("if (" + condition.text + ") {");
    LogicalResult printed = print(*branch.thenBlock());
    line("}");
    return printed;
  }
  // The only branch with a result is a masked load.
  auto load = dyn_cast<LLVM::LoadOp>(branch.thenBlock()->front());
  if (!load || branch.getNumResults() != 1 || !llvm::hasNItems(*branch.thenBlock(), 2) ||
      !llvm::hasSingleElement(*branch.elseBlock()) || branch.thenYield().getOperand(0) != load)
    return reject(branch);
  declare(branch.getResult(0),
          (condition.outermost == "?" ? "bool(" + condition.text + ")" : condition.text) + " ? " +
              elementAt(load.getAddr(), load.getType()) + " : " +
              textOf(branch.elseYield().getOperand(0)));
  return success();
}

LogicalResult Printer::print(LLVM::AtomicRMWOp update) {
  Buffer buffer = buffers[update.getPtr()];
  Type type = update.getType();
  if (!update.use_empty() || type != buffer.element || type.isInteger(8) ||
      update.getBinOp() != (type.isFloat() ? LLVM::AtomicBinOp::fadd : LLVM::AtomicBinOp::add))
    return reject(update);
  std::string term = textOf(update.getVal());
  if (type.getIntOrFloatBitWidth() == 32) {
    line("atomic_fetch_add_explicit(" + pointerTo("atomic_" + nameOf(type), update.getPtr()) +
         ", " + term + ", memory_order_relaxed);");
    return success();
  }
  helpers.insert(type.isFloat() ? helper::kAddToHalfWord : helper::kAddToLong);
  line("add_atomically(" + buffer.name + ", " + textOf(update.getPtr()) + " - " + buffer.name +
       ", " + term + ");");
  return success();
}

LogicalResult Printer::print(gpu::ShuffleOp shuffle) {
  Type type = shuffle.getValue().getType();
  std::optional<int64_t> mask = getConstantIntValue(shuffle.getOffset());
  if (shuffle.getMode() != gpu::ShuffleMode::XOR || !mask || !shuffle.getValid().use_empty() ||
      getConstantIntValue(shuffle.getWidth()) != kWarpSize || !(type.isF32() || type.isInteger(32)))
    return reject(shuffle);
  // The specification lists this function for integers only.
  auto reinterpreted = [&](const std::string &as, const std::string &value) {
    return type.isF32() ? "as_type<" + as + ">(" + value + ")" : value;
  };
  declare(shuffle.getShuffleResult(),
          reinterpreted("float", "simd_shuffle_xor(" +
                                     reinterpreted("uint", textOf(shuffle.getValue())) + ", " +
                                     std::to_string(*mask) + ")"));
  return success();
}

LogicalResult Printer::print(Operation *op) {
  for (Type type : op->getResultTypes())
    if (nameOf(type).empty() && !isa<LLVM::GEPOp, LLVM::AddressOfOp>(op))
      return op->emitOpError("gives ") << type << ", which Metal lacks";
  auto say = [&](const Twine &statement) {
    line(statement + ";");
    return success();
  };
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<scf::ForOp, scf::IfOp, LLVM::AtomicRMWOp, gpu::ShuffleOp>(
          [&](auto known) { return print(known); })
      .Case<scf::YieldOp, gpu::ReturnOp>([](auto) { return success(); })
      .Case([&](LLVM::AddressOfOp address) {
        bindBuffer(address, {"shared", "threadgroup uchar", IntegerType::get(op->getContext(), 8)});
        return success();
      })
      .Case([&](LLVM::LoadOp load) {
        declare(load, elementAt(load.getAddr(), load.getType()));
        return success();
      })
      .Case([&](LLVM::StoreOp store) {
        std::string target = elementAt(store.getAddr(), store.getValue().getType());
        return say(target + " = " + textOf(store.getValue()));
      })
      .Case([&](gpu::BarrierOp) { return say("threadgroup_barrier(mem_flags::mem_threadgroup)"); })
      .Case(
          [&](tile::WarpBarrierOp) { return say("simdgroup_barrier(mem_flags::mem_threadgroup)"); })
      .Case([&](tile::LoadMatrixOp load) {
        declare(load, "",
                cast<gpu::MMAMatrixType>(load.getType()).getOperand() == "AOp" ? "a" : "b");
        std::string source = pointerTo("float", load.getAddress());
        return say("simdgroup_load(" + textOf(load) + ", " + source + ", " +
                   Twine(load.getStride()) +
                   (load.getTransposed() ? ", ulong2(0, 0), true)" : ")"));
      })
      .Case([&](tile::StoreMatrixOp store) {
        std::string target = pointerTo("float", store.getAddress());
        return say("simdgroup_store(" + textOf(store.getMatrix()) + ", " + target + ")");
      })
      .Case([&](gpu::SubgroupMmaComputeOp matmul) {
        if (matmul.getATranspose() || matmul.getBTranspose())
          return reject(op);
        declare(matmul, "", "c");
        return say("simdgroup_multiply_accumulate(" + textOf(matmul) + ", " +
                   textOf(matmul.getOpA()) + ", " + textOf(matmul.getOpB()) + ", " +
                   textOf(matmul.getOpC()) + ")");
      })
      .Default([&](Operation *) { return define(op); });
}

LogicalResult Printer::print(Block &block) {
  ++depth;
  bool printed = llvm::all_of(block, [&](Operation &op) { return succeeded(print(&op)); });
  --depth;
  return success(printed);
}

FailureOr<std::string> Printer::printBody(gpu::GPUFuncOp function) && {
  if (failed(print(function.front())))
    return failure();
  return std::move(text);
}

} // namespace luminal::metal
