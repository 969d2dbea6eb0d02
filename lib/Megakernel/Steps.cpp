#include "Steps.h"

#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Kernel/Tasks.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace luminal::megakernel {
namespace {

std::vector<Touch> touchesOf(plan::TaskAttr task, ArrayRef<Share> shares, int64_t operand,
                             MemRefType type) {
  Tiling tiling{task.getExtents().asArrayRef(), task.getSpans().asArrayRef(),
                tile::readMap(task.getTiles().getValue(), 1)};
  std::vector<Index> offsets;
  for (auto [touched, offset] : llvm::zip(
           task.getOperands().asArrayRef(),
           tile::readMap(task.getOffsets().getValue(), static_cast<int>(tiling.spans.size()))))
    if (touched == operand)
      offsets.push_back(offset);
  return findTouches(tiling, shares, offsets,
                     type.hasStaticShape() ? std::min(type.getNumElements(), kEndless) : kEndless,
                     static_cast<int>(plan::elementBytes(type)));
}

void addCosts(plan::TaskAttr task, std::optional<int64_t> blocks, ArrayRef<Share> shares,
              const Chip &chip, std::vector<Cost> &costs) {
  auto cycles = static_cast<double>(task.getCycles());
  double early = static_cast<double>(task.getEarlyBytes()) / chip.memoryBytesPerCycle();
  for (const Share &share : shares)
    costs.push_back({!blocks || share.end == INT32_MAX
                         ? cycles / kTeams
                         : cycles * (share.end - share.first) /
                               static_cast<double>(divideUp(*blocks, chip.multiprocessors)),
                     early});
}

} // namespace

Place placeOf(Value operand) {
  if (std::optional<int64_t> constant = getConstantIntValue(operand))
    return {Value(), *constant};
  if (auto result = operand.getDefiningOp<plan::ResultOp>(); result && result.getDonor())
    return placeOf(result.getDonor());
  auto view = operand.getDefiningOp<memref::ViewOp>();
  if (!view)
    return {operand, 0};
  if (std::optional<int64_t> offset = getConstantIntValue(view.getByteShift()))
    return {view.getSource(), *offset};
  // The offset stands for its slot. The index itself has the place (offset, 0).
  return {view.getByteShift(), 1};
}

Steps::Steps(ArrayRef<plan::LaunchOp> launches, const Chip &chip) {
  // What nothing writes orders nothing.
  DenseMap<Value, int> writtenSpaces;
  for (plan::LaunchOp launch : launches)
    for (Value output : launch.getOutputs())
      writtenSpaces.try_emplace(placeOf(output).first, writtenSpaces.size());

  // Repeated layers touch their buffers alike.
  using Key = std::tuple<const void *, const void *, size_t, std::optional<int64_t>>;
  std::map<Key, std::vector<Touch>> known;
  for (plan::LaunchOp launch : launches) {
    plan::TaskAttr task = launch.getTaskAttr();
    std::optional<int64_t> blocks = getConstantIntValue(launch.getBlocks());
    const auto &own = shares.emplace_back(shareOut(blocks, kTeams * chip.multiprocessors));
    addCosts(task, blocks, own, chip, costs);
    std::vector<Use> uses;
    for (auto [position, operand] : llvm::enumerate(launch.getKernelOperands())) {
      auto type = dyn_cast<MemRefType>(operand.getType());
      auto [space, offset] = placeOf(operand);
      if (!type || !writtenSpaces.contains(space))
        continue;
      auto [entry, isNew] = known.try_emplace(
          {task.getAsOpaquePointer(), type.getAsOpaquePointer(), position, blocks});
      if (isNew)
        entry->second = touchesOf(task, own, static_cast<int64_t>(position), type);
      uses.push_back(
          {writtenSpaces[space], offset, position >= launch.getInputs().size(), entry->second});
    }
    graph.addStep(static_cast<int>(own.size()), uses);
  }
}

} // namespace luminal::megakernel
