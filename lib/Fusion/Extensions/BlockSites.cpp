// A block op needs its operands and its result stored, which may cost fusions around it. So it is
// not compared with the kernel that it replaces: the function is partitioned with it and without.
#include "BlockSites.h"

#include "Partition.h"
#include "Table.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Kernel/Tasks.h"
#include "Luminal/Target/Rates.h"

using namespace mlir;

namespace luminal::search {
namespace {

bool isSameOp(Operation *wanted, Operation *found) {
  return found && wanted->getName() == found->getName() &&
         llvm::all_of(wanted->getName().getAttributeNames(), [&](StringAttr name) {
           return name == "operandSegmentSizes" || wanted->getAttr(name) == found->getAttr(name);
         });
}

bool commutes(Operation *op) {
  return isa<AddOp>(op) || (isa<MulOp>(op) && !cast<MulOp>(op).getExact());
}

class Matcher {
public:
  Matcher(BlockSource &source, const Graph &graph)
      : source(source), pattern(source.pattern), graph(graph) {}

  std::optional<BlockSite> match(const BlockOp &op, Value result) {
    matched.clear();
    if (!solve({{source.result(), result}}))
      return std::nullopt;
    BlockSite site{&op, source.block, result, {}, {}, graph.sizesOf(result)};
    for (Value argument : source.pattern.getArguments()) {
      site.inputs.push_back(stripReshapes(matched[argument]));
      for (auto [axis, size] : llvm::enumerate(graph.sizesOf(matched[argument])))
        if (cast<ShapedType>(argument.getType()).isDynamicDim(axis))
          site.sizes.push_back(size);
    }
    return site;
  }

  /// The program's ops that the latest match covers.
  DenseSet<Operation *> coveredOps() const {
    DenseSet<Operation *> covered;
    for (auto [wanted, found] : matched)
      if (!isa<BlockArgument>(wanted))
        covered.insert(found.getDefiningOp());
    return covered;
  }

private:
  /// Pairs of the pattern's value and the program's.
  using Goals = SmallVector<std::pair<Value, Value>>;

  bool solve(Goals goals) {
    if (goals.empty())
      return haveSameSizes() && keepsBitsUnderMaxima();
    auto [wanted, found] = goals.pop_back_val();
    auto type = cast<ShapedType>(wanted.getType()), other = cast<ShapedType>(found.getType());
    if (type.getElementType() != other.getElementType() || type.getRank() != other.getRank() ||
        isEmpty(found))
      return false;
    if (Value known = matched.lookup(wanted))
      return (known == found || (splatOf(wanted) && splatOf(wanted) == splatOf(found))) &&
             solve(goals);
    matched[wanted] = found;
    if (solveOperands(wanted, found, goals))
      return true;
    matched.erase(wanted);
    return false;
  }

  bool solveOperands(Value wanted, Value found, const Goals &goals) {
    if (isa<BlockArgument>(wanted))
      return solve(goals);
    if (Attribute number = splatOf(wanted))
      return number == splatOf(found) && solve(goals);
    if (!isSameOp(wanted.getDefiningOp(), found.getDefiningOp()))
      return false;
    SmallVector<Value> own = tensorOperandsOf(wanted), other = tensorOperandsOf(found);
    auto solveInOrder = [&] {
      Goals all = goals;
      for (auto [left, right] : llvm::zip(own, other))
        all.emplace_back(left, right);
      return own.size() == other.size() && solve(all);
    };
    if (solveInOrder())
      return true;
    std::ranges::reverse(other);
    return commutes(wanted.getDefiningOp()) && solveInOrder();
  }

  bool haveSameSizes() const {
    std::map<int, Index> sizes;
    for (Value argument : source.pattern.getArguments())
      for (auto [own, other] :
           llvm::zip(pattern.sizesOf(argument), graph.sizesOf(matched.lookup(argument))))
        if (std::optional<int> variable = asVariable(own))
          sizes.try_emplace(*variable, other);
    return llvm::all_of(matched, [&](const auto &pair) {
      return llvm::equal(pattern.sizesOf(pair.first), graph.sizesOf(pair.second),
                         [&](const Index &own, const Index &other) {
                           return Ranges().substitute(
                                      own, [&](int variable) { return sizes[variable]; }) == other;
                         });
    });
  }

  /// What feeds a maximum must not be computed both by hand and by a generated kernel.
  bool keepsBitsUnderMaxima() const {
    DenseSet<Operation *> inside = coveredOps();
    auto isComputed = [&](Value wanted) {
      while (rearranges(wanted.getDefiningOp()))
        wanted = wanted.getDefiningOp()->getOperand(0);
      return !Graph::isGiven(wanted) && !splatOf(wanted) && !wanted.getDefiningOp<IotaOp>();
    };
    return llvm::none_of(matched, [&](const auto &pair) {
      return pair.first != source.result() && graph.feedsMaximum(pair.second) &&
             isComputed(pair.first) && llvm::any_of(pair.second.getUsers(), [&](Operation *user) {
               return !inside.contains(user);
             });
    });
  }

