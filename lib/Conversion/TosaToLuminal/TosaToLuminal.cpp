// --convert-tosa-to-luminal
#include "Windows.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Luminal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

namespace luminal {
#define GEN_PASS_DEF_CONVERTTOSATOLUMINAL
#include "Luminal/Conversion/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal::frontend::from_tosa {
namespace {

/// The operands and attributes of one operator.
class Operator {
public:
  Operator(Operation *op, Importer &importer) : op(op), importer(importer) {}

  ElementType type() const { return dtypeOf(op->getResult(0).getType()); }
  Tensor operator[](unsigned number) const { return importer.tensorOf(op->getOperand(number)); }
  /// A decomposition takes its short cuts for a number only if that has rank 0.
  Tensor bare(unsigned number) const { return asScalarIfUniform((*this)[number]); }
  std::vector<Tensor> all() const { return importer.tensorsOf(op->getOperands()); }

  /// Floats, no narrower than the result.
  Tensor real(unsigned number) const {
    Tensor x = (*this)[number];
    if (!isFloat(x.dtype()) || !isFloat(type()))
      throw Error("it does not compute in floats");
    return cast(x, promote(x, cast(0, type())));
  }

  /// These operands are zero points or shifts.
  const Operator &unquantised(std::initializer_list<unsigned> numbers) const {
    for (unsigned number : numbers)
      if (uniformValue((*this)[number]) != 0)
        throw Error("a zero point or a shift is not the constant 0");
    return *this;
  }

  Numbers shape(unsigned number) const {
    DenseIntElementsAttr constant;
    if (!matchPattern(op->getOperand(number), m_Constant(&constant)))
      throw Error("a shape is not a tosa.const_shape");
    return mapToVector(constant, [&](const APInt &entry) { return entry.getSExtValue(); });
  }

  Numbers list(StringRef name) const {
    return op->getAttrOfType<DenseI64ArrayAttr>(name).asArrayRef();
  }
  int axis() const { return op->getAttrOfType<IntegerAttr>("axis").getInt(); }
  Window window() const {
    return {list("pad"), list("stride"), op->hasAttr("dilation") ? list("dilation") : Numbers{1}};
  }
  bool ignoresNan() const {
    auto mode = op->getAttrOfType<tosa::NanPropagationModeAttr>("nan_mode");
    return mode && mode.getValue() == tosa::NanPropagationMode::IGNORE &&
           isFloat((*this)[0].dtype());
  }

  Shares &shares() const { return importer.shares; }

