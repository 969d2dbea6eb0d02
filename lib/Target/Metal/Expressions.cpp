// Types, constants and ops without effects.
#include "Printer.h"

#include "Luminal/Dialect/Tile/Tile.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <charconv>

using namespace mlir;

namespace luminal::metal {
namespace {

unsigned widthOf(Type type) { return type.isIndex() ? 64 : type.getIntOrFloatBitWidth(); }

std::string call(const std::string &function, ArrayRef<std::string> arguments) {
  return function + "(" + llvm::join(arguments, ", ") + ")";
}

std::string enclosed(const Expression &part) {
  return part.outermost.empty() ? part.text : "(" + part.text + ")";
}

/// It leaves out only the brackets that nobody would look for.
Expression infix(const Expression &left, StringRef sign, const Expression &right) {
  auto bindsTighter = [&](const Expression &part) { return sign == "+" && part.outermost == "*"; };
  bool chains = left.outermost == sign && llvm::is_contained<StringRef>({"+", "*", "&&"}, sign);
  return {(chains || bindsTighter(left) ? left.text : enclosed(left)) + " " + sign.str() + " " +
              (bindsTighter(right) ? right.text : enclosed(right)),
          sign};
}

std::string signedLiteral(const APInt &number) {
  if (number.isMinSignedValue() && number.getBitWidth() >= 32)
    return "(" + signedLiteral(number + 1) + " - 1)";
  return std::to_string(number.getSExtValue()) + (number.getBitWidth() > 32 ? "l" : "");
}

Expression literalOf(const APInt &number, Type type) {
  if (type.isInteger(1))
    return {number.isOne() ? "true" : "false"};
  if (number.isNegative() || widthOf(type) < 32)
    return {call(nameOf(type), signedLiteral(number))};
  return {std::to_string(number.getZExtValue()) + (widthOf(type) > 32 ? "ul" : "u")};
}

Expression literalOf(const APFloat &number, Type type) {
  float wide = number.convertToFloat();
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), wide).ptr);
  // Whether a decimal keeps a subnormal, or NAN a payload, is up to the compiler.
  if (number.isDenormal() || number.isNaN()) {
    std::string bits = "0x" + llvm::utohexstr(number.bitcastToAPInt().getZExtValue(), true) + "u";
    return {call("as_type<" + nameOf(type) + ">", type.isF32() ? bits : call("ushort", bits))};
  }
  if (number.isInfinity())
    text = number.isNegative() ? "-INFINITY" : "INFINITY";
  else
    text += text.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  return {type.isF32() ? text : call(nameOf(type), text)};
}

Expression literalOf(Attribute value, Type type) {
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    return {call(nameOf(type),
                 literalOf(splat.getSplatValue<Attribute>(), splat.getElementType()).text)};
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return literalOf(integer.getValue(), type);
  auto real = dyn_cast<FloatAttr>(value);
  return real ? literalOf(real.getValue(), type) : Expression();
}

} // namespace

std::string nameOf(Type type, bool isSigned) {
  if (auto vector = dyn_cast<VectorType>(type)) {
    std::string element = nameOf(vector.getElementType());
    int64_t length = vector.getRank() == 1 ? vector.getDimSize(0) : 0;
    return element.empty() || (length != 2 && length != 4) ? "" : element + std::to_string(length);
  }
  if (tile::isOpaqueMatrix(type))
    return "simdgroup_float8x8";
  if (!type.isIntOrIndex())
    return type.isF32() ? "float" : type.isF16() ? "half" : type.isBF16() ? "bfloat" : "";
  for (auto [width, name] : {std::pair(8U, "char"), {16, "short"}, {32, "int"}, {64, "long"}})
    if (widthOf(type) == width)
      return (isSigned ? "" : "u") + std::string(name);
  return type.isInteger(1) ? "bool" : "";
}

std::string Printer::asSigned(Value value) {
  if (value.getType().isInteger(1))
    return "(-" + call("int", textOf(value)) + ")";
  if (APInt number; widthOf(value.getType()) >= 32 && matchPattern(value, m_ConstantInt(&number)))
    return signedLiteral(number);
  return call(nameOf(value.getType(), /*isSigned=*/true), textOf(value));
}

/// Metal's functions take no bfloat, so 16-bit floats are computed with as f32.
Expression Printer::asFloat(Value value) {
  return value.getType().isF32() ? values[value] : Expression{call("float", textOf(value))};
}

