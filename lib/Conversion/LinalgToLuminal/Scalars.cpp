#include "Conversions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace luminal::frontend {

using In = const Tensor &;

//===--- Integers ---===//
// Luminal's integers are signed, and its i1 is 0 or 1. For arith, each op says which it means.

static Tensor asSigned(In x) {
  return x.dtype() == ElementType::I1 ? -cast(x, ElementType::I8) : x;
}

static Tensor asUnsigned(In x) {
  if (x.dtype() == ElementType::I64)
    throw Error("no type holds every unsigned 64-bit integer");
  if (x.dtype() == ElementType::I1)
    return cast(x, ElementType::I8);
  Tensor wide = cast(x, x.dtype() == ElementType::I8 ? ElementType::I32 : ElementType::I64);
  return where(x < 0, wide + (int64_t{1} << 8 * bytesOf(x.dtype())), wide);
}

/// Maps unsigned order to signed order.
static Tensor inUnsignedOrder(In x) {
  return x.dtype() == ElementType::I1 ? x : x + lowestOf(x.dtype());
}

/// An integer keeps its low bits, also where that is one bit.
static Tensor wrapped(In x, ElementType type) {
  bool dropsBits = type == ElementType::I1 && x.dtype() != type;
  return cast(!dropsBits ? x : fmod(isFloat(x.dtype()) ? cast(x, ElementType::I32) : x, 2), type);
}

static Tensor ceilDivide(In a, In b) {
  return floorDivide(a, b) + cast(cast(fmod(a, b), ElementType::I1), a.dtype());
}

static Tensor compare(arith::CmpIPredicate predicate, In a, In b) {
  using enum arith::CmpIPredicate;
  if (predicate == eq || predicate == ne)
    return predicate == eq ? equal(a, b) : !equal(a, b);
  auto order = llvm::is_contained({slt, sle, sgt, sge}, predicate) ? asSigned : inUnsignedOrder;
  // a > b is b < a, and a <= b is its negation.
  bool swaps = llvm::is_contained({sgt, ugt, sle, ule}, predicate);
  Tensor less = swaps ? order(b) < order(a) : order(a) < order(b);
  return llvm::is_contained({slt, ult, sgt, ugt}, predicate) ? less : !less;
}

//===--- Floats ---===//

static Tensor compare(arith::CmpFPredicate predicate, In a, In b) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case AlwaysFalse:
    return cast(false, ElementType::I1);
  case OEQ:
    return equal(a, b);
  case OGT:
    return a > b;
  case OGE:
    return a >= b;
  case OLT:
    return a < b;
  case OLE:
    return a <= b;
  case ONE:
    return a < b || b < a;
  case UNO:
    return isNan(a) || isNan(b);
  case AlwaysTrue:
    return cast(true, ElementType::I1);
  case UNE:
    return !equal(a, b);
  case ULE:
    return !(a > b);
  case ULT:
    return !(a >= b);
  case UGE:
    return !(a < b);
  case UGT:
    return !(a <= b);
  case UEQ:
    return !(a < b || b < a);
  case ORD:
    return !(isNan(a) || isNan(b));
  }
  llvm_unreachable("every predicate has a case");
}

/// The product is exact in a type of twice the width.
static Tensor fusedMultiplyAdd(In a, In b, In c) {
  if (a.dtype() == ElementType::F64)
    throw Error("no type holds the exact product of two f64 numbers");
  ElementType wide = isHalf(a.dtype()) ? ElementType::F32 : ElementType::F64;
  return cast(cast(a, wide) * cast(b, wide) + cast(c, wide), a.dtype());
}

static Tensor integerPower(In base, In exponent) {
  std::optional<double> known = uniformValue(exponent);
  return known ? pow(base, *known)
               : pow(cast(base, ElementType::F64), cast(exponent, ElementType::F64));
}

//===--- The tables ---===//

using Unary = Tensor (*)(In);
using Binary = Tensor (*)(In, In);

static Unary findUnary(StringRef name) {
  return llvm::StringSwitch<Unary>(name)
      .Cases({"arith.extf", "arith.truncf", "arith.trunci", "arith.fptosi"}, [](In x) { return x; })
      .Cases({"arith.extsi", "arith.sitofp", "arith.index_cast"}, asSigned)
      .Cases({"arith.extui", "arith.uitofp"}, asUnsigned)
      .Case("arith.index_castui",
            [](In x) { return x.dtype() == ElementType::I64 ? x : asUnsigned(x); })
      .Case("arith.negf", [](In x) { return -x; })
      .Cases({"math.absf", "math.absi"}, abs)
      .Case("math.acos", acos)
      .Case("math.acosh", acosh)
      .Case("math.asin", asin)
      .Case("math.asinh", asinh)
      .Case("math.atan", atan)
      .Case("math.atanh", atanh)
      .Case("math.ceil", ceil)
      .Case("math.cos", cos)
      .Case("math.cosh", cosh)
      .Case("math.erf", erf)
      .Case("math.erfc", erfc)
      .Case("math.exp2", exp2)
      .Case("math.expm1", expm1)
      .Case("math.floor", floor)
      .Case("math.isfinite", [](In x) { return magnitude(x) < kInfinity; })
      .Case("math.isinf", isInf)
      .Case("math.isnan", isNan)
      .Case("math.log", log)
      .Case("math.log10", log10)
      .Case("math.log1p", log1p)
      .Case("math.log2", log2)
      .Case("math.round", roundAway)
      .Case("math.roundeven", round)
      .Case("math.rsqrt", rsqrt)
      .Case("math.sin", sin)
      .Case("math.sinh", sinh)
      .Case("math.sqrt", sqrt)
      .Case("math.tan", tan)
      .Case("math.tanh", tanh)
      .Case("math.trunc", trunc)
      .Default(nullptr);
}

