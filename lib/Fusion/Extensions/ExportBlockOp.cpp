#include "ExportBlockOp.h"

#include "Luminal/Dialect/Plan/Memory.h"
#include "Luminal/Dialect/Plan/Modelled.h"
#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace luminal::search {
namespace {

gpu::GPUModuleOp kernelsOf(ModuleOp module) {
  for (auto kernels : module.getOps<gpu::GPUModuleOp>())
    if (kernels->hasAttr(plan::kBlockOpsAttrName))
      return kernels;
  OpBuilder builder(module.getContext());
  auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
  kernels->setAttr(plan::kBlockOpsAttrName, builder.getUnitAttr());
  SymbolTable(module).insert(kernels, module.getBody()->begin());
  return kernels;
}

/// A task is given its place by the megakernel. A launch asks the hardware for it.
gpu::GPUFuncOp functionOf(const BlockSite &site, bool isTask, gpu::GPUModuleOp kernels) {
  std::string name = site.op->name + (isTask ? "_task" : "_kernel");
  if (auto known = kernels.lookupSymbol<gpu::GPUFuncOp>(name))
    return known;
  func::FuncOp block = site.block;
  auto builder = ImplicitLocOpBuilder::atBlockEnd(block.getLoc(), kernels.getBody());
  auto function = gpu::GPUFuncOp::create(
      builder, name,
      builder.getFunctionType(
          block.getArgumentTypes().drop_back(isTask ? 0 : plan::kTaskParameters), {}));
  builder.setInsertionPointToStart(&function.front());
  SmallVector<Value> arguments(function.getArguments());
  if (isTask) {
    plan::AwaitProducersOp::create(builder);
  } else {
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), builder.getUnitAttr());
    function.setKnownBlockSize(ArrayRef<int32_t>{site.op->threads, 1, 1});
    auto narrow = [&](Value index) -> Value {
      return arith::IndexCastOp::create(builder, builder.getI32Type(), index);
    };
    arguments.append({narrow(gpu::BlockIdOp::create(builder, gpu::Dimension::x)),
                      narrow(gpu::ThreadIdOp::create(builder, gpu::Dimension::x)),
                      arith::ConstantIntOp::create(builder, 0, 32),
                      plan::addressOfSharedMemory(builder, kernels)});
  }
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.front().without_terminator())
    builder.clone(op, mapping);
  gpu::ReturnOp::create(builder);
  return function;
}

/// A block writes its tile, and may read anything. An axis that is longer than any buffer says so,
/// and stands for the tile too where its place depends on run-time sizes.
plan::TaskAttr describeTask(const BlockSite &site, MLIRContext *context) {
  constexpr int64_t kAnywhere = int64_t{1} << 56;
  SmallVector<int64_t> extents{kAnywhere}, spans{0};
  std::vector<Index> tiles{0}, offsets(site.inputs.size() + 1, Index::variable(0));
  if (std::ssize(site.shape) < kMaxKernelAxes &&
      llvm::all_of(site.shape, [](const Index &size) { return size.asConstant().has_value(); })) {
    std::vector<Index> counts, positions;
    for (auto [size, span] : llvm::zip(site.shape, site.op->tile)) {
      positions.push_back(Index::variable(static_cast<int>(extents.size())));
      counts.push_back(span ? Ranges().ceilDiv(size, span) : 1);
      extents.push_back(*size.asConstant());
      spans.push_back(span);
    }
    llvm::append_range(tiles, Ranges().delinearize(Index::variable(0), counts));
    offsets.back() = linearize(positions, site.shape);
  }
  const Estimate &estimate = site.asTask->launches[0].scheduled.estimate;
  auto first = std::ssize(site.sizes);
  auto list = [&](ArrayRef<int64_t> numbers) { return DenseI64ArrayAttr::get(context, numbers); };
  return plan::TaskAttr::get(
      context, std::llround(std::clamp(estimate.cycles - estimate.launchCycles, 1.0, 1e15)), 0,
      list(extents), list(spans), AffineMapAttr::get(tile::buildMap(context, tiles, 1, 0, 0)),
      list(llvm::to_vector(llvm::seq<int64_t>(first, first + std::ssize(offsets)))),
      AffineMapAttr::get(tile::buildMap(context, offsets, static_cast<int>(extents.size()), 0, 0)));
}

} // namespace

Value exportBlockOp(ImplicitLocOpBuilder &builder, PlanWriter &sizes, const BlockSite &site,
                    const Plan &plan, ValueRange buffers) {
  bool isTask = &plan == site.asTask;
  gpu::GPUModuleOp kernels = kernelsOf(site.result.getDefiningOp()->getParentOfType<ModuleOp>());
  Value blocks = sizes.size(1);
  for (auto [size, span] : llvm::zip(site.shape, site.op->tile))
    blocks = builder.createOrFold<arith::MulIOp>(
        span ? sizes.size(Ranges().ceilDiv(size, span))
             : builder.createOrFold<arith::MinSIOp>(sizes.size(size), sizes.size(1)),
        blocks);
  auto inputs =
      llvm::map_to_vector(site.sizes, [&](const Index &size) { return sizes.size(size); });
  llvm::append_range(inputs, buffers.drop_back());
  auto launch =
      plan::LaunchOp::create(builder, functionOf(site, isTask, kernels), blocks, site.op->threads,
                             site.op->sharedBytes, Value(), inputs, buffers.take_back());
  auto isDynamic = [](const Index &size) { return !size.asConstant(); };
  plan::setModelled(launch, {plan.cycles, "", llvm::any_of(site.sizes, isDynamic)});
  if (isTask)
    launch.setTaskAttr(describeTask(site, builder.getContext()));
  return launch.getResult(0);
}

} // namespace luminal::search
