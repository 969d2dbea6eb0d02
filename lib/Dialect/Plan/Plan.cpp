#include "Luminal/Dialect/Plan/Plan.h"

#include "Luminal/Kernel/Tasks.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace luminal::plan;

#include "Luminal/Dialect/Plan/PlanDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Plan/PlanAttrs.cpp.inc"

void PlanDialect::initialize() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): about a lambda in MLIR's header.
  addAttributes<TaskAttr, TensorMapAttr>();
  addOperations<
#define GET_OP_LIST
#include "Luminal/Dialect/Plan/PlanOps.cpp.inc"
      >();
}

int64_t luminal::plan::elementBytes(ShapedType type) {
  return (type.getElementTypeBitWidth() + 7) / 8;
}

LogicalResult TensorMapAttr::verify(function_ref<InFlightDiagnostic()> emitError, unsigned,
                                    ArrayRef<int64_t> box, int64_t swizzleBytes, bool,
                                    ArrayRef<int64_t> walks) {
  if (box.empty() || box.size() > 5)
    return emitError() << "a tensor map has " << box.size() << " axes; expected 1 to 5";
  if (!walks.empty() && walks.size() + 6 != 3 * box.size())
    return emitError() << "an im2col map needs two corners and a step for each axis but two";
  for (int64_t size : box)
    if (size < 1 || size > 256)
      return emitError() << "a tensor map's box has a size of " << size << "; expected 1 to 256";
  if (!llvm::is_contained({0, 32, 64, 128}, swizzleBytes))
    return emitError() << "a tensor map's swizzle is " << swizzleBytes
                       << "; expected 0, 32, 64 or 128";
  return success();
}

LogicalResult TaskAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t cycles,
                               int64_t earlyBytes, DenseI64ArrayAttr extents,
                               DenseI64ArrayAttr spans, AffineMapAttr tiles,
                               DenseI64ArrayAttr operands, AffineMapAttr offsets) {
  int64_t rank = extents.size();
  if (cycles < 0 || earlyBytes < 0)
    return emitError() << "a task has a negative cost";
  if (rank > kMaxKernelAxes || spans.size() != rank || tiles.getValue().getNumResults() != rank ||
      tiles.getValue().getNumInputs() != 1 || offsets.getValue().getNumDims() < rank ||
      llvm::any_of(spans.asArrayRef(), [](int64_t span) { return span < 0 || span > INT32_MAX; }))
    return emitError() << "a task needs a span, a tile of its block and a dimension of its offsets "
                          "for each of its extents";
  if (operands.size() != offsets.getValue().getNumResults())
    return emitError() << "a task needs an operand for each of its offsets";
  return success();
}

/// A launch has one result for each output that is a tensor.
static SmallVector<Type> resultTypesFor(TypeRange outputs) {
  return llvm::filter_to_vector(outputs, llvm::IsaPred<RankedTensorType>);
}

static ParseResult parseOutputTypes(OpAsmParser &parser, SmallVectorImpl<Type> &outputs,
                                    SmallVectorImpl<Type> &results) {
  if (parser.parseTypeList(outputs))
    return failure();
  results = resultTypesFor(outputs);
  return success();
}

static void printOutputTypes(OpAsmPrinter &printer, Operation *, TypeRange outputs, TypeRange) {
  llvm::interleaveComma(outputs, printer);
}

static ParseResult parseTensorMaps(OpAsmParser &parser, ArrayAttr &maps,
                                   SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands) {
  auto parseList = [&](StringRef keyword, size_t count) {
    SmallVector<OpAsmParser::UnresolvedOperand> list;
    if (parser.parseKeyword(keyword) ||
        parser.parseOperandList(list, static_cast<int>(count), OpAsmParser::Delimiter::Paren))
      return ParseResult(failure());
    operands.append(list);
    return ParseResult(success());
  };
  SmallVector<Attribute> parsed;
  while (succeeded(parser.parseOptionalKeyword(TensorMapAttr::getMnemonic()))) {
    auto map = cast_if_present<TensorMapAttr>(TensorMapAttr::parse(parser, Type()));
    if (!map || parseList("offset", 1) || parseList("sizes", map.getBox().size()) ||
        parseList("strides", map.getBox().size()))
      return failure();
    parsed.push_back(map);
  }
  if (!parsed.empty())
    maps = parser.getBuilder().getArrayAttr(parsed);
  return success();
}

