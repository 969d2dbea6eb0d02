// Each step is predicated inline PTX, as masked loads and stores are.
#include "Thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace luminal::lowering {
namespace {

/// The f32 instruction flushes subnormal operands and results to zero. A term of 2^-100 or more
/// absorbs such an operand and leaves no such result. These are that number's bits.
constexpr int64_t kLeastSafeTerm = (127 - 100) << 23;

/// Its instructions have the address as `$0`, the term as `$1` and their predicate as `$2`.
class Addition {
public:
  Addition(Builder &builder, Value address, Value term)
      : builder(builder), address(address), type(term.getType()),
        width(type.getIntOrFloatBitWidth()),
        bits(builder.createOrFold<arith::BitcastOp>(builder.getIntegerType(width), term)) {}

  void emit(Value predicate) {
    // Before sm_90 no instruction adds bf16.
    if (type.isBF16())
      bySwapping(predicate, "mov.b16 sum, 0x3F80;\nfma.rn.bf16 sum, $1, sum, expected;");
    else if (type.isF32())
      keepingSubnormals(predicate);
    else
      byInstruction(predicate);
  }

private:
  void byInstruction(Value predicate) {
    StringRef kind = type.isF16() ? "noftz.f" : type.isFloat() ? "f" : "u";
    emitPtx(predicate, llvm::formatv("@$2 atom.global.add.{0}{1} found, [$0], $1;", kind, width));
  }

  /// `add` must set `sum` to the term plus `expected`.
  void bySwapping(Value predicate, StringRef add) {
    emitPtx(predicate, llvm::formatv(".reg .pred differs;\n"
                                     ".reg .b{0} expected, sum;\n"
                                     "mov.b{0} found, 0;\n"
                                     "@!$2 bra done;\n"
                                     "again:\n"
                                     "mov.b{0} expected, found;\n"
                                     "{1}\n"
                                     "atom.global.cas.b{0} found, [$0], expected, sum;\n"
                                     "setp.ne.b{0} differs, found, expected;\n"
                                     "@differs bra again;\n"
                                     "done:",
                                     width, add));
  }

  void keepingSubnormals(Value predicate) {
    Value size = arith::AndIOp::create(builder, bits, integer(builder, INT32_MAX));
    auto is = [&](arith::CmpIPredicate relation, int64_t number) -> Value {
      return arith::CmpIOp::create(builder, relation, size, integer(builder, number));
    };
    using enum arith::CmpIPredicate;
    byInstruction(both(builder, predicate, is(uge, kLeastSafeTerm)));
    // Zeros are common, and change nothing but -0. One swap does that, and nobody waits for it.
    emitPtx(both(builder, predicate, is(eq, 0)),
            "@$2 atom.global.cas.b32 found, [$0], 0x80000000, $1;");
    Value isTiny = both(builder, is(ne, 0), is(ult, kLeastSafeTerm));
    bySwapping(both(builder, predicate, isTiny), "add.rn.f32 sum, $1, expected;");
  }

  void emitPtx(Value predicate, const Twine &text) {
    emitStatement(builder, "{\n.reg .b" + Twine(width) + " found;\n" + text + "\n}",
                  {address, bits, predicate ? predicate : integer(builder, 1, 1)});
  }

  Builder &builder;
  Value address;
  Type type;
  unsigned width;
  Value bits;
};

} // namespace

void addAtomically(Builder &builder, Value predicate, Value address, Value term) {
  Addition(builder, address, term).emit(predicate);
}

} // namespace luminal::lowering
