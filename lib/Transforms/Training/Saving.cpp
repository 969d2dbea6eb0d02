// What to save is a minimum cut. Each value of an earlier phase has two nodes:
//
//   source --(to compute it again)--> in --(to save it)--> out --(infinite)--> its users' in
//
// Costs are in bytes of device memory, which stand for the time that moving them takes.
#include "Saving.h"

#include "MinCut.h"

#include "Luminal/Target/Rates.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;

namespace luminal {
namespace {

/// What holding a byte until a later phase counts as, beside writing and reading it.
constexpr double kHolding = 0.5;
/// The share of a pointwise op's time that the kernel around it does not hide.
constexpr double kExposed = 0.5;
/// A matmul computes a factor in registers if one tile has all of the other factor's columns, and
/// that factor is a softmax's weights or far larger than the result.
constexpr double kMostColumns = 256, kLeastShrinking = 8;
/// Outweighs any real cost, and still leaves the cheapest of the forbidden cuts.
constexpr double kForbidden = 0x1p30, kBeyondAnyBudget = 0x1p24;

/// What a kernel would load for it.
Value underViews(Value value) {
  for (Operation *op = value.getDefiningOp();
       op && (rearranges(op) || isa<PadOp>(op) || isWidening(op)); op = value.getDefiningOp())
    value = op->getOperand(0);
  return value;
}

/// Whether it gives the same bits in every kernel, given the same operands.
bool isExact(Operation *op) {
  std::optional<WithNumber> scaled = asScaled(op);
  return !getElementTypeOrSelf(op->getResult(0)).isFloat() || rearranges(op) ||
         isa<arith::ConstantOp, tensor::FromElementsOp, IotaOp, CastOp, SelectOp, PadOp, ConcatOp,
             GatherOp, MaxReduceOp>(op) ||
         (scaled && scaled->number == -1);
}

class Chooser {
public:
  Chooser(Phases &phases, int phase, const SymbolicSizes &sizes, const SavingOptions &options)
      : phases(phases), phase(phase), sizes(sizes), options(options) {
    Block &body = phases.function.front();
    for (Value port : llvm::concat<Value>(llvm::to_vector(ValueRange(body.getArguments())),
                                          llvm::to_vector(body.getTerminator()->getOperands())))
      largestPort = std::max(largestPort, sizes.estimateBytes(port));
    findStored(body);
  }

  SetVector<Value> run() {
    SetVector<Value> saved;
    do {
      saved = cut(1);
      if (double most = options.memoryBudget * heldBytes(saved); heldBytes(saved) > most)
        saved = cutWithin(most);
    } while (settleLogits(saved) || settleDecisions(saved));
    return saved;
  }

private:
  bool isEarlier(Value value) const { return phases.first(value) < phase; }
  bool isHeldAnyway(Value value) const {
    return isa<BlockArgument>(value) ? !phases.isOverwritten(value, phase)
                                     : phases.findKept(value, phase).has_value();
  }

  double heldBytes(const SetVector<Value> &saved) const {
    double bytes = 0;
    for (Value value : saved)
      bytes += isHeldAnyway(value) ? 0 : sizes.estimateBytes(value);
    return bytes;
  }

  /// The values that have a buffer whether or not they are saved, and would have one again: most
  /// factors of matmuls, and what is used on the other side of one.
  void findStored(Block &body) {
    DenseMap<Value, int> matmulsBefore;
    DenseSet<Value> weights;
    for (Operation &op : body) {
      if (!givesTensor(&op) || !isEarlier(op.getResult(0)))
        continue;
      Value result = op.getResult(0);
      if (auto maximum = dyn_cast<MaxReduceOp>(op))
        weights.insert_range(findDifferences(maximum));
      int most = 0;
      for (Value operand : op.getOperands()) {
        most = std::max(most, matmulsBefore.lookup(operand));
        if (weights.contains(operand) && (isPointwise(&op) || rearranges(&op)))
          weights.insert(result);
      }
      MulOp terms = termsOfContraction(&op);
      matmulsBefore[result] = most + (terms != nullptr);
      for (Value factor : terms ? ValueRange(terms->getOperands()) : ValueRange())
        if (double elements = sizes.estimateElements(underViews(factor));
            sizes.estimateElements(terms) > kMostColumns * elements ||
            !(weights.contains(factor) ||
              elements >= kLeastShrinking * sizes.estimateElements(result)))
          stored.insert(underViews(factor));
      for (Value operand : op.getOperands())
        if (int own = matmulsBefore.lookup(operand); own > 0 && own < most && !areTerms(&op))
          stored.insert(underViews(operand));
    }
    // Another rounding of these would move the scores away from their maximum.
    for (auto maximum : body.getOps<MaxReduceOp>())
      if (isEarlier(maximum) && !findDifferences(maximum).empty())
        findScores(maximum);
  }

