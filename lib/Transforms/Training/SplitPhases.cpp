// --luminal-split-phases.
#include "../Graph/Layouts.h"
#include "PhaseWriter.h"
#include "Saving.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALSPLITPHASES
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

LogicalResult checkOrder(const Phases &phases) {
  func::FuncOp function = phases.function;
  for (auto [number, result] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Operation *op = result.getDefiningOp();
    if (int needed = op ? phases.earliest(op) : phases.first(result);
        needed > phases.ofResult(number))
      return emitError(result.getLoc())
             << "result " << number << " is due in phase " << phases.ofResult(number)
             << ", but needs an argument of phase " << needed;
  }
  for (BlockArgument argument : function.getArguments())
    if (phases.isOverwritten(argument, phases.ofArgument(argument)))
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " is donated before its phase";
  return success();
}

/// Has both phases round a saved value, though the one that computes it could keep it wide.
void roundEverywhere(Value value) {
  ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value wide = castTo(builder, value, builder.getF32Type());
  value.replaceAllUsesExcept(castTo(builder, wide, getElementTypeOrSelf(value)),
                             wide.getDefiningOp());
}

/// For each maximum that a phase is given, sees to it that the phase has the very same scores.
void pinScores(func::FuncOp function, ValueRange due, Operation *saved) {
  SetVector<Value> given(llvm::from_range, saved->getOperands());
  OpSet ops = findOpsFor(due, given);
  OpSet repeated;
  SetVector<Value> rounded;
  for (auto maximum : function.getOps<MaxReduceOp>()) {
    Value scores = maximum.getInput();
    if (ops.contains(maximum) || !(ops.contains(scores.getDefiningOp()) || given.contains(scores)))
      continue;
    auto own = findScoreOps(scores, [&](Operation *op) { return ops.contains(op); });
    repeated.insert_range(own);
    rounded.insert(scores);
    for (Operation *op : own)
      rounded.insert_range(op->getOperands());
  }
  for (Value value : rounded)
    if (given.contains(value) && isHalf(elementOf(value.getType())) && value.getDefiningOp() &&
        !value.getDefiningOp<CastOp>())
      roundEverywhere(value);
  widenScores(inOrder(std::move(repeated)));
}

/// What is element for element with a convolution's image is saved with its channels last too.
void saveChannelsLast(const Phases &phases, ArrayRef<Operation *> holders) {
  llvm::MapVector<Value, int64_t> images = findImages(phases.function, {});
  for (size_t next = 0; next < images.size(); ++next) {
    auto [image, channels] = images.begin()[next];
    if (Operation *op = image.getDefiningOp(); op && isPointwise(op))
      for (Value operand : op->getOperands())
        if (!operand.getDefiningOp<ExpandOp>())
          images.try_emplace(operand, channels);
    for (Operation *user : llvm::make_filter_range(image.getUsers(), isPointwise))
      images.try_emplace(user->getResult(0), channels);
  }
  for (auto [image, channels] : images) {
    SmallVector<OpOperand *> held;
    for (OpOperand &use : image.getUses())
      if (llvm::is_contained(holders, use.getOwner()))
        held.push_back(&use);
    if (held.empty() || !image.getDefiningOp() || phases.findKept(image, phases.count()))
      continue;
    Value relaid = passChannelsLast(image, channels);
    for (OpOperand *use : held)
      use->set(relaid);
  }
}

/// A softmax's saved scores get aligned rows, since their gradient may take their place, and
/// matmuls read that.
void alignSavedScores(const Phases &phases, Operation *holder, Cut &cut) {
  DenseSet<Operation *> scores;
  for (auto maximum : func::FuncOp(phases.function).getOps<MaxReduceOp>())
    scores.insert_range(
        findScoreOps(maximum.getInput(), [](Operation *op) { return !isa<ExpandOp>(op); }));
  for (OpOperand &saved : holder->getOpOperands())
    if (scores.contains(saved.get().getDefiningOp()) && comesFromMatmul(saved.get()) &&
        !phases.findKept(saved.get(), phases.count()))
      if (PadOp aligned = passAlignedRows(saved.get())) {
        saved.set(aligned);
        cut.aligned.insert(aligned);
      }
}

struct LuminalSplitPhases : luminal::impl::LuminalSplitPhasesBase<LuminalSplitPhases> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Chip> target = findChip(chip);
    if (!target || std::isnan(memoryBudget) || memoryBudget < 0 || memoryBudget > 1) {
      emitError(getOperation().getLoc(),
                target ? "memory-budget must be from 0 to 1" : unknownChipMessage(chip));
      return signalPassFailure();
    }
    for (func::FuncOp function : graphsOf(getOperation()))
      if (!function.isExternal() && failed(split(function, {*target, allowTf32, memoryBudget})))
        return signalPassFailure();
  }

  static LogicalResult split(func::FuncOp function, const SavingOptions &options) {
    SymbolicSizes sizes(function.front(), function.getLoc());
    Phases phases(function);
    if (failed(checkOrder(phases)))
      return failure();
    // An op holds each phase's saved values, and so follows them when they are replaced.
    OpBuilder builder(function.front().getTerminator());
    SmallVector<Operation *> holders(phases.count());
    std::vector<SmallVector<int>> owners(phases.count());
    for (int phase = phases.count() - 1; phase >= 0; --phase) {
      SetVector<Value> saved =
          phase > 0 ? chooseSaved(phases, phase, sizes, options) : SetVector<Value>();
      for (Value value : saved)
        owners[phase].push_back(phases.first(value));
      holders[phase] = UnrealizedConversionCastOp::create(builder, function.getLoc(), TypeRange(),
                                                          saved.getArrayRef());
    }
    for (int phase = 1; phase < phases.count(); ++phase)
      pinScores(function, Phases(function).dueIn(phase), holders[phase]);
    saveChannelsLast(Phases(function), holders);
    Cut cut;
    for (Operation *holder : holders)
      alignSavedScores(Phases(function), holder, cut);
    for (auto [holder, phasesOf] : llvm::zip(holders, owners)) {
      auto &saved = cut.saved.emplace_back();
      for (auto [value, owner] : llvm::zip(holder->getOperands(), phasesOf))
        saved.try_emplace(value, owner);
      holder->erase();
    }
    writePhases(Phases(function), cut);
    function.erase();
    return success();
  }
};

} // namespace
} // namespace luminal
