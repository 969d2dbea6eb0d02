// --convert-luminal-plan-to-host: a launch plan in upstream's dialects alone.
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Dialect/Plan/Memory.h"
#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Runtime/Runtime.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/TypeSwitch.h"

namespace luminal {
#define GEN_PASS_DEF_CONVERTPLANTOHOST
#define GEN_PASS_DEF_LOADBYVALOPERANDS
#include "Luminal/Conversion/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;

namespace {

constexpr unsigned kTensorMapBytes = 128, kTensorMapAlignment = 128;

class HostWriter {
public:
  explicit HostWriter(ModuleOp module)
      : symbols(symbolTables.getSymbolTable(module)),
        builder(module.getLoc(), module.getContext()) {}

  LogicalResult write(func::FuncOp plan) {
    function = plan;
    owned.clear();
    if (llvm::none_of(function.getOps(), [](Operation &op) {
          return isa_and_present<plan::PlanDialect>(op.getDialect());
        }))
      return success();
    awaitArguments();
    for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
      if (!isa_and_present<plan::PlanDialect>(op.getDialect()))
        continue;
      if (any_of(op.getOperandTypes(), llvm::IsaPred<TensorType>))
        return op.emitOpError("is still on tensors; run --luminal-plan-buffers first");
      if (isa<plan::CheckOp>(op))
        return op.emitOpError("is not a launch yet; run --luminal-report-checks first");
      if (auto launch = dyn_cast<plan::LaunchOp>(op);
          isa<plan::MegakernelOp, plan::AwaitProducersOp>(op) || (launch && launch.getTask()))
        return emitError(op.getLoc(),
                         "a host function cannot launch a megakernel, whose blocks must "
                         "all run at once; write a bundle, or use megakernel=off");
      builder.setInsertionPoint(&op);
      builder.setLoc(op.getLoc());
      TypeSwitch<Operation *>(&op)
          .Case<plan::WorkspaceOp, plan::ResultOp, plan::ConstantOp>(
              [&](auto buffer) { buffer.replaceAllUsesWith(convert(buffer)); })
          .Case<plan::CopyOp, plan::CublasOp, plan::LaunchOp>([&](auto step) { convert(step); });
      op.erase();
    }
    for (Value buffer : owned) {
      builder.setInsertionPoint(buffer.getParentBlock()->getTerminator());
      gpu::DeallocOp::create(builder, buffer.getLoc(), TypeRange(), ValueRange(), buffer);
    }
    IRRewriter rewriter(function.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    return namesake ? namesake->emitError("a function of the runtime has this name") : success();
  }

private:
  /// The caller may still be writing them on the default stream, which upstream's streams ignore.
  void awaitArguments() {
    auto *first = llvm::find_if(function.getArguments(),
                                [](Value argument) { return isa<MemRefType>(argument.getType()); });
    if (first == function.getArguments().end())
      return;
    builder.setInsertionPointToStart(&function.front());
    builder.setLoc(function.getLoc());
    callRuntime("luminalAwaitDefaultStream", kernelOperand(addressOf(*first)),
                "the default stream's work failed");
  }

  Value index(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  Value allocate(MemRefType type, ValueRange sizes) {
    return gpu::AllocOp::create(builder, type, Type(), ValueRange(), sizes, ValueRange())
        .getMemref();
  }

  /// The start of `buffer` under another row-major type.
  Value reinterpret(Value buffer, MemRefType type, ValueRange dynamicSizes) {
    if (type == buffer.getType() && type.hasStaticShape())
      return buffer;
    SmallVector<OpFoldResult> sizes = getMixedValues(type.getShape(), dynamicSizes, builder);
    SmallVector<OpFoldResult> strides(sizes.size());
    Value stride = index(1);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      strides[axis] = getAsOpFoldResult(stride);
      stride = builder.createOrFold<arith::MulIOp>(
          stride, getValueOrCreateConstantIndexOp(builder, builder.getLoc(), sizes[axis]));
    }
    return memref::ReinterpretCastOp::create(builder, type, buffer, builder.getIndexAttr(0), sizes,
                                             strides);
  }

  Value convert(plan::WorkspaceOp op) {
    SmallVector<Value> sizes(op.getType().getNumDynamicDims(), op.getBytes());
    return owned.emplace_back(allocate(op.getType(), sizes));
  }

