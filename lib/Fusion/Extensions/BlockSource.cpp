#include "BlockSource.h"

#include "Luminal/Dialect/Plan/Memory.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace luminal::search {
namespace {

LogicalResult checkNumbers(const BlockOp &op, Location loc) {
  constexpr int kMostThreads = 1024;
  if (op.threads < kWarpSize || op.threads > kMostThreads || op.threads % kWarpSize != 0)
    return complainOf(op, loc) << "it has " << op.threads
                               << " threads; expected a multiple of 32, up to 1024";
  if (op.sharedBytes < 0)
    return complainOf(op, loc) << "it has " << op.sharedBytes << " bytes of shared memory";
  if (llvm::any_of(op.tile, [](int64_t size) { return size < 0 || size > kMaxSize; }))
    return complainOf(op, loc) << "its tile's sizes must be from 0 to " << kMaxSize;
  if (!op.cycles)
    return complainOf(op, loc) << "it needs a function for its cycles";
  return success();
}

/// As a task, a block is only a part of the hardware's block.
bool speaksOfHardwareBlock(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto barrier = dyn_cast<NVVM::BarrierOp>(op))
    return !barrier.getBarrierId() || !barrier.getNumberOfThreads();
  if (name.consume_front("nvvm.read.ptx.sreg."))
    return llvm::is_contained({"tid", "ntid", "ctaid", "nctaid", "warpid"}, name.split('.').first);
  return name == "nvvm.barrier0";
}

LogicalResult checkBlock(const BlockOp &op, BlockSource &source) {
  Builder builder(source.block);
  SmallVector<Type> types;
  for (Type type : source.pattern.getArgumentTypes())
    types.append(cast<ShapedType>(type).getNumDynamicDims(), builder.getI64Type());
  types.append(source.pattern.getNumArguments() + 1,
               builder.getType<LLVM::LLVMPointerType>(plan::kGlobalSpace));
  types.append(3, builder.getI32Type());
  types.push_back(builder.getType<LLVM::LLVMPointerType>(plan::kSharedSpace));
  if (FunctionType wanted = builder.getFunctionType(types, {});
      source.block.getFunctionType() != wanted)
    return complainOf(op, source.block.getLoc())
           << "@block is " << source.block.getFunctionType() << "; expected " << wanted;

  auto check = [&](Operation *inner) -> WalkResult {
    auto complain = [&] { return complainOf(op, inner->getLoc()) << inner->getName(); };
    if (isa<func::ReturnOp>(inner))
      return success();
    if (!isa_and_present<arith::ArithDialect, math::MathDialect, scf::SCFDialect, LLVM::LLVMDialect,
                         NVVM::NVVMDialect>(inner->getDialect()))
      return complain() << " cannot stand in @block; expected arith, math, scf, llvm or nvvm";
    if (speaksOfHardwareBlock(inner))
      return complain() << " would be wrong in a megakernel; use @block's arguments, and give "
                           "nvvm.barrier its id and its number of threads";
    return success();
  };
  return failure(source.block.getBody().walk(check).wasInterrupted());
}

LogicalResult checkPatternOp(const BlockOp &op, Operation &inner) {
  auto isDynamic = [](NamedAttribute attribute) {
    auto list = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
    return list && llvm::is_contained(list.asArrayRef(), ShapedType::kDynamic);
  };
  auto complain = [&] { return complainOf(op, inner.getLoc()) << "a pattern cannot hold "; };
  if (isa<ScatterOp>(inner) || !(isLuminalOp(&inner) || isa<arith::ConstantOp>(inner)))
    return complain() << inner.getName();
  if (llvm::any_of(inner.getAttrDictionary(), isDynamic))
    return complain() << inner.getName() << " with an offset that is not a number";
  return success();
}

