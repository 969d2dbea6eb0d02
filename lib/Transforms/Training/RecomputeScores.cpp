// --luminal-widen-scores and --luminal-recompute-scores. In a gradient of attention the weights are
// summed with the values, and needed again once that sum is known.
#include "../Softmax/Scores.h"

#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALWIDENSCORES
#define GEN_PASS_DEF_LUMINALRECOMPUTESCORES
#include "Luminal/Transforms/Passes.h.inc"
} // namespace luminal

using namespace mlir;

namespace luminal {
namespace {

/// A deeper matmul takes longer than to store its result and read it back.
constexpr int64_t kMostDepth = 512;
/// Keeps the time linear in the graph.
constexpr size_t kMostOps = 512;

bool isElementwise(Operation *op) { return isPointwise(op) || rearranges(op); }

/// The ops that work on the values' elements, and the others that use those.
OpSet findUsers(ValueRange values) {
  OpSet users;
  for (Value value : values)
    users.insert_range(value.getUsers());
  for (size_t next = 0; next < std::min(users.size(), kMostOps); ++next)
    if (isElementwise(users[next]))
      users.insert_range(users[next]->getUsers());
  return users;
}

/// The sums that have a weight in every term. A residual stream that only adds weights has none.
OpSet findWeightedSums(AddOp difference) {
  OpSet weighted(difference->user_begin(), difference->user_end()), sums;
  auto isWeighted = [&](Value value) { return weighted.contains(value.getDefiningOp()); };
  for (size_t next = 0; next < std::min(weighted.size(), kMostOps); ++next)
    for (Operation *user : weighted[next]->getUsers())
      if (isa<SumReduceOp>(user))
        sums.insert(user);
      else if (isa<AddOp>(user) ? llvm::all_of(user->getOperands(), isWeighted)
                                : isElementwise(user))
        weighted.insert(user);
  return sums;
}

/// The sums of the weights that another one waits for. Their plain sum does not count.
SmallVector<Operation *> findEarlySums(AddOp difference) {
  OpSet sums, plain;
  for (Operation *sum : findWeightedSums(difference))
    (sum->getOperand(0).getDefiningOp<Exp2Op>() ? plain : sums).insert(sum);
  auto isAwaited = [&](Operation *sum) {
    OpSet later(sum->user_begin(), sum->user_end());
    for (size_t next = 0; next < later.size(); ++next) {
      if (sums.contains(later[next]))
        return true;
      later.insert_range(later[next]->getUsers());
    }
    return false;
  };
  SmallVector<Operation *> early;
  if (sums.size() > 1)
    early = llvm::filter_to_vector(sums, isAwaited);
  if (!early.empty())
    llvm::append_range(early, plain);
  return early;
}

/// Scores that are no larger than a factor cost little to store.
bool outgrowsFactors(Operation *op) {
  MulOp terms = termsOfContraction(op);
  return terms && llvm::all_of(terms->getOperands(), [&](Value factor) {
           return estimateElements(stripExpand(factor)) < estimateElements(op->getResult(0));
         });
}

/// From the matmuls to the scores. Empty unless there is a matmul, and all are shallow.
SmallVector<Operation *> findMatmulsAndAfter(MaxReduceOp maximum) {
  size_t count = 0;
  auto ops = findScoreOps(maximum.getInput(),
                          [&](Operation *op) { return !isa<ExpandOp>(op) && ++count < kMostOps; });
  OpSet after;
  for (Operation *op : ops)
    if (MulOp terms = termsOfContraction(op)) {
      int64_t depth = 1;
      for (int64_t axis : cast<SumReduceOp>(op).getAxes())
        depth *= std::max<int64_t>(terms.getType().getDimSize(axis), 1);
      if (depth > kMostDepth)
        return {};
      after.insert_range(std::array{terms.getOperation(), op});
    } else if (llvm::any_of(op->getOperands(), [&](Value operand) {
                 return after.contains(operand.getDefiningOp());
               })) {
      after.insert(op);
    }
  llvm::erase_if(ops, [&](Operation *op) { return !after.contains(op); });
  return ops;
}

/// Whether it leads to a maximum, or to a comparison in which a last bit shows.
bool needsSameBits(Operation *op) {
  OpSet users = isElementwise(op) ? findUsers(op->getResults()) : OpSet();
  users.insert(op);
  return llvm::any_of(users, [](Operation *user) {
    return isa<MaxReduceOp>(user) ||
           (isa<LessThanOp>(user) && getElementTypeOrSelf(user->getOperand(0)).isFloat() &&
            llvm::none_of(user->getOperands(), splatOf));
  });
}

void copyForLaterUsers(MaxReduceOp maximum, AddOp difference) {
  SmallVector<Operation *> scores = findMatmulsAndAfter(maximum);
  OpSet first(llvm::from_range, findEarlySums(difference)), weights = findUsers({difference});
  size_t sums = first.size();
  for (size_t next = 0; next < first.size(); ++next)
    for (Value operand : first[next]->getOperands())
      if (Operation *op = operand.getDefiningOp(); weights.contains(op) && isElementwise(op))
        first.insert(op);
  auto copied = inOrder(OpSet(llvm::from_range, first.getArrayRef().drop_front(sums)));
  copied.insert(copied.begin(), difference);
  copied.insert(copied.begin(), scores.begin(), scores.end());
  first.insert_range(copied);

  IRMapping copies;
  SmallVector<OpOperand *> later;
  for (Operation *op : copied)
    for (OpOperand &use : op->getUses())
      if (!first.contains(use.getOwner()) && !needsSameBits(use.getOwner()))
        later.push_back(&use);
  for (Operation *op : copied)
    OpBuilder(op).clone(*op, copies);
  markDifference(copies.lookup(difference.getResult()).getDefiningOp<AddOp>(),
                 difference.getLhs() == maximum.getInput());
  for (OpOperand *use : later)
    use->set(copies.lookup(use->get()));
}

SmallVector<MaxReduceOp> findNeededAgain(func::FuncOp function,
                                         const DenseSet<Operation *> &fixed) {
  return llvm::filter_to_vector(function.getOps<MaxReduceOp>(), [&](MaxReduceOp maximum) {
    SmallVector<AddOp> differences = findDifferences(maximum);
    return differences.size() == 1 && !fixed.contains(maximum) &&
           !findEarlySums(differences[0]).empty() && !findMatmulsAndAfter(maximum).empty();
  });
}

void widenNeededAgain(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  for (MaxReduceOp maximum : findNeededAgain(function, fixed))
    widenScores(findMatmulsAndAfter(maximum));
  eraseDeadOps(function.front());
}

void recomputeScores(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  widenNeededAgain(function, fixed);
  for (MaxReduceOp maximum : findNeededAgain(function, fixed))
    if (llvm::any_of(findMatmulsAndAfter(maximum), outgrowsFactors))
      copyForLaterUsers(maximum, findDifferences(maximum)[0]);
  eraseDeadOps(function.front());
}

struct LuminalWidenScores : luminal::impl::LuminalWidenScoresBase<LuminalWidenScores> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), widenNeededAgain)))
      signalPassFailure();
  }
};

struct LuminalRecomputeScores : luminal::impl::LuminalRecomputeScoresBase<LuminalRecomputeScores> {
  void runOnOperation() override {
    if (failed(search::rewriteAroundBlockOps(getOperation(), recomputeScores)))
      signalPassFailure();
  }
};

} // namespace
} // namespace luminal