  Value convert(plan::ResultOp op) {
    return op.getDonor() ? reinterpret(op.getDonor(), op.getType(), op.getSizes())
                         : allocate(op.getType(), op.getSizes());
  }

  Value convert(plan::ConstantOp op) {
    OpBuilder detached(op.getContext());
    auto global = memref::GlobalOp::create(detached, op.getLoc(), "constant",
                                           detached.getStringAttr("private"), op.getType(),
                                           op.getValue(), /*constant=*/true, IntegerAttr());
    StringAttr name = symbols.insert(global, function->getIterator());
    Value onHost = memref::GetGlobalOp::create(builder, op.getType(), name.getValue());
    Value onDevice = owned.emplace_back(allocate(op.getType(), {}));
    gpu::MemcpyOp::create(builder, TypeRange(), ValueRange(), onDevice, onHost);
    return onDevice;
  }

  void convert(plan::CopyOp op) {
    MemRefType type = op.getSource().getType();
    Value count =
        builder.createOrFold<arith::DivUIOp>(op.getBytes(), index(plan::elementBytes(type)));
    auto flat = MemRefType::get({ShapedType::kDynamic}, type.getElementType());
    Value source = reinterpret(op.getSource(), flat, count);
    gpu::MemcpyOp::create(builder, TypeRange(), ValueRange(),
                          reinterpret(op.getTarget(), flat, count), source);
  }

  Value addressOf(Value buffer) {
    return memref::ExtractAlignedPointerAsIndexOp::create(builder, buffer);
  }

  Value kernelOperand(Value operand) {
    if (operand.getType().isIndex())
      return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(), operand);
    Value address = addressOf(operand);
    return LLVM::IntToPtrOp::create(
        builder, LLVM::LLVMPointerType::get(builder.getContext(), plan::kGlobalSpace),
        kernelOperand(address));
  }

  Value constant(int64_t value, unsigned bits) {
    return arith::ConstantIntOp::create(builder, value, bits);
  }

  Value onStack(Type element, size_t count, unsigned alignment) {
    return LLVM::AllocaOp::create(builder, builder.getType<LLVM::LLVMPointerType>(), element,
                                  constant(static_cast<int64_t>(count), 64), alignment);
  }

  /// A pointer to these indices, as an array of `i64`.
  Value spill(ArrayRef<Value> indices) {
    Type i64 = builder.getI64Type();
    Value array = onStack(i64, indices.size(), sizeof(int64_t));
    for (auto [position, value] : llvm::enumerate(indices)) {
      Value place = LLVM::GEPOp::create(builder, array.getType(), i64, array,
                                        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(position)});
      LLVM::StoreOp::create(builder, kernelOperand(value), place);
    }
    return array;
  }

  /// A pointer to the map, which a call to the runtime fills in.
  Value encode(const plan::TensorMap &map, Value buffer) {
    int64_t elementBytes = plan::elementBytes(cast<ShapedType>(buffer.getType()));
    Value start = addressOf(buffer);
    start = builder.createOrFold<arith::AddIOp>(
        start, builder.createOrFold<arith::MulIOp>(map.offset, index(elementBytes)));
    Value encoded = onStack(builder.getI8Type(), kTensorMapBytes, kTensorMapAlignment);
    auto spillNumbers = [&](ArrayRef<int64_t> numbers) {
      return spill(llvm::map_to_vector(numbers, [&](int64_t number) { return index(number); }));
    };
    SmallVector<Value> arguments = {
        encoded,
        kernelOperand(start),
        constant(map.roundsToTf32 ? LUMINAL_TF32_ELEMENTS : elementBytes, 32),
        constant(std::ssize(map.box), 32),
        spill(map.sizes),
        spill(map.strides),
        spillNumbers(map.box),
        constant(map.swizzleBytes, 32)};
    if (!map.walks.empty())
      arguments.push_back(spillNumbers(map.walks));
    callRuntime(map.walks.empty() ? "luminalEncodeTensorMap" : "luminalEncodeIm2colMap", arguments,
                "a tensor map cannot be encoded");
    return encoded;
  }