/// These take i1 as it is.
static Binary findLogical(StringRef name) {
  return llvm::StringSwitch<Binary>(name)
      .Case("arith.andi", operator&)
      .Case("arith.ori", operator|)
      .Case("arith.xori", operator^)
      .Case("arith.maxui",
            [](In a, In b) { return where(inUnsignedOrder(a) < inUnsignedOrder(b), b, a); })
      .Case("arith.minui",
            [](In a, In b) { return where(inUnsignedOrder(b) < inUnsignedOrder(a), b, a); })
      .Default(nullptr);
}

static Binary findSigned(StringRef name) {
  return llvm::StringSwitch<Binary>(name)
      .Cases({"arith.addf", "arith.addi"}, operator+)
      .Case("arith.subi", operator-)
      .Case("arith.muli", operator*)
      .Case("arith.divsi", truncDivide)
      .Case("arith.floordivsi", floorDivide)
      .Case("arith.ceildivsi", ceilDivide)
      .Cases({"arith.remf", "arith.remsi"}, fmod)
      .Cases({"arith.maximumf", "arith.maxsi"}, ieeeMaximum)
      .Cases({"arith.minimumf", "arith.minsi"}, ieeeMinimum)
      .Case("arith.maxnumf", maximumNumber)
      .Case("arith.minnumf", minimumNumber)
      .Case("arith.shli", operator<<)
      .Case("arith.shrsi", operator>>)
      .Case("math.atan2", atan2)
      .Case("math.copysign", copySign)
      .Cases({"math.powf", "math.ipowi"}, ieeePow)
      .Case("math.fpowi", integerPower)
      .Default(nullptr);
}

static Binary findUnsigned(StringRef name) {
  return llvm::StringSwitch<Binary>(name)
      .Case("arith.divui", truncDivide)
      .Case("arith.ceildivui", ceilDivide)
      .Case("arith.remui", fmod)
      .Case("arith.shrui", operator>>)
      .Default(nullptr);
}

bool isElementwise(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         op->getNumOperands() > 0 && op->getNumResults() == 1;
}

Tensor computeElementwise(Operation *op, ArrayRef<Tensor> in, Shares &shares) {
  ElementType type = dtypeOf(op->getResult(0).getType());
  StringRef name = op->getName().getStringRef();
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    if (auto mode = narrowing.getRoundingmode();
        mode && mode != arith::RoundingMode::to_nearest_even)
      throw Error("a cast rounds only to nearest, ties to even");
  if (isa<arith::SubFOp>(op))
    return shares.subtract(in[0], in[1]);
  if (isa<arith::MulFOp>(op))
    return shares.multiply(in[0], in[1]);
  if (isa<arith::DivFOp>(op))
    return shares.divide(in[0], in[1]);
  if (isa<math::ExpOp>(op))
    return shares.exp(in[0]);
  if (Unary function = findUnary(name))
    return wrapped(function(in[0]), type);
  if (Binary function = findLogical(name))
    return function(in[0], in[1]);
  if (Binary function = findSigned(name))
    return wrapped(function(asSigned(in[0]), asSigned(in[1])), type);
  if (Binary function = findUnsigned(name))
    return wrapped(function(asUnsigned(in[0]), asUnsigned(in[1])), type);
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison.getPredicate(), in[0], in[1]);
  if (auto comparison = dyn_cast<arith::CmpFOp>(op))
    return compare(comparison.getPredicate(), in[0], in[1]);
  if (isa<arith::SelectOp>(op))
    return where(in[0], in[1], in[2]);
  if (isa<arith::BitcastOp>(op))
    return bitcast(in[0], type);
  if (isa<arith::FPToUIOp>(op) && type != ElementType::I64)
    return wrapped(cast(in[0], ElementType::I64), type);
  if (isa<math::FmaOp>(op))
    return fusedMultiplyAdd(in[0], in[1], in[2]);
  throw Error(name.str(), " has no decomposition for these types");
}

} // namespace luminal::frontend