Expression Printer::expressIntegers(Operation *op) {
  Value a = op->getOperand(0), b = op->getOperand(1);
  Type type = a.getType();
  StringRef name = op->getName().stripDialect();
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    // In the order eq, ne, slt, sle, sgt, sge, ult, ule, ugt, uge.
    static constexpr StringLiteral kSigns[] = {"==", "!=", "<",  "<=", ">",
                                               ">=", "<",  "<=", ">",  ">="};
    StringRef sign = kSigns[static_cast<size_t>(compare.getPredicate())];
    if (stringifyEnum(compare.getPredicate()).starts_with("s"))
      return infix({asSigned(a)}, sign, {asSigned(b)});
    return infix(values[a], sign, values[b]);
  }
  if (type.isInteger(1)) {
    StringRef sign = llvm::StringSwitch<StringRef>(name)
                         .Cases({"andi", "muli"}, "&&")
                         .Case("ori", "||")
                         .Cases({"xori", "addi", "subi"}, "!=")
                         .Default("");
    return sign.empty() ? Expression() : infix(values[a], sign, values[b]);
  }
  if (name == "maxsi" || name == "minsi")
    return {call(nameOf(type), call(name.take_front(3).str(), {asSigned(a), asSigned(b)}))};
  if (name == "remsi") {
    helpers.insert(helper::kRemainder);
    return {call(nameOf(type), call("signed_remainder", {asSigned(a), asSigned(b)}))};
  }
  if (name == "shrsi")
    return {call(nameOf(type), asSigned(a) + " >> " + asSigned(b))};
  // clang-format off
  StringRef sign = llvm::StringSwitch<StringRef>(name)
      .Case("addi", "+").Case("subi", "-").Case("muli", "*").Case("divui", "/").Case("remui", "%")
      .Case("andi", "&").Case("ori", "|").Case("xori", "^").Case("shli", "<<").Case("shrui", ">>")
      .Default("");
  // clang-format on
  if (sign.empty())
    return {};
  Expression result = infix(values[a], sign, values[b]);
  if (APInt term; sign == "+" && matchPattern(b, m_ConstantInt(&term)) && term.isNegative())
    result = infix(values[a], "-", literalOf(-term, type));
  // Narrow operands were promoted to int.
  return widthOf(type) < 32 ? Expression{call(nameOf(type), result.text)} : result;
}

Expression Printer::expressFloats(Operation *op) {
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return asFloat(v); });
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    bool isLess = compare.getPredicate() == arith::CmpFPredicate::OLT;
    if (!isLess && compare.getPredicate() != arith::CmpFPredicate::UNE)
      return {};
    return infix(operands[0], isLess ? "<" : "!=", operands[1]);
  }
  // clang-format off
  StringRef form = llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Case("arith.addf", "+").Case("arith.subf", "-").Case("arith.mulf", "*").Case("arith.divf", "/")
      .Case("arith.remf", "precise::fmod").Case("arith.maximumf", "maximum")
      .Case("math.exp2", "precise::exp2").Case("math.log2", "precise::log2")
      .Case("math.sqrt", "precise::sqrt").Case("math.sin", "precise::sin")
      .Case("llvm.intr.fma", "fma")
      .Default("");
  // clang-format on
  if (form.empty())
    return {};
  if (isa<arith::MaximumFOp>(op))
    helpers.insert(helper::kMaximum);
  auto texts = llvm::map_to_vector(operands, [](const Expression &part) { return part.text; });
  Expression result = form.size() == 1 ? infix(operands[0], form, operands[1])
                                       : Expression{call(form.str(), texts)};
  Type type = op->getResult(0).getType();
  return type.isF32() ? result : Expression{call(nameOf(type), result.text)};
}

Expression Printer::expressCast(Operation *op) {
  Value input = op->getOperand(0);
  Type type = op->getResult(0).getType();
  std::string name = nameOf(type);
  auto viaFloat = [&](const std::string &number) {
    return Expression{type.isF32() ? call(name, number) : call(name, call("float", number))};
  };
  if (isa<arith::BitcastOp>(op))
    return {call("as_type<" + name + ">", textOf(input))};
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op))
    return viaFloat(isa<arith::SIToFPOp>(op) ? asSigned(input) : textOf(input));
  if (type.isInteger(1))
    return infix(infix(values[input], "&", {"1u"}), "!=", {"0u"});
  if (isa<arith::ExtSIOp, arith::IndexCastOp>(op) && widthOf(type) > widthOf(input.getType()))
    return {call(name, asSigned(input)), "", asSigned(input)};
  bool isId = isa_and_present<gpu::ThreadIdOp, gpu::BlockIdOp>(input.getDefiningOp());
  bool staysAsItIs = (isId ? "uint" : nameOf(input.getType())) == name;
  return staysAsItIs ? values[input] : Expression{call(name, textOf(input))};
}

