// Totals that a block posts for later blocks of its launch.
//
// Each 32 bits of a total share a 64-bit word with a flag. One relaxed access moves both, so no
// fence is needed. CUDA does not promise to start blocks in order, so each takes a ticket for its
// number. Whatever it then waits for is already running.
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace luminal::tile;

namespace luminal::lowering {

constexpr int kWordBytes = 8;

static Value orTrue(Builder &builder, Value predicate) {
  return predicate ? predicate : integer(builder, 1, 1);
}

Value findTicketCounter(KernelOp kernel) {
  Value counter;
  kernel.walk([&](LoadOp load) {
    if (load.getLookBack() && !counter)
      counter = load.getBuffer();
  });
  return counter;
}

Value Thread::takeTicket(Value counter) {
  Type word = builder.getI32Type();
  Value isFirst = isEqual(builder, indices.threadId(), 0);
  Value slot = LLVM::PtrToIntOp::create(builder, word, sharedMemory);
  emitStatement(builder,
                "{\n.reg .b32 ticket;\n@$0 atom.relaxed.gpu.global.add.u32 ticket, [$1], 1;\n"
                "@$0 st.shared.b32 [$2], ticket;\n}",
                {isFirst, counter, slot});
  emitBarrier();
  Value ticket = emitInlinePtx(builder, word, "ld.shared.b32 $0, [$1];", "=r,r,~{memory}", slot);
  // The kernel's buffers use the same place.
  emitBarrier();
  return ticket;
}

void Thread::post(Value predicate, Value address, Value element) {
  unsigned width = element.getType().getIntOrFloatBitWidth();
  Value bits = builder.createOrFold<arith::BitcastOp>(builder.getIntegerType(width), element);
  for (unsigned half = 0; half < width / 32; ++half) {
    Value shifted = builder.createOrFold<arith::ShRUIOp>(bits, integer(builder, 32L * half, width));
    Value low =
        width == 32 ? bits : arith::TruncIOp::create(builder, builder.getI32Type(), shifted);
    Value word =
        arith::OrIOp::create(builder, arith::ExtUIOp::create(builder, builder.getI64Type(), low),
                             integer(builder, int64_t{1} << 32, 64));
    emitStatement(builder,
                  "@$0 st.relaxed.gpu.global.b64 [$1+" + Twine(half * kWordBytes) + "], $2;",
                  {orTrue(builder, predicate), address, word});
  }
}

Value Thread::awaitPost(Value predicate, Value address, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  Type whole = builder.getIntegerType(width);
  Value bits = integer(builder, 0, width);
  for (unsigned half = 0; half < width / 32; ++half) {
    // The vote keeps the warp together, for the shuffles and barriers that follow.
    std::string text = "{\n.reg .pred early;\nmov.b64 $0, 0x100000000;\npoll:\n"
                       "@$1 ld.relaxed.gpu.global.b64 $0, [$2+" +
                       std::to_string(half * kWordBytes) +
                       "];\nsetp.eq.b64 early, $0, 0;\nvote.sync.any.pred early, early, -1;\n"
                       "@early nanosleep.u32 20;\n@early bra poll;\n}";
    Value word = emitInlinePtx(builder, builder.getI64Type(), text, "=&l,b,l,~{memory}",
                               {orTrue(builder, predicate), address});
    Value part = arith::TruncIOp::create(builder, builder.getI32Type(), word);
    part = width == 32 ? part : arith::ExtUIOp::create(builder, whole, part);
    bits = builder.createOrFold<arith::OrIOp>(
        builder.createOrFold<arith::ShLIOp>(part, integer(builder, 32L * half, width)), bits);
  }
  return builder.createOrFold<arith::BitcastOp>(type, bits);
}

} // namespace luminal::lowering
