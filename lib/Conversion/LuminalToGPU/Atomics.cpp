#include "Atomics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace luminal::lowering {
namespace {

/// The f32 instruction flushes subnormal operands and results to zero. A term of 2^-100 or more
/// absorbs such an operand and leaves no such result. These are that number's bits.
constexpr int64_t kLeastSafeTerm = (127 - 100) << 23;

void addByInstruction(Builder &builder, Value address, Value value) {
  LLVM::AtomicRMWOp::create(
      builder, value.getType().isFloat() ? LLVM::AtomicBinOp::fadd : LLVM::AtomicBinOp::add,
      address, value, LLVM::AtomicOrdering::monotonic, "device");
}

/// Adds `value` if the memory holds the bits `expected`. Gives the bits that it held.
Value tryToAdd(Builder &builder, Value address, Value value, Value expected) {
  Type bits = expected.getType();
  unsigned width = bits.getIntOrFloatBitWidth();
  Value old = arith::BitcastOp::create(builder, value.getType(), expected);
  Value sum = arith::BitcastOp::create(builder, bits, arith::AddFOp::create(builder, old, value));
  return emitInlinePtx(
      builder, bits, llvm::formatv("atom.global.cas.b{0} $0, [$1], $2, $3;", width).str(),
      width == 16 ? "=h,l,h,h,~{memory}" : "=r,l,r,r,~{memory}", {address, expected, sum});
}

void addBySwapping(Builder &builder, Value address, Value value) {
  Value zero = integer(builder, 0, value.getType().getIntOrFloatBitWidth());
  auto attempt = [&](OpBuilder &inside, Location loc, ValueRange expected) {
    Builder body(loc, inside);
    Value found = tryToAdd(body, address, value, expected[0]);
    scf::ConditionOp::create(
        body, arith::CmpIOp::create(body, arith::CmpIPredicate::ne, found, expected[0]), found);
  };
  scf::WhileOp::create(builder, zero.getType(), zero, attempt,
                       [](OpBuilder &inside, Location loc, ValueRange found) {
                         scf::YieldOp::create(inside, loc, found);
                       });
}

void emitEither(Builder &builder, Value condition, function_ref<void()> then,
                function_ref<void()> otherwise) {
  auto branch = scf::IfOp::create(builder, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  then();
  builder.setInsertionPointToStart(branch.elseBlock());
  otherwise();
}

void addKeepingSubnormals(Builder &builder, Value address, Value value) {
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), value);
  Value size = arith::AndIOp::create(builder, bits, integer(builder, INT32_MAX));
  Value isSafe = arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, size,
                                       integer(builder, kLeastSafeTerm));
  auto addTiny = [&] {
    // Zeros are common, and change nothing but -0. One swap does that, and nobody waits for it.
    emitEither(
        builder, isEqual(builder, size, 0),
        [&] { tryToAdd(builder, address, value, integer(builder, INT32_MIN)); },
        [&] { addBySwapping(builder, address, value); });
  };
  emitEither(builder, isSafe, [&] { addByInstruction(builder, address, value); }, addTiny);
}

} // namespace

void addAtomically(Builder &builder, Value address, Value value, bool isPortable) {
  if (!isPortable && value.getType().isF32())
    return addKeepingSubnormals(builder, address, value);
  // Before sm_90 this takes a loop. LLVM's reads a whole word, which may end past the buffer.
  if (!isPortable && value.getType().isBF16())
    return addBySwapping(builder, address, value);
  addByInstruction(builder, address, value);
}

} // namespace luminal::lowering