LogicalResult checkPattern(const BlockOp &op, BlockSource &source) {
  func::FuncOp pattern = source.pattern;
  auto complain = [&] { return complainOf(op, pattern.getLoc()); };
  Value result = source.result();
  if (Graph::isGiven(result) || Graph::isFree(result) || stripReshapes(result) != result)
    return complain() << "@pattern must end in an op that computes, and not in a reshape";
  if (int64_t rank = cast<ShapedType>(result.getType()).getRank(); rank != std::ssize(op.tile))
    return complain() << "its tile has " << op.tile.size() << " sizes, but its result has rank "
                      << rank;

  SetVector<Value> tensors;
  tensors.insert(result);
  for (size_t next = 0; next < tensors.size(); ++next)
    tensors.insert_range(tensorOperandsOf(tensors[next]));
  Graph graph(pattern);
  std::set<int> given;
  for (BlockArgument argument : pattern.getArguments()) {
    if (!tensors.contains(argument))
      return complain() << "@pattern does not read its argument " << argument.getArgNumber();
    for (const Index &size : graph.sizesOf(argument))
      given.insert(asVariable(size).value_or(-1));
  }
  for (Value tensor : tensors)
    for (const Index &size : graph.sizesOf(tensor))
      if (!std::ranges::includes(given, size.variables()))
        return complainOf(op, tensor.getLoc())
               << "a size in a pattern must be a product of numbers and its arguments' sizes";
  return success();
}

} // namespace

InFlightDiagnostic complainOf(const BlockOp &op, Location location) {
  return emitError(location) << "block op '" << op.name << "': ";
}

std::optional<int> asVariable(const Index &size) {
  std::set<int> variables = size.variables();
  if (variables.size() == 1 && size == Index::variable(*variables.begin()))
    return *variables.begin();
  return std::nullopt;
}

FailureOr<BlockSource> BlockSource::parse(const BlockOp &op, MLIRContext &context) {
  BlockSource source{parseSourceString<ModuleOp>(op.source, &context, op.name)};
  if (!source.module)
    return failure();
  source.pattern = source.module->lookupSymbol<func::FuncOp>("pattern");
  source.block = source.module->lookupSymbol<func::FuncOp>("block");
  if (!source.pattern || !source.block || source.module->getBody()->getOperations().size() != 2 ||
      !source.pattern.getBody().hasOneBlock() || !source.block.getBody().hasOneBlock())
    return complainOf(op, source.module->getLoc())
           << "expected the functions @pattern and @block, each of one block, and nothing else";
  return source;
}

LogicalResult prepareSource(BlockOp &op, PassManager &prepare) {
  MLIRContext &context = *prepare.getContext();
  // The search parses it again in a pass, where no dialect may be loaded.
  context.loadDialect<cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                      math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect>();
  FailureOr<BlockSource> source = BlockSource::parse(op, context);
  if (failed(source) || failed(checkNumbers(op, source->module->getLoc())))
    return failure();
  func::FuncOp pattern = source->pattern;
  if (pattern.getNumResults() != 1 || !isLuminalTensor(pattern.getResultTypes()[0]) ||
      !llvm::all_of(pattern.getArgumentTypes(), isLuminalTensor))
    return complainOf(op, pattern.getLoc()) << "@pattern must take tensors and give one";
  if (failed(checkBlock(op, *source)))
    return failure();
  for (Operation &inner : pattern.front().without_terminator())
    if (llvm::any_of(inner.getResultTypes(), llvm::IsaPred<ShapedType>) &&
        failed(checkPatternOp(op, inner)))
      return failure();

  source->block->remove();
  OwningOpRef<func::FuncOp> block(source->block);
  pattern.setPublic();
  if (failed(prepare.run(*source->module)))
    return failure();
  source->module->push_back(block.release());
  std::string prepared;
  llvm::raw_string_ostream stream(prepared);
  if (failed(writeBytecodeToFile(*source->module, stream)) || failed(checkPattern(op, *source)))
    return failure();
  op.source = std::move(prepared);
  return success();
}

} // namespace luminal::search