static void printTensorMaps(OpAsmPrinter &printer, LaunchOp op, ArrayAttr maps, OperandRange) {
  for (auto [index, map] : llvm::enumerate(op.getTensorMaps())) {
    printer.printNewline();
    printer << "  " << TensorMapAttr::getMnemonic();
    cast<TensorMapAttr>(maps[index]).print(printer);
    printer << " offset(" << map.offset << ") sizes(" << map.sizes << ") strides(" << map.strides
            << ")";
  }
}

void LaunchOp::build(OpBuilder &builder, OperationState &state, Operation *kernel, Value blocks,
                     int64_t threads, int64_t sharedBytes, Value guard, ValueRange inputs,
                     ValueRange outputs, ArrayRef<TensorMap> tensorMaps) {
  SmallVector<Attribute> maps;
  SmallVector<Value> mapOperands;
  for (const TensorMap &map : tensorMaps) {
    maps.push_back(TensorMapAttr::get(builder.getContext(), map.operand, map.box, map.swizzleBytes,
                                      map.roundsToTf32, map.walks));
    mapOperands.push_back(map.offset);
    mapOperands.append(map.sizes);
    mapOperands.append(map.strides);
  }
  auto name = SymbolRefAttr::get(SymbolTable::getSymbolName(kernel->getParentOp()),
                                 FlatSymbolRefAttr::get(kernel));
  build(builder, state, resultTypesFor(outputs.getTypes()), name, blocks, threads, sharedBytes,
        guard, inputs, outputs, mapOperands, maps.empty() ? nullptr : builder.getArrayAttr(maps),
        nullptr);
}

SmallVector<Value> LaunchOp::getKernelOperands() {
  return llvm::to_vector_of<Value>(llvm::concat<Value>(getInputs(), getOutputs()));
}

SmallVector<TensorMap> LaunchOp::getTensorMaps() {
  SmallVector<TensorMap> maps;
  if (!getMapsAttr())
    return maps;
  OperandRange rest = getMapOperands();
  for (auto map : getMapsAttr().getAsRange<TensorMapAttr>()) {
    size_t rank = map.getBox().size();
    maps.push_back({map.getOperand(), rest.front(), rest.slice(1, rank), rest.slice(1 + rank, rank),
                    llvm::to_vector(map.getBox()), map.getSwizzleBytes(), map.getTf32(),
                    map.getWalks().vec()});
    rest = rest.drop_front(1 + 2 * rank);
  }
  return maps;
}

static LogicalResult verifyTensorMaps(LaunchOp op) {
  SmallVector<Value> operands = op.getKernelOperands();
  size_t indices = 0;
  for (Attribute attribute :
       op.getMapsAttr() ? op.getMapsAttr().getValue() : ArrayRef<Attribute>()) {
    auto map = cast<TensorMapAttr>(attribute);
    // The builder does not check it, since MLIR's assertions are off.
    if (failed(TensorMapAttr::verify([&] { return op.emitError(); }, map.getOperand(), map.getBox(),
                                     map.getSwizzleBytes(), map.getTf32(), map.getWalks())))
      return failure();
    indices += 1 + 2 * map.getBox().size();
    auto type = map.getOperand() < operands.size()
                    ? dyn_cast<ShapedType>(operands[map.getOperand()].getType())
                    : ShapedType();
    if (!type || !type.getElementType().isIntOrFloat() ||
        !llvm::is_contained({1, 2, 4, 8}, elementBytes(type)))
      return op.emitOpError("has a tensor map of operand ")
             << map.getOperand() << ", which is not a buffer of 1, 2, 4 or 8-byte elements";
    int64_t rowBytes = map.getBox().front() * elementBytes(type);
    if (rowBytes % 16 != 0 || (map.getSwizzleBytes() != 0 && rowBytes > map.getSwizzleBytes()))
      return op.emitOpError("has a tensor map whose box is ")
             << rowBytes << " bytes wide; expected a multiple of 16, and no more than its swizzle";
  }
  if (indices != op.getMapOperands().size())
    return op.emitOpError("needs an offset for each tensor map, and a size and a stride for each "
                          "axis of its box");
  return success();
}