  BlockSource &source;
  Graph pattern;
  const Graph &graph;
  DenseMap<Value, Value> matched;
};

Plan standIn(const Chip &chip, double cycles, bool fits) {
  Plan plan{{Launch()}};
  Estimate &estimate = plan.launches[0].scheduled.estimate;
  estimate.leastCycles = estimate.launchCycles = chip.rates->launchCycles;
  plan.cycles = estimate.cycles = fits ? estimate.launchCycles + cycles : INFINITY;
  return plan;
}

double countCycles(Graph graph, const Graph::BlockOps &taken, Planner &planner) {
  graph.useBlockOps(taken);
  double cycles = 0;
  for (const Group &group : partition(graph, planner))
    cycles += group.cycles;
  return cycles;
}

} // namespace

LogicalResult
rewriteAroundBlockOps(ModuleOp module,
                      function_ref<void(func::FuncOp, const DenseSet<Operation *> &)> rewrite) {
  const ExtensionTable *table = ExtensionTable::find(module.getContext());
  for (func::FuncOp function : graphsOf(module)) {
    if (function.isExternal())
      continue;
    DenseSet<Operation *> matched;
    std::optional<Graph> graph;
    for (const BlockOp &op : table ? ArrayRef(table->blockOps) : ArrayRef<BlockOp>()) {
      FailureOr<BlockSource> source = BlockSource::parse(op, *function.getContext());
      if (failed(source))
        return failure();
      Matcher matcher(*source, graph ? *graph : graph.emplace(function));
      for (Operation &root : function.front())
        if (givesTensor(&root) && matcher.match(op, root.getResult(0)))
          matched.insert_range(matcher.coveredOps());
    }
    rewrite(function, matched);
  }
  return success();
}

/// Its plans stay infinite if the op passes it by.
LogicalResult BlockSites::addCosts(Family &family, const BlockSite &site, const Chip &chip) {
  const BlockOp &op = *site.op;
  BlockOpUse use{std::string(chip.name), chip.multiprocessors};
  for (const Index &size : site.sizes)
    use.sizes.push_back(size.asConstant().value_or(ShapedType::kDynamic));
  std::optional<double> cycles = op.cycles(use);
  if (!cycles)
    return success();
  if (!std::isfinite(*cycles) || *cycles < 0)
    return complainOf(op, site.result.getLoc())
           << "its cycles here are " << std::to_string(*cycles)
           << "; expected a finite number that is not negative";
  family.asLaunch = standIn(chip, *cycles, op.sharedBytes <= chip.sharedBytesPerBlock);
  family.asTask = standIn(chip, *cycles,
                          op.threads <= kTeamThreads && llvm::isPowerOf2_32(op.threads) &&
                              op.sharedBytes <= sharedBytesOfTask(chip.sharedBytesPerBlock));
  return success();
}

LogicalResult BlockSites::choose(func::FuncOp function, ArrayRef<BlockOp> ops, Graph &graph,
                                 Planner &planner) {
  for (const BlockOp &op : ops) {
    FailureOr<BlockSource> source = BlockSource::parse(op, *function.getContext());
    if (failed(source))
      return failure();
    Matcher matcher(sources.emplace_back(std::move(*source)), graph);
    std::map<std::vector<Index>, Family *> bySizes;
    for (Operation &root : function.front()) {
      std::optional<BlockSite> site =
          isLuminalOp(&root) ? matcher.match(op, root.getResult(0)) : std::nullopt;
      if (!site)
        continue;
      Family *&family = bySizes[site->sizes];
      if (!family) {
        family = &families.emplace_back();
        if (failed(addCosts(*family, *site, planner.options.chip)))
          return failure();
      }
      site->asLaunch = &family->asLaunch;
      site->asTask = &family->asTask;
      if (std::isfinite(site->planFor(planner.options).cycles))
        family->sites.push_back(std::move(*site));
    }
  }
  families.remove_if([](const Family &family) { return family.sites.empty(); });
  if (families.empty())
    return success();

  Graph::BlockOps taken;
  double least = countCycles(graph, taken, planner);
  for (const Family &family : families) {
    Graph::BlockOps trial = taken;
    for (const BlockSite &site : family.sites)
      trial[site.result] = &site;
    if (double cycles = countCycles(graph, trial, planner); cycles < least) {
      least = cycles;
      taken = std::move(trial);
    } else {
      const BlockSite &first = family.sites[0];
      graph.outweighed.push_back({first.result, {first.op->name, cycles, least}});
    }
  }
  graph.useBlockOps(taken);
  return success();
}

} // namespace luminal::search