  void findScores(MaxReduceOp maximum) {
    for (Operation *op : findScoreOps(maximum.getInput(), [](Operation *) { return true; })) {
      Value result = op->getResult(0);
      auto follows = [&](const DenseSet<Value> &values) {
        return llvm::any_of(op->getOperands(), [&](Value v) { return values.contains(v); });
      };
      MulOp terms = termsOfContraction(op);
      if (terms)
        stored.insert_range(llvm::map_range(terms->getOperands(), underViews));
      if (terms || follows(scores))
        scores.insert(result);
      if (terms ? isLookedUpLast(result) : follows(logits) && !isa<SliceOp>(op))
        logits.insert(result);
    }
  }

  /// Whether a gather reads it, and no later matmul of its phase needs it. It then has a buffer
  /// while all that the phase saves has one too.
  bool isLookedUpLast(Value value) const {
    OpSet later(value.user_begin(), value.user_end());
    bool isLookedUp = false;
    for (size_t next = 0; next < later.size(); ++next) {
      Operation *op = later[next];
      if (!givesTensor(op) || !isEarlier(op->getResult(0)))
        continue;
      if (termsOfContraction(op))
        return false;
      isLookedUp |= isa<GatherOp>(op);
      later.insert_range(op->getUsers());
    }
    return isLookedUp;
  }

  double costOfMatmul(Operation *sum, MulOp terms) const {
    const Chip &chip = options.chip;
    double peak = std::ranges::max(chip.matrixFlopsPerCycle) / (1 + chip.rates->tensorSlowdown),
           plain = 2 * chip.lanesPerCycle;
    bool isNarrow = llvm::all_of(terms->getOperands(), [](Value factor) {
      return isHalf(elementOf(underViews(factor).getType()));
    });
    double rate = isNarrow                                          ? peak
                  : options.allowTf32 || sum->hasAttr(tf32AttrName) ? peak / 2
                                                                    : plain;
    // Only a shallow matmul runs inside the kernel of another. A deep one's result is stored.
    double results = sizes.estimateElements(sum->getResult(0));
    double moved =
        sizes.estimateElements(terms) <= kMostColumns * results ? 0 : (isNarrow ? 4 : 8) * results;
    return moved +
           2 * sizes.estimateElements(terms) / std::max(rate, plain) * chip.memoryBytesPerCycle();
  }

  /// A factor without a buffer is computed once more for each matmul that takes it.
  double costToRemake(MulOp terms) const {
    double cost = 0;
    for (Value factor : llvm::map_range(terms->getOperands(), underViews))
      cost += stored.contains(factor) || !factor.getDefiningOp() ? 0 : sizes.estimateBytes(factor);
    return cost;
  }

  double costToRecompute(Operation *op) const {
    Value value = op->getResult(0);
    // Logits that are computed again are stored in both phases.
    double cost = stored.contains(value) || (logits.contains(value) && termsOfContraction(op))
                      ? 2 * sizes.estimateBytes(value)
                      : 0;
    if (MulOp terms = termsOfContraction(op))
      cost += costOfMatmul(op, terms) + costToRemake(terms);
    else if (isa<SumReduceOp, MaxReduceOp>(op))
      cost += sizes.estimateElements(op->getOperand(0));
    else if (isa<ScatterOp>(op))
      cost += 2 * sizes.estimateBytes(value) +
              2 * sizes.estimateBytes(cast<ScatterOp>(op).getUpdates());
    else if (isPointwise(op) && !isa<CastOp>(op) && !areTerms(op))
      cost += kExposed * sizes.estimateElements(value) / options.chip.lanesPerCycle *
              options.chip.memoryBytesPerCycle();
    // Two copies of a result could differ, and its caller has one.
    bool isKept = isHeldAnyway(value) && !rearranges(op) && !hasHint(op, kRecomputeHint);
    bool mustSave = isKept || pinned.contains(op) || (hasHint(op, kSaveHint) && !rearranges(op));
    return mustSave ? kForbidden * kForbidden * (cost + 1) : cost;
  }

