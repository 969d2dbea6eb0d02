#include "Luminal/Runtime/Sizes.h"

#include "Luminal/Runtime/Error.h"

#include <limits>

namespace luminal::runtime {
namespace {

/// Wide enough for the exact result of any operation on two sizes.
using Wide = __int128;

int64_t signExtend(Wide value, int bits) {
  return static_cast<int64_t>(static_cast<uint64_t>(value) << (64 - bits)) >> (64 - bits);
}

Wide zeroExtend(int64_t value, int bits) {
  return static_cast<uint64_t>(value) << (64 - bits) >> (64 - bits);
}

Wide floorDivide(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

bool divides(SizeOpcode opcode) {
  return opcode >= SizeOpcode::Divide && opcode <= SizeOpcode::RemainderUnsigned;
}

bool shifts(SizeOpcode opcode) {
  return opcode >= SizeOpcode::ShiftLeft && opcode <= SizeOpcode::ShiftRightUnsigned;
}

class Evaluator {
public:
  Evaluator(const Function &function, CallSizes &sizes) : function(function), sizes(sizes) {}

  void evaluate(const SizeOp &op) {
    auto operand = [&](size_t i) { return i < op.operands.size() ? value(op.operands[i]) : 0; };
    int64_t a = operand(0), b = operand(1);
    if (op.opcode == SizeOpcode::Check && a == 0)
      fail(op.place, op.message, comparedSizes(function.sizes[op.operands[0]]));
    if (divides(op.opcode) && b == 0)
      fail(op.place, "a size is divided by zero");
    if (shifts(op.opcode) && (b < 0 || b >= op.bits))
      fail(op.place, "a size is shifted by ", b, " bits");
    Wide exact = compute(op, a, b, operand(2));
    int64_t result = signExtend(exact, op.opcode == SizeOpcode::ZeroExtend ? 64 : op.bits);
    if (op.checksOverflow && result != exact)
      fail(op.place, "a size overflows");
    sizes.values.push_back(result);
  }

  TensorType typeOf(const Result &result) const {
    TensorType type = result.type;
    auto next = result.sizes.begin();
    for (int64_t &size : type.shape) {
      if (size == kDynamicSize)
        size = value(*next++);
      if (size < 0)
        fail(result.place, "a size of the result ", result.type.str(), " is ", size);
    }
    if (result.donor && sizes.arguments[*result.donor].bytes() != type.bytes())
      fail(function.arguments[*result.donor].place, "argument ", *result.donor,
           " cannot be donated to a result of another size, ", type.str());
    return type;
  }

  void check(const Launch &launch) const {
    if (!sizes.runs(launch))
      return;
    int64_t blocks = value(launch.blocks);
    if (blocks < 0 || blocks > std::numeric_limits<int32_t>::max())
      fail(function.place, "kernel ", launch.kernel, " needs ", blocks,
           " blocks, which no grid holds");
    for (const TensorMap &map : launch.tensorMaps)
      if (std::string problem = sizes.viewOf(map).findProblem(); !problem.empty())
        fail(function.place, "a tensor map of kernel ", launch.kernel, " ", problem);
  }

  void check(const LibraryCall &call) const {
    if (std::string problem = findProblem(sizes.matmulOf(call)); !problem.empty())
      fail(call.place, "the matmul ", problem);
  }

  template <typename... Parts>
  [[noreturn]] void fail(const std::string &place, const Parts &...parts) const {
    std::string types;
    for (const TensorType &type : sizes.arguments)
      types.append(types.empty() ? "; the arguments are " : ", ").append(type.str());
    throw Error::at(place, parts..., types);
  }

private:
  int64_t value(SizeId id) const { return sizes.values[id]; }

  std::string comparedSizes(const SizeOp &condition) const {
    if (condition.opcode != SizeOpcode::Equal)
      return "";
    return concat(" (", value(condition.operands[0]), " is not ", value(condition.operands[1]),
                  ")");
  }

  Wide compute(const SizeOp &op, int64_t first, int64_t second, int64_t third) const {
    Wide a = first, b = second;
    Wide unsignedA = zeroExtend(first, op.bits), unsignedB = zeroExtend(second, op.bits);
    // Sign extension keeps the unsigned order, so a comparison needs no width.
    bool below = static_cast<uint64_t>(first) < static_cast<uint64_t>(second);
    // clang-format off
    switch (op.opcode) {
      using enum SizeOpcode;
    case Constant:            return op.value;
    case Dimension:           return sizes.arguments[op.value].shape[op.axis];
    case Check:
    case Truncate:            return a;
    case ZeroExtend:          return unsignedA;
    case Add:                 return a + b;
    case Subtract:            return a - b;
    case Multiply:            return a * b;
    case Divide:              return a / b;
    case DivideUnsigned:      return unsignedA / unsignedB;
    case CeilDivide:          return -floorDivide(-a, b);
    case CeilDivideUnsigned:  return -floorDivide(-unsignedA, unsignedB);
    case FloorDivide:         return floorDivide(a, b);
    case Remainder:           return a % b;
    case RemainderUnsigned:   return unsignedA % unsignedB;
    case Maximum:             return std::max(a, b);
    case MaximumUnsigned:     return below ? b : a;
    case Minimum:             return std::min(a, b);
    case MinimumUnsigned:     return below ? a : b;
    case And:                 return a & b;
    case Or:                  return a | b;
    case Xor:                 return a ^ b;
    case ShiftLeft:           return a << second;
    case ShiftRight:          return a >> second;
    case ShiftRightUnsigned:  return unsignedA >> second;
    case Equal:               return a == b;
    case NotEqual:            return a != b;
    case Less:                return a < b;
    case LessUnsigned:        return below;
    case LessOrEqual:         return a <= b;
    case LessOrEqualUnsigned: return below || a == b;
    case Select:              return a != 0 ? b : third;
    }
    // clang-format on
    return 0;
  }

  const Function &function;
  CallSizes &sizes;
};

} // namespace

TensorView CallSizes::viewOf(const TensorMap &map) const {
  TensorView view{.elementBytes = map.elementBytes,
                  .offset = values[map.offset],
                  .rank = map.box.size(),
                  .swizzleBytes = map.swizzleBytes,
                  .roundsToTf32 = map.roundsToTf32};
  for (size_t axis = 0; axis < view.rank; ++axis) {
    view.sizes[axis] = values[map.sizes[axis]];
    view.strides[axis] = values[map.strides[axis]];
    view.box[axis] = map.box[axis];
  }
  if (!map.walks.empty())
    view.setWalks(map.walks.data());
  return view;
}

Matmul CallSizes::matmulOf(const LibraryCall &call) const {
  auto matrixOf = [&](const MatrixOf<SizeId> &matrix) {
    return Matrix{matrix.element, matrix.transposed, values[matrix.offset], values[matrix.leading],
                  values[matrix.batchStride]};
  };
  const MatmulOf<SizeId> &matmul = call.matmul;
  return {values[matmul.batch], values[matmul.m],   values[matmul.n],
          values[matmul.k],     matrixOf(matmul.a), matrixOf(matmul.b),
          matrixOf(matmul.c),   matmul.allowTf32,   matmul.scratchBytes};
}

void checkArgumentCount(const Function &function, size_t count) {
  if (count == function.arguments.size())
    return;
  std::string types;
  for (const Argument &argument : function.arguments)
    types.append(types.empty() ? "" : ", ").append(argument.type.str());
  throw Error::at(function.place, "@", function.name, "(", types, ") takes ",
                  counted(function.arguments.size(), "input"), ", but got ", count);
}

void checkArgumentShape(const Function &function, size_t index, const Shape &shape,
                        std::string_view origin) {
  const Argument &argument = function.arguments[index];
  if (argument.type.admits(shape))
    return;
  std::string sizes;
  for (int64_t size : shape)
    sizes.append(sizes.empty() ? "" : ", ").append(std::to_string(size));
  throw Error::at(argument.place, "argument ", index, " of @", function.name, " is ",
                  argument.type.str(), ", but ", origin, " has shape (", sizes, ")");
}

CallSizes computeSizes(const Function &function, const std::vector<Shape> &argumentShapes) {
  checkArgumentCount(function, argumentShapes.size());
  CallSizes sizes;
  for (size_t i = 0; i < argumentShapes.size(); ++i) {
    checkArgumentShape(function, i, argumentShapes[i], "its input");
    sizes.arguments.push_back({function.arguments[i].type.element, argumentShapes[i]});
  }
  Evaluator evaluator(function, sizes);
  sizes.values.reserve(function.sizes.size());
  for (const SizeOp &op : function.sizes)
    evaluator.evaluate(op);
  for (const Result &result : function.results)
    sizes.results.push_back(evaluator.typeOf(result));
  for (const Step &step : function.steps)
    if (const auto *launch = std::get_if<Launch>(&step))
      evaluator.check(*launch);
    else if (const auto *call = std::get_if<LibraryCall>(&step))
      evaluator.check(*call);
  sizes.workspaceBytes = sizes.values[function.workspaceBytes];
  if (sizes.workspaceBytes < 0)
    evaluator.fail(function.place, "a temporary has a negative size");
  return sizes;
}

} // namespace luminal::runtime