  Operation *op;

private:
  Importer &importer;
};

using In = const Operator &;

//===--- Extremes ---===//

Tensor larger(In in, const Tensor &a, const Tensor &b) {
  return in.ignoresNan() ? maximumNumber(a, b) : ieeeMaximum(a, b);
}

Tensor smaller(In in, const Tensor &a, const Tensor &b) {
  return in.ignoresNan() ? minimumNumber(a, b) : ieeeMinimum(a, b);
}

Tensor clamp(In in) {
  auto op = llvm::cast<tosa::ClampOp>(in.op);
  Tensor low = numberOf(op.getMinVal()), high = numberOf(op.getMaxVal());
  return smaller(in, larger(in, in[0], low), high);
}

Tensor largest(In in, const Tensor &x) {
  auto along = [&](const Tensor &terms) { return max(terms, {in.axis()}, true); };
  Tensor top = in.ignoresNan() ? largestNumber(x, along) : along(x);
  in.shares().noteMaximum(top, x, {in.axis()});
  return top;
}

Tensor smallest(In in) {
  return in.ignoresNan() ? -largest(in, -in[0]) : min(in[0], {in.axis()}, true);
}

Tensor placeOfLargest(In in) {
  Tensor x = in[0];
  return argmax(in.ignoresNan() ? cast(equal(x, largest(in, x)), ElementType::I8) : x, in.axis());
}

//===--- Data layout ---===//

Tensor slice(In in) {
  Tensor x = in[0];
  Numbers starts = in.shape(1), counts = in.shape(2);
  for (auto [axis, start, count] : llvm::enumerate(starts, counts))
    x = narrow(x, axis, start, count == -1 ? x.size(axis) - start : count);
  return x;
}

Tensor tile(In in) {
  Tensor x = in[0];
  Numbers multiples = in.shape(1);
  for (auto [axis, count] : llvm::enumerate(multiples)) {
    Shape repeated = replaced(x.shape(), axis, 0, {count});
    Shape merged = replaced(x.shape(), axis, 1, {x.size(axis) * count});
    if (count != 1)
      x = reshape(broadcastTo(unsqueeze(x, axis), repeated), merged);
  }
  return x;
}

Tensor padded(In in) {
  Numbers amounts = in.shape(1);
  // The dialect lets -1 stand for an amount that is not known.
  if (llvm::any_of(amounts, [](int64_t amount) { return amount < 0; }))
    throw Error("an amount of padding is negative");
  return padInPairs(in[0], 0, amounts, reshape(in[2], {}));
}

Tensor reshaped(In in) {
  Numbers sizes = in.shape(1);
  return reshape(in[0], {sizes.begin(), sizes.end()});
}

Tensor transposed(In in) {
  ArrayRef<int32_t> order = llvm::cast<tosa::TransposeOp>(in.op).getPerms();
  return permute(in[0], {order.begin(), order.end()});
}

/// The batch and the row that each index names.
std::vector<Tensor> rowsOf(In in) {
  Tensor indices = resize(in[1], {in[0].size(0), in[1].size(1)});
  return {iota(indices.shape(), 0, indexTypeFor(indices.size(0))), indices};
}

//===--- The rest ---===//

Tensor converted(In in) {
  bool rounds = isFloat(in[0].dtype()) && !isFloat(in.type()) && in.type() != ElementType::I1;
  return rounds ? round(in[0]) : in[0];
}

/// The lowest integer saturates.
Tensor negated(In in) {
  Tensor x = in.unquantised({1, 2})[0];
  return isFloat(x.dtype()) ? -x : -maximum(x, lowestOf(x.dtype()) + 1);
}

Tensor product(In in) {
  in.unquantised({2});
  // Narrow integers multiply into i32.
  return in.shares().multiply(cast(in.bare(0), in.type()), cast(in.bare(1), in.type()));
}

Tensor shiftedRight(In in) {
  if (llvm::cast<tosa::ArithmeticRightShiftOp>(in.op).getRound())
    throw Error("it rounds");
  return in.bare(0) >> in.bare(1);
}

Tensor convolved(In in) {
  in.unquantised({3, 4});
  Tensor x = in.real(0), weights = in.real(1), bias = in.real(2);
  if (isa<tosa::TransposeConv2DOp>(in.op))
    return transposedConvolution(x, weights, bias, {in.list("out_pad"), in.list("stride")});
  if (isa<tosa::DepthwiseConv2DOp>(in.op))
    return depthwiseConvolution(x, weights, bias, in.window());
  return convolution(x, weights, bias, in.window());
}

Tensor resized(In in) {
  bool isBilinear = llvm::cast<tosa::ResizeOp>(in.op).getMode() == tosa::ResizeMode::BILINEAR;
  return resizeImage(isBilinear ? in.real(0) : in[0], in.shape(1), in.shape(2), in.shape(3),
                     isBilinear);
}

using Conversion = Tensor (*)(In);

/// These broadcast their operands together.
Conversion findElementwise(StringRef name) {
  return llvm::StringSwitch<Conversion>(name)
      .Case("abs", [](In in) { return abs(in[0]); })
      .Case("add", [](In in) { return in.bare(0) + in.bare(1); })
      .Case("arithmetic_right_shift", shiftedRight)
      .Cases({"bitwise_and", "logical_and"}, [](In in) { return in.bare(0) & in.bare(1); })
      .Cases({"bitwise_not", "logical_not"}, [](In in) { return ~in[0]; })
      .Cases({"bitwise_or", "logical_or"}, [](In in) { return in.bare(0) | in.bare(1); })
      .Cases({"bitwise_xor", "logical_xor"}, [](In in) { return in.bare(0) ^ in.bare(1); })
      .Case("cast", converted)
      .Case("ceil", [](In in) { return ceil(in[0]); })
      .Case("clamp", clamp)
      .Case("cos", [](In in) { return cos(in.real(0)); })
      .Case("equal", [](In in) { return equal(in.bare(0), in.bare(1)); })
      .Case("erf", [](In in) { return erf(in.real(0)); })
      .Case("exp", [](In in) { return in.shares().exp(in.real(0)); })
      .Case("floor", [](In in) { return floor(in[0]); })
      .Case("greater", [](In in) { return in.bare(0) > in.bare(1); })
      .Case("greater_equal", [](In in) { return in.bare(0) >= in.bare(1); })
      .Case("identity", [](In in) { return in[0]; })
      .Case("intdiv", [](In in) { return truncDivide(in.bare(0), in.bare(1)); })
      .Case("log", [](In in) { return log(in.real(0)); })
      .Case("logical_left_shift", [](In in) { return in.bare(0) << in.bare(1); })
      .Case("maximum", [](In in) { return larger(in, in.bare(0), in.bare(1)); })
      .Case("minimum", [](In in) { return smaller(in, in.bare(0), in.bare(1)); })
      .Case("mul", product)
      .Case("negate", negated)
      .Case("pow", [](In in) { return ieeePow(in.real(0), in.real(1)); })
      .Case("reciprocal", [](In in) { return in.shares().divide(1, in.real(0)); })
      .Case("rsqrt", [](In in) { return rsqrt(in.real(0)); })
      .Case("select", [](In in) { return where(in[0], in.bare(1), in.bare(2)); })
      .Case("sigmoid", [](In in) { return sigmoid(in.real(0)); })
      .Case("sin", [](In in) { return sin(in.real(0)); })
      .Case("sub", [](In in) { return in.shares().subtract(in.bare(0), in.bare(1)); })
      .Case("tanh", [](In in) { return tanh(in.real(0)); })
      .Default(nullptr);
}

Conversion findOther(StringRef name) {
  return llvm::StringSwitch<Conversion>(name)
      .Case("argmax", placeOfLargest)
      .Case("avg_pool2d",
            [](In in) {
              return averagePooling(in.unquantised({1, 2}).real(0), in.list("kernel"), in.window());
            })
      .Case("concat", [](In in) { return concat(in.all(), in.axis()); })
      .Cases({"conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"}, convolved)
      .Case("gather", [](In in) { return take(in[0], rowsOf(in), 0); })
      .Case("matmul", [](In in) { return matmul(in.unquantised({2, 3}).real(0), in.real(1)); })
      .Case(
          "max_pool2d",
          [](In in) { return maxPooling(in[0], in.list("kernel"), in.window(), in.ignoresNan()); })
      .Case("pad", padded)
      .Case("reduce_all", [](In in) { return all(in[0], {in.axis()}, true); })
      .Case("reduce_any", [](In in) { return any(in[0], {in.axis()}, true); })
      .Case("reduce_max", [](In in) { return largest(in, in[0]); })
      .Case("reduce_min", smallest)
      .Case("reduce_product", [](In in) { return prod(in[0], {in.axis()}, true); })
      .Case("reduce_sum", [](In in) { return in.shares().sum(in[0], {in.axis()}, true); })
      .Case("reshape", reshaped)
      .Case("resize", resized)
      .Case("reverse", [](In in) { return flip(in[0], {in.axis()}); })
      .Case("scatter", [](In in) { return put(in[0], rowsOf(in), in[2], 0); })
      .Case("slice", slice)
      .Case("tile", tile)
      .Case("transpose", transposed)
      .Default(nullptr);
}

bool isTosa(Operation *op) { return isa_and_present<tosa::TosaDialect>(op->getDialect()); }

Results convertOp(Operation *op, Importer &importer) {
  if (!isTosa(op) || op->hasTrait<OpTrait::ConstantLike>() || isa<tosa::YieldOp>(op))
    return {};
  Operator in(op, importer);
  StringRef name = op->getName().stripDialect();
  if (Conversion convert = findOther(name))
    return {cast(convert(in), in.type())};
  Conversion convert = findElementwise(name);
  if (!convert)
    throw Error("it has no conversion");
  // The last operands of these two are no part of the shape.
  unsigned count = isa<tosa::NegateOp>(op) ? 1 : isa<tosa::MulOp>(op) ? 2 : op->getNumOperands();
  Shape shape;
  for (unsigned number = 0; number < count; ++number)
    shape = broadcastShapes(shape, in[number].shape());
  // Luminal's i1 has no arithmetic that wraps.
  if (in.type() == ElementType::I1 && isa<tosa::AddOp, tosa::SubOp>(op))
    throw Error("it computes in i1");
  return {full(shape, convert(in), in.type())};
}

/// A constant stays TOSA's while an operator that stayed uses it.
void convertConstant(tosa::ConstOp op) {
  if (!isLuminalTensor(op.getType()) || op.getValues().getType() != op.getType() ||
      llvm::any_of(op->getUsers(), [](Operation *user) { return isTosa(user); }))
    return;
  OpBuilder builder(op);
  op.replaceAllUsesWith(
      arith::ConstantOp::create(builder, op.getLoc(), op.getValues()).getResult());
  op.erase();
}

struct ConvertTosaToLuminal : impl::ConvertTosaToLuminalBase<ConvertTosaToLuminal> {
  using Base::Base;
  void runOnOperation() override {
    Importer::convert(getOperation(), convertOp, remarks);
    getOperation()->walk([](Operation *op) {
      if (auto constant = dyn_cast<tosa::ConstOp>(op))
        convertConstant(constant);
      else if (isa<tosa::ConstShapeOp>(op) && op->use_empty())
        op->erase();
    });
  }
};

} // namespace
} // namespace luminal::frontend::from_tosa