  double costToSave(Value value, double holding) const {
    double bytes = sizes.estimateBytes(value);
    if (isHeldAnyway(value))
      return bytes;
    Operation *op = value.getDefiningOp();
    // An exact product takes its divisor from the reciprocal itself.
    if (op && (isa<RecipOp>(op) && llvm::any_of(op->getUsers(), [](Operation *user) {
                 return isa<MulOp>(user) && cast<MulOp>(user).getExact();
               })))
      return INFINITY;
    if (Value base = underViews(value); isa<BlockArgument>(base) && isHeldAnyway(base))
      return INFINITY;
    // A value that dwarfs every argument and result is what would exhaust the memory.
    double cost =
        logits.contains(value)
            ? bytes * (1 + holding)
            : bytes * (1 + !stored.contains(value) + holding * std::max(1.0, bytes / largestPort));
    return op && (hasHint(op, kRecomputeHint) || unsaved.contains(op)) ? kForbidden * (cost + 1)
                                                                       : cost + 1;
  }

  /// `pressure` multiplies the cost of holding.
  SetVector<Value> cut(double pressure) const {
    SetVector<Value> earlier;
    auto needed =
        llvm::filter_to_vector(phases.dueIn(phase), [&](Value v) { return isEarlier(v); });
    for (Operation *op : findOpsFor(phases.dueIn(phase), {}))
      for (Value operand : tensorOperandsOf(op->getResult(0)))
        if (isEarlier(operand))
          isEarlier(op->getResult(0)) ? (void)earlier.insert(operand) : needed.push_back(operand);
    earlier.insert_range(needed);
    DenseMap<Value, int> nodes;
    for (Value value : earlier)
      nodes.try_emplace(value, 2 * nodes.size() + 2);

    // Whole numbers subtract exactly, so equal cuts stay equal.
    MinCut network(static_cast<int>(2 * earlier.size() + 2));
    for (Value value : earlier) {
      Operation *op = value.getDefiningOp();
      int in = nodes.at(value);
      network.addEdge(MinCut::kSource, in, op ? std::ceil(costToRecompute(op)) : INFINITY);
      network.addEdge(in, in + 1, std::ceil(costToSave(value, kHolding * pressure)));
      for (Value operand : tensorOperandsOf(value))
        network.addEdge(nodes.at(operand) + 1, in, INFINITY);
    }
    for (Value value : needed)
      network.addEdge(nodes.at(value) + 1, MinCut::kSink, INFINITY);
    network.solve();

    SetVector<Value> saved, reached(llvm::from_range, needed);
    for (size_t next = 0; next < reached.size(); ++next)
      if (Value value = reached[next]; !network.isWithSource(nodes.at(value)))
        reached.insert_range(tensorOperandsOf(value));
      else if (value.getDefiningOp() || !isHeldAnyway(value))
        saved.insert(value);
    return saved;
  }

  /// The fastest cut that some price of memory keeps within `most` bytes, or else the smallest.
  SetVector<Value> cutWithin(double most) const {
    double low = 1, high = kBeyondAnyBudget;
    SetVector<Value> best = cut(high);
    while (heldBytes(best) <= most && high > 1.05 * low) {
      double middle = std::sqrt(low * high);
      SetVector<Value> saved = cut(middle);
      bool fits = heldBytes(saved) <= most;
      (fits ? high : low) = middle;
      if (fits)
        best = std::move(saved);
    }
    return best;
  }

  /// A saved maximum would need logits of f32 to match it. So where logits are computed again, so
  /// is all that comes of them, and they keep their type. False if that changes nothing.
  bool settleLogits(const SetVector<Value> &saved) {
    size_t before = unsaved.size();
    for (Operation *op : findOpsFor(phases.dueIn(phase), saved))
      if (logits.contains(op->getResult(0)) && termsOfContraction(op) &&
          isHalf(elementOf(op->getResult(0).getType())))
        unsaved.insert(op);
    for (size_t next = before; next < unsaved.size(); ++next)
      unsaved.insert_range(llvm::make_filter_range(unsaved[next]->getUsers(), givesTensor));
    return unsaved.size() > before;
  }