/// A chain of insertions is one constructor, or else the vector that it took apart.
Expression Printer::expressVector(LLVM::InsertElementOp last) {
  SmallVector<std::string> elements(last.getType().getNumElements());
  SetVector<Value> sources;
  for (auto step = last; step; step = step.getVector().getDefiningOp<LLVM::InsertElementOp>()) {
    std::optional<int64_t> place = getConstantIntValue(step.getPosition());
    if (!place || *place < 0 || *place >= std::ssize(elements) || !elements[*place].empty())
      return {};
    elements[*place] = textOf(step.getValue());
    auto extract = step.getValue().getDefiningOp<LLVM::ExtractElementOp>();
    bool stays = extract && getConstantIntValue(extract.getPosition()) == place;
    sources.insert(stays ? Value(extract.getVector()) : Value());
  }
  if (llvm::is_contained(elements, ""))
    return {};
  if (sources.size() == 1 && sources[0] && sources[0].getType() == last.getType())
    return values[sources[0]];
  return {call(nameOf(last.getType()), elements)};
}

Expression Printer::expressAddress(LLVM::GEPOp advance) {
  Buffer buffer = buffers.lookup(advance.getBase());
  if (advance.getIndices().size() != 1 || !advance.getElemType().isIntOrFloat())
    return {};
  unsigned step = widthOf(advance.getElemType()), unit = widthOf(buffer.element);
  if (step % unit != 0)
    return {};
  buffers[advance] = buffer;
  Value index = dyn_cast<Value>(advance.getIndices()[0]);
  std::optional<int64_t> known =
      index ? getConstantIntValue(index) : cast<IntegerAttr>(advance.getIndices()[0]).getInt();
  if (known == 0)
    return values[advance.getBase()];
  if (known)
    return infix(values[advance.getBase()], "+", {std::to_string(*known * (step / unit))});
  Expression offset{values[index].narrow.empty() ? asSigned(index) : values[index].narrow};
  if (step != unit)
    offset = infix(offset, "*", {std::to_string(step / unit)});
  return infix(values[advance.getBase()], "+", offset);
}

std::string Printer::pointerTo(const std::string &type, Value address) {
  helpers.insert(helper::kAs);
  return call("as<" + type + ">", textOf(address));
}

std::string Printer::elementAt(Value address, Type type) {
  if (type == buffers[address].element)
    return "*" + enclosed(values[address]);
  return "*" + pointerTo(nameOf(type), address);
}

Expression Printer::express(Operation *op) {
  Type type = op->getResult(0).getType();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return literalOf(constant.getValue(), type);
  if (auto advance = dyn_cast<LLVM::GEPOp>(op))
    return expressAddress(advance);
  if (auto insert = dyn_cast<LLVM::InsertElementOp>(op))
    return expressVector(insert);
  if (auto extract = dyn_cast<LLVM::ExtractElementOp>(op)) {
    int64_t place = getConstantIntValue(extract.getPosition()).value_or(-1);
    if (place < 0 || place >= extract.getVector().getType().getNumElements())
      return {};
    return {enclosed(values[extract.getVector()]) + "." + "xyzw"[place]};
  }
  // Which threads form a SIMD group is Metal's choice, so they are numbered by their groups.
  if (auto id = dyn_cast<gpu::ThreadIdOp>(op); id && id.getDimension() == gpu::Dimension::x)
    return {"simd_group * 32u + lane", "+"};
  if (auto id = dyn_cast<gpu::BlockIdOp>(op); id && id.getDimension() == gpu::Dimension::x)
    return {"group"};
  if (isa<gpu::SubgroupMmaConstantMatrixOp>(op))
    return {call("make_filled_simdgroup_matrix<float, 8, 8>", textOf(op->getOperand(0)))};
  if (isa<VectorType>(type) || op->getNumOperands() == 0)
    return {};
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return {enclosed(values[choice.getCondition()]) + " ? " +
                enclosed(values[choice.getTrueValue()]) + " : " +
                enclosed(values[choice.getFalseValue()]),
            "?"};
  if (auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op);
      intrinsic && intrinsic.getIntrin() == "llvm.fptosi.sat") {
    helpers.insert(helper::kToInteger);
    return {call(nameOf(type),
                 call("to_integer<" + nameOf(type, true) + ">", asFloat(op->getOperand(0)).text))};
  }
  if (isa<arith::BitcastOp, arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::IndexCastOp,
          arith::SIToFPOp, arith::TruncFOp, arith::TruncIOp, arith::UIToFPOp>(op))
    return expressCast(op);
  if (op->getOperand(0).getType().isFloat())
    return expressFloats(op);
  bool isArithmetic = isa<arith::ArithDialect>(op->getDialect()) && op->getNumOperands() == 2;
  return isArithmetic ? expressIntegers(op) : Expression();
}

} // namespace luminal::metal