static LogicalResult verifyTask(LaunchOp op, TaskAttr task) {
  if (op.getMaps() || op.getThreads() > luminal::kTeamThreads ||
      op.getThreads() < luminal::kWarpSize || !llvm::isPowerOf2_64(op.getThreads()))
    return op.emitOpError("is a task, so it needs 32, 64 or 128 threads and no tensor map");
  SmallVector<Value> operands = op.getKernelOperands();
  for (int64_t operand : task.getOperands().asArrayRef())
    if (operand < 0 || operand >= std::ssize(operands) || operands[operand].getType().isIndex())
      return op.emitOpError("has a task that touches operand ")
             << operand << ", which is no buffer";
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getOutputs().empty())
    return emitOpError("needs at least one output");
  if (!llvm::equal(getResultTypes(), resultTypesFor(getOutputs().getTypes())))
    return emitOpError("needs one result for each output tensor, of the same type");
  if (getThreads() < 1 || getThreads() > 1024)
    return emitOpError("has ") << getThreadsAttr().getInt() << " threads; expected 1 to 1024";
  if (getSharedBytesAttr().getInt() < 0)
    return emitOpError("has a negative amount of shared memory");
  return getTaskAttr() ? verifyTask(*this, getTaskAttr()) : verifyTensorMaps(*this);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getKernel());
  if (!kernel)
    return emitOpError("names ") << getKernel() << ", which is not a kernel";
  size_t firstMap = getInputs().size() + getOutputs().size();
  size_t operands = firstMap + (getMapsAttr() ? getMapsAttr().size() : 0);
  if (kernel.getNumArguments() != operands + (getTask() ? kTaskParameters : 0))
    return emitOpError("passes ") << operands << " operands to " << getKernel() << ", which takes "
                                  << kernel.getNumArguments();
  for (size_t index = firstMap; index < operands; ++index)
    if (!kernel.getArgAttr(index, LLVM::LLVMDialect::getByValAttrName()))
      return emitOpError("passes a tensor map to parameter ")
             << index << " of " << getKernel() << ", which is not llvm.byval";
  return success();
}

void LaunchOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  for (OpOperand &output : getOutputsMutable())
    if (isa<MemRefType>(output.get().getType()))
      effects.emplace_back(MemoryEffects::Write::get(), &output);
}

LogicalResult MegakernelOp::verify() {
  ShapedType table = getTasks().getType();
  if (getSteps().empty() || getPlaces().size() != getSteps().size())
    return emitOpError("needs at least one step, and a place for each");
  if (table.getRank() != 2 || table.getDimSize(1) != kTaskColumns)
    return emitOpError("needs ") << kTaskColumns << " numbers for each task";
  return success();
}

LogicalResult MegakernelOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getKernel()))
    return emitOpError("names ") << getKernel() << ", which is not a kernel";
  return success();
}

LogicalResult CublasOp::verify() {
  if (getNumOperands() != 17)
    return emitOpError("needs an offset, a leading dimension and a batch stride for each matrix");
  if (!llvm::equal(getResultTypes(), resultTypesFor({getC().getType(), getScratch().getType()})))
    return emitOpError("needs one result for each output tensor, of the same type");
  auto elementOf = [](Value data) { return cast<ShapedType>(data.getType()).getElementType(); };
  Type a = elementOf(getA()), b = elementOf(getB()), c = elementOf(getC());
  bool isHalf = a.isF16() || a.isBF16();
  if (a != b || !(isHalf || a.isF32() || a.isF64()) || (c != a && !(isHalf && c.isF32())))
    return emitOpError("multiplies ")
           << a << " by " << b << " into " << c
           << "; expected one float type, or 16-bit factors of one type and an f32 result";
  if (getTf32() && !a.isF32())
    return emitOpError("can only round f32 factors to TF32");
  auto scratch = cast<ShapedType>(getScratch().getType());
  if (!scratch.hasStaticShape() || !scratch.getElementType().isInteger(8))
    return emitOpError("needs a known number of bytes as its scratch");
  return success();
}

void CublasOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand *input : {&getAMutable(), &getBMutable()})
    if (isa<MemRefType>(input->get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), input);
  for (OpOperand *output : {&getCMutable(), &getScratchMutable()})
    if (isa<MemRefType>(output->get().getType()))
      effects.emplace_back(MemoryEffects::Write::get(), output);
}

LogicalResult ResultOp::verify() {
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("needs one size for each '?' of ") << getType();
  return success();
}

LogicalResult ConstantOp::verify() {
  ShapedType type = getValue().getShapedType();
  if (type.getShape() != getType().getShape() ||
      type.getElementType() != getType().getElementType())
    return emitOpError("holds a ") << type << " in a " << getType();
  return success();
}

#define GET_OP_CLASSES
#include "Luminal/Dialect/Plan/PlanOps.cpp.inc"