  /// Two phases may round a value differently, and `x == max(x)` then holds nowhere. So a decision
  /// on a recomputed value moves to the phase before, or has that value saved. False if there is
  /// none.
  bool settleDecisions(const SetVector<Value> &saved) {
    OpSet ops = findOpsFor(phases.dueIn(phase), saved);
    DenseSet<Operation *> doubtful, unsafe, indices = findIndicesOfScores(ops);
    size_t before = pinned.size();
    for (Operation *op : ops) {
      bool isOnDoubt = llvm::any_of(op->getOperands(), [&](Value operand) {
        return doubtful.contains(operand.getDefiningOp());
      });
      isOnDoubt &= !comparesScoresWithNumber(op);
      bool mayDiffer = !isExact(op) && !indices.contains(op);
      if (hasHint(op, kDecidesHint) ? isOnDoubt
                                    : phases.earliest(op) < phase && (isOnDoubt || mayDiffer))
        doubtful.insert(op);
      if (hasHint(op, kDecidesHint) && isOnDoubt)
        unsafe.insert(op);
    }
    for (Operation *op : ops) {
      if (!unsafe.contains(op) || !endsDecision(op))
        continue;
      if (phases.earliest(op) == phase) {
        pinInexactSources(op, doubtful);
      } else if (Value outcome = underViews(op->getResult(0));
                 pinned.insert(outcome.getDefiningOp()).second) {
        phases.require(outcome, std::min(phases.first(outcome), phase - 1));
      }
    }
    return pinned.size() > before;
  }

  /// The work after the last sum on the indices of a table whose rows are added to scores that
  /// `ops` compute again. Every kernel does that with the same bits.
  DenseSet<Operation *> findIndicesOfScores(const OpSet &ops) const {
    DenseSet<Operation *> found;
    auto isRepeated = [&](Operation *op) { return ops.contains(op); };
    for (auto maximum : func::FuncOp(phases.function).getOps<MaxReduceOp>())
      if (isEarlier(maximum) && llvm::any_of(findDifferences(maximum), isRepeated))
        for (Operation *op : findScoreOps(maximum.getInput(), isRepeated))
          if (auto gather = dyn_cast<GatherOp>(op))
            found.insert_range(findScoreOps(gather.getIndices(), [&](Operation *each) {
              return isRepeated(each) && !isa<SumReduceOp>(each);
            }));
    return found;
  }

  /// Scores are computed again with the same bits, but for the order of their sum. That may move
  /// one across a clamp's bound, where either gradient is as right.
  bool comparesScoresWithNumber(Operation *op) const {
    return isa<LessThanOp>(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
             Operation *source = operand.getDefiningOp();
             return splatOf(operand) || scores.contains(operand) ||
                    (isa_and_present<CastOp>(source) && scores.contains(source->getOperand(0)));
           });
  }

  /// A decision is spelled in several ops, and only the last is worth saving.
  static bool endsDecision(Operation *op) {
    return llvm::any_of(op->getUsers(),
                        [](Operation *user) { return !hasHint(user, kDecidesHint); });
  }

  void pinInexactSources(Operation *decision, const DenseSet<Operation *> &doubtful) {
    OpSet sources;
    sources.insert(decision);
    for (size_t next = 0; next < sources.size(); ++next) {
      Operation *op = sources[next];
      if (!hasHint(op, kDecidesHint) && !isExact(op) && isEarlier(op->getResult(0))) {
        pinned.insert(op);
        continue;
      }
      for (Value operand : op->getOperands())
        if (doubtful.contains(operand.getDefiningOp()))
          sources.insert(operand.getDefiningOp());
    }
  }

  Phases &phases;
  int phase;
  const SymbolicSizes &sizes;
  const SavingOptions &options;
  double largestPort = 1;
  DenseSet<Value> stored;
  /// What lies between a matmul and a softmax.
  DenseSet<Value> scores;
  /// Those of them that a loss looks up.
  DenseSet<Value> logits;
  /// These must not be computed again.
  DenseSet<Operation *> pinned;
  /// These are, as under a checkpoint.
  OpSet unsaved;
};

} // namespace

SetVector<Value> chooseSaved(Phases &phases, int phase, const SymbolicSizes &sizes,
                             const SavingOptions &options) {
  return Chooser(phases, phase, sizes, options).run();
}

} // namespace luminal
