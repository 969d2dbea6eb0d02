#include "CopyTask.h"

#include "Luminal/Conversion/Scalars.h"
#include "Luminal/Dialect/Plan/Memory.h"
#include "Luminal/Kernel/Tasks.h"
#include "Luminal/Target/Rates.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace luminal::lowering;

namespace luminal::megakernel {

constexpr int kVectorsPerThread = 8;
constexpr int64_t kRowBytes = int64_t{kTeamThreads} * kVectorBytes,
                  kBlockBytes = kVectorsPerThread * kRowBytes;

gpu::GPUFuncOp buildCopyFunction(gpu::GPUModuleOp kernels, Location loc) {
  MLIRContext *context = kernels.getContext();
  lowering::Builder builder(loc, context);
  Type global = LLVM::LLVMPointerType::get(context, plan::kGlobalSpace),
       word = builder.getI32Type(), wide = builder.getI64Type();
  auto function = gpu::GPUFuncOp::create(
      builder, "copy",
      builder.getFunctionType({wide, global, global, word, word, word,
                               LLVM::LLVMPointerType::get(context, plan::kSharedSpace)},
                              {}));
  SymbolTable(kernels).insert(function);
  builder.setInsertionPointToStart(&function.front());
  plan::AwaitProducersOp::create(builder);

  auto number = [&](int64_t value) { return integer(builder, value, 64); };
  auto scaled = [&](unsigned argument, int64_t factor) -> Value {
    return arith::MulIOp::create(
        builder, arith::ExtUIOp::create(builder, wide, function.getArgument(argument)),
        number(factor));
  };
  Value start = scaled(3, kBlockBytes);
  Value left = arith::MinSIOp::create(
      builder, arith::SubIOp::create(builder, function.getArgument(0), start), number(kBlockBytes));
  auto addressOf = [&](unsigned argument, Value byte) -> Value {
    return LLVM::GEPOp::create(builder, global, builder.getI8Type(), function.getArgument(argument),
                               arith::AddIOp::create(builder, start, byte).getResult());
  };
  // A whole block has all its loads in flight at once. The last one may end anywhere.
  auto branch = scf::IfOp::create(
      builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, left, number(kBlockBytes)),
      /*withElseRegion=*/true);
  builder.setInsertionPointToStart(branch.thenBlock());
  SmallVector<std::pair<Value, Values>> loaded;
  for (int row = 0; row < kVectorsPerThread; ++row) {
    Value byte = arith::AddIOp::create(builder, scaled(4, kVectorBytes), number(row * kRowBytes));
    loaded.emplace_back(byte, loadWords(builder, addressOf(1, byte), Words(word, 4), false));
  }
  for (const auto &[byte, words] : loaded)
    storeWords(builder, addressOf(2, byte), words);

  builder.setInsertionPointToStart(branch.elseBlock());
  auto copyFrom = [&](Value first, Value end, Words words) {
    auto loop =
        scf::ForOp::create(builder, first, end, number(int64_t{kTeamThreads} * words.bytes()));
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    Values piece = loadWords(builder, addressOf(1, loop.getInductionVar()), words, false);
    storeWords(builder, addressOf(2, loop.getInductionVar()), piece);
  };
  Value inVectors = arith::AndIOp::create(builder, left, number(-kVectorBytes));
  copyFrom(scaled(4, kVectorBytes), inVectors, Words(word, 4));
  copyFrom(arith::AddIOp::create(builder, inVectors, scaled(4, 1)), left,
           Words(builder.getI8Type(), 1));
  builder.setInsertionPointAfter(branch);
  gpu::ReturnOp::create(builder);
  return function;
}

plan::LaunchOp launchCopy(plan::CopyOp copy, gpu::GPUFuncOp function, const Chip &chip) {
  MLIRContext *context = copy.getContext();
  lowering::Builder builder(copy.getLoc(), copy);
  Value blocks = builder.createOrFold<arith::CeilDivSIOp>(
      copy.getBytes(), arith::ConstantIndexOp::create(builder, kBlockBytes));
  auto launch =
      plan::LaunchOp::create(builder, function, blocks, kTeamThreads, 0, Value(),
                             ValueRange{copy.getBytes(), copy.getSource()}, copy.getTarget());

  // The one axis counts bytes.
  std::optional<int64_t> bytes = getConstantIntValue(copy.getBytes());
  AffineExpr axis = builder.getAffineDimExpr(0);
  auto offsetIn = [&](Value buffer) {
    return axis.floorDiv(plan::elementBytes(cast<ShapedType>(buffer.getType())));
  };
  // A load and then a store.
  double cycles =
      2 * chip.rates->memoryLatency + 2 * static_cast<double>(bytes.value_or(0)) /
                                          (chip.multiprocessors * chip.memoryBytesPerCycle());
  launch.setTaskAttr(plan::TaskAttr::get(
      context, std::llround(cycles), 0, builder.getDenseI64ArrayAttr(bytes.value_or(-1)),
      builder.getDenseI64ArrayAttr(kBlockBytes), AffineMapAttr::get(AffineMap::get(1, 0, axis)),
      builder.getDenseI64ArrayAttr({1, 2}),
      AffineMapAttr::get(AffineMap::get(
          1, 0, {offsetIn(copy.getSource()), offsetIn(copy.getTarget())}, context))));
  copy.erase();
  return launch;
}

} // namespace luminal::megakernel