  /// Declares the function on its first use.
  void callRuntime(StringRef name, ValueRange arguments, StringRef failure) {
    func::FuncOp &callee = declared[name];
    if (!callee) {
      namesake = namesake ? namesake : symbols.lookup(name);
      callee =
          func::FuncOp::create(function.getLoc(), name,
                               builder.getFunctionType(arguments.getTypes(), builder.getI32Type()));
      callee.setPrivate();
      symbols.insert(callee, function->getIterator());
    }
    Value status = func::CallOp::create(builder, callee, arguments).getResult(0);
    Value succeeded =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, status, constant(LuminalOk, 32));
    cf::AssertOp::create(builder, succeeded, failure);
  }

  Value floatTypeOf(Value buffer) {
    return constant(infoOf(elementOf(buffer.getType())).storedAs, 32);
  }

  void convert(plan::CublasOp op) {
    SmallVector<Value> arguments;
    for (Value buffer : {op.getA(), op.getB(), op.getC(), op.getScratch()})
      arguments.push_back(kernelOperand(addressOf(buffer)));
    arguments.append({constant(cast<ShapedType>(op.getScratch().getType()).getNumElements(), 64),
                      spill({op.getBatch(), op.getM(), op.getN(), op.getK()}),
                      spill(llvm::to_vector_of<Value>(
                          llvm::concat<Value>(op.getALayout(), op.getBLayout(), op.getCLayout()))),
                      floatTypeOf(op.getA()), floatTypeOf(op.getC())});
    for (bool flag : {op.getATransposed(), op.getBTransposed(), op.getTf32()})
      arguments.push_back(constant(flag ? 1 : 0, 32));
    callRuntime("luminalCallCublas", arguments, "a call of cuBLASLt failed");
  }

  std::optional<gpu::KernelDim3> clusterOf(plan::LaunchOp op) {
    auto sizes = symbolTables.lookupNearestSymbolFrom(op, op.getKernel())
                     ->getAttrOfType<DenseI32ArrayAttr>(NVVM::NVVMDialect::getClusterDimAttrName());
    if (!sizes)
      return std::nullopt;
    auto size = [&](int64_t axis) { return index(axis < sizes.size() ? sizes[axis] : 1); };
    return gpu::KernelDim3{size(0), size(1), size(2)};
  }

  void convert(plan::LaunchOp op) {
    Value runs =
        builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, op.getBlocks(), index(0));
    if (op.getGuard())
      runs = builder.createOrFold<arith::AndIOp>(op.getGuard(), runs);
    if (!matchPattern(runs, m_One()))
      builder.setInsertionPointToStart(scf::IfOp::create(builder, runs).thenBlock());

    SmallVector<Value> given = op.getKernelOperands(), operands;
    for (Value operand : given)
      operands.push_back(kernelOperand(operand));
    for (const plan::TensorMap &map : op.getTensorMaps())
      operands.push_back(encode(map, given[map.operand]));
    Value one = index(1), threads = index(op.getThreadsAttr().getInt());
    Value sharedBytes;
    if (int64_t bytes = op.getSharedBytesAttr().getInt())
      sharedBytes = constant(bytes, 32);
    gpu::LaunchFuncOp::create(builder, op.getKernel(), gpu::KernelDim3{op.getBlocks(), one, one},
                              gpu::KernelDim3{threads, one, one}, sharedBytes, operands, Type(),
                              ValueRange(), clusterOf(op));
  }

  SymbolTableCollection symbolTables;
  SymbolTable &symbols;
  ImplicitLocOpBuilder builder;
  func::FuncOp function;
  llvm::StringMap<func::FuncOp> declared;
  Operation *namesake = nullptr;
  SmallVector<Value> owned;
};

struct ConvertPlanToHost : luminal::impl::ConvertPlanToHostBase<ConvertPlanToHost> {
  void runOnOperation() override {
    HostWriter writer(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(writer.write(function)))
        return signalPassFailure();
  }
};

struct LoadByvalOperands : luminal::impl::LoadByvalOperandsBase<LoadByvalOperands> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      auto kernel = symbols.lookupNearestSymbolFrom<LLVM::LLVMFuncOp>(launch, launch.getKernel());
      if (!kernel || kernel.getNumArguments() != launch.getNumKernelOperands())
        return;
      OpBuilder builder(launch);
      for (auto [index, operand] : llvm::enumerate(launch.getKernelOperandsMutable()))
        if (auto type =
                kernel.getArgAttrOfType<TypeAttr>(index, LLVM::LLVMDialect::getByValAttrName());
            type && isa<LLVM::LLVMPointerType>(operand.get().getType()))
          operand.set(
              LLVM::LoadOp::create(builder, launch.getLoc(), type.getValue(), operand.get()));
    });
  }
};

} // namespace
