// Gathers a function's values, groups and kernels, and the fusions that were passed over.
#include "Parts.h"

#include "Luminal/Dialect/Plan/Modelled.h"
#include "Luminal/Dialect/Plan/Plan.h"

using namespace mlir;

namespace luminal::search {
namespace {

/// `roots` and all that they are made of, down to `leaves`, which are left out.
DenseSet<Value> collectSources(ArrayRef<Value> roots, function_ref<bool(Value)> isLeaf) {
  DenseSet<Value> found(roots.begin(), roots.end());
  for (SmallVector<Value> pending(roots); !pending.empty();)
    for (Value operand : tensorOperandsOf(pending.pop_back_val()))
      if (!isLeaf(operand) && found.insert(operand).second)
        pending.push_back(operand);
  return found;
}

std::string describeReason(const PassedOver &fusion) {
  switch (fusion.reason) {
  case PassedOver::Slower:
    return withCommas(fusion.fused) + " modelled cycles fused, against " +
           withCommas(fusion.apart) + " apart";
  case PassedOver::NeedsBuffer:
    return fusion.partner ? "a scatter is a kernel of its own"
                          : "it needs a buffer, as a result or for a scatter";
  case PassedOver::TooLarge:
    return "the fused kernel would not fit the chip, or would take too long to plan";
  case PassedOver::SumUnderMaximum:
    return "a maximum depends on a sum that would then be computed twice, and might round in two "
           "ways";
  case PassedOver::KernelBetween:
    return "another kernel has to run between the two";
  case PassedOver::HandWritten:
    return "a block op reads and writes only stored values";
  }
  llvm_unreachable("every reason has its words");
}

std::string describe(const Outweighed &extension, StringRef subject) {
  return extension.name + ": " + subject.str() + " takes " + withCommas(extension.with) +
         " modelled cycles with it, against " + withCommas(extension.without) + " without";
}

void explainBlockOp(const BlockSite &site, const Plan &plan, ExplainedKernel &kernel) {
  kernel.launches.push_back({"the block op '" + site.op->name + "', as " +
                             (&plan == site.asTask ? "tasks" : "blocks") + " of " +
                             std::to_string(site.op->threads) + " threads"});
  kernel.cost = withCommas(plan.cycles) + " cycles, by its own estimate and with its launch";
  kernel.cycles = plan.cycles;
}

class Explainer {
public:
  Explainer(Graph &graph, const Options &options, Explanation *explanation)
      : graph(graph), options(options), explanation(explanation) {}

  ExplainedFunction run(func::FuncOp function, ArrayRef<Decision> decisions,
                        ArrayRef<PassedOver> passedOver) {
    result.name = function.getSymNameAttr();
    addValues(function, decisions);
    for (const Decision &decision : decisions)
      if (!decision.plan->launches.empty())
        addGroup(decision);
    llvm::for_each(passedOver, [&](const PassedOver &fusion) { addMissedFusion(fusion); });
    for (const auto &[value, blockOp] : graph.outweighed)
      addOutweighed(value, blockOp);
    return std::move(result);
  }

private:
  /// The kernels stand beside the graph by now, but nothing that is returned uses them yet.
  void addValues(func::FuncOp function, ArrayRef<Decision> decisions) {
    Block &body = function.front();
    SmallVector<Value> results = body.getTerminator()->getOperands(), needed = results;
    for (const Decision &decision : decisions)
      llvm::append_range(needed, decision.group->roots);
    DenseSet<Value> used = collectSources(needed, [](Value) { return false; });
    SmallVector<Value> values(used.begin(), used.end());
    llvm::sort(values, [&](Value a, Value b) { return graph.positionOf(a) < graph.positionOf(b); });
    for (Value value : values) {
      numbers[value] = static_cast<int>(result.values.size());
      valueAtPosition[graph.positionOf(value)] = numbers[value];
      result.values.push_back(explainValue(value, explanation ? explanation->sources : nullptr));
      result.values.back().operands = numbersOf(tensorOperandsOf(value));
    }
    for (Value value : results)
      result.values[numbers.at(value)].isResult = true;
  }

  template <typename Range>
  std::vector<int> numbersOf(const Range &values) const {
    return mapToVector(values, [&](Value value) { return numbers.at(value); });
  }

  void addGroup(const Decision &decision) {
    const Group &group = *decision.group;
    const Imported &imported = decision.imported;
    bool draws = explanation && explanation->isForPage;
    // The planner gives equal kernels one plan.
    auto [entry, isNew] = kernelOfPlan.try_emplace(decision.plan, result.kernels.size());
    if (isNew && decision.blockOp) {
      explainBlockOp(*decision.blockOp, *decision.plan, result.kernels.emplace_back());
      classesOfKernel.emplace_back();
    } else if (isNew) {
      ExplainedKernel &kernel = result.kernels.emplace_back();
      explainPlan(*decision.plan, options, kernel);
      kernel.rules.insert(kernel.rules.begin(), imported.rules.begin(), imported.rules.end());
      for (const Outweighed &rule : imported.outweighed)
        kernel.refusedRules.push_back(describe(rule, "the kernel"));
      classesOfKernel.push_back(explainAlgebra(
          decision, draws, [&](TermId term) { return nameOfTerm(decision, term); }, kernel));
    }
    ExplainedGroup explained{entry->second, numbersOf(group.roots), numbersOf(group.inputs)};
    explained.computed = numbersOf(collectSources(group.roots, [&](Value value) {
      return isa<BlockArgument>(value) || llvm::is_contained(group.inputs, value);
    }));
    llvm::sort(explained.computed);
    if (draws && !decision.blockOp && imported.rules.empty())
      findClasses(decision, explained);

    for (auto [index, root] : llvm::enumerate(group.roots))
      roles[root] = {explained.kernel, static_cast<int>(index)};
    for (Value input : group.inputs)
      isRead.insert(input);
    result.kernels[explained.kernel].groups.push_back(static_cast<int>(result.groups.size()));
    result.groups.push_back(std::move(explained));
  }

  /// The first of the values that the term computes. Later ones are views of it.
  std::string nameOfTerm(const Decision &decision, TermId wanted) {
    std::vector<std::pair<int, TermId>> terms;
    if (decision.imported.rules.empty())
      importKernel(graph, decision.group->roots, decision.group->inputs, &terms);
    for (auto [position, term] : terms)
      if (term == wanted && valueAtPosition.contains(position))
        return mention(result.values[valueAtPosition[position]]);
    return "";
  }

  void findClasses(const Decision &decision, ExplainedGroup &explained) {
    explained.buffers = numbersOf(decision.imported.buffers);
    std::vector<std::pair<int, TermId>> terms;
    importKernel(graph, decision.group->roots, decision.group->inputs, &terms);
    const std::map<TermId, int> &classes = classesOfKernel[explained.kernel];
    for (auto [position, term] : terms)
      if (classes.contains(term) && valueAtPosition.contains(position))
        explained.classes.emplace_back(valueAtPosition[position], classes.at(term));
  }

  /// It is told with the first kernel that computes the value.
  void addOutweighed(Value value, const Outweighed &blockOp) {
    int number = numbers.lookup_or(value, -1);
    for (const ExplainedGroup &group : result.groups)
      if (llvm::is_contained(group.computed, number))
        return result.kernels[group.kernel].refusedRules.push_back(
            describe(blockOp, "the function"));
  }

  /// One that repeats with its kernels is told once.
  void addMissedFusion(const PassedOver &fusion) {
    if (!roles.contains(fusion.value) ||
        (fusion.partner ? !roles.contains(fusion.partner) : !isRead.contains(fusion.value)))
      return;
    MissedFusion missed{numbers.at(fusion.value), std::nullopt, describeReason(fusion)};
    if (fusion.partner)
      missed.partner = numbers.at(fusion.partner);
    Role own = roles[fusion.value], other = fusion.partner ? roles[fusion.partner] : Role(-1, -1);
    if (told.emplace(std::min(own, other), std::max(own, other), missed.reason).second)
      result.kernels[own.first].missedFusions.push_back(std::move(missed));
  }

  /// A kernel, and one of its roots.
  using Role = std::pair<int, int>;

  Graph &graph;
  const Options &options;
  Explanation *explanation;
  ExplainedFunction result;
  DenseMap<Value, int> numbers;
  DenseMap<int, int> valueAtPosition;
  DenseMap<const Plan *, int> kernelOfPlan;
  std::vector<std::map<TermId, int>> classesOfKernel;
  DenseMap<Value, Role> roles;
  DenseSet<Value> isRead;
  std::set<std::tuple<Role, Role, std::string>> told;
};

} // namespace

LogicalResult explain(func::FuncOp function, Graph &graph, Planner &planner,
                      ArrayRef<Decision> decisions, ArrayRef<PassedOver> passedOver,
                      Explanation *explanation) {
  ExplainedFunction explained =
      Explainer(graph, planner.options, explanation).run(function, decisions, passedOver);
  emitRemarks(explained);
  if (explanation) {
    const Chip &chip = planner.options.chip;
    explanation->target =
        concat(chip.name, " with ", counted(chip.multiprocessors, "multiprocessor"));
    explanation->functions.push_back(std::move(explained));
  }
  return success();
}

void nameKernels(Explanation &explanation, ModuleOp compiled) {
  for (ExplainedFunction &function : explanation.functions) {
    // A launch has the places of its group's roots. Places that two kernels share name neither.
    DenseMap<Location, ExplainedKernel *> kernelAt;
    for (const ExplainedGroup &group : function.groups) {
      auto places = llvm::map_to_vector(group.roots,
                                        [&](int root) { return function.values[root].location; });
      ExplainedKernel *kernel = &function.kernels[group.kernel];
      auto entry = kernelAt.try_emplace(FusedLoc::get(compiled.getContext(), places), kernel).first;
      if (entry->second != kernel)
        entry->second = nullptr;
    }
    auto note = [&](Location place, StringRef name) {
      if (ExplainedKernel *kernel = kernelAt.lookup(plan::withoutLines(place));
          kernel && !llvm::is_contained(kernel->entries, name))
        kernel->entries.push_back(name.str());
    };
    if (Operation *host = compiled.lookupSymbol(function.name))
      host->walk([&](Operation *op) {
        if (auto launch = dyn_cast<plan::LaunchOp>(op))
          note(launch.getLoc(), launch.getKernel().getLeafReference());
        if (auto fused = dyn_cast<plan::MegakernelOp>(op))
          for (auto [place, step] : llvm::zip(fused.getPlaces(), fused.getSteps()))
            note(cast<LocationAttr>(place),
                 fused.getKernel().getLeafReference().str() + "/" + cast<StringAttr>(step).str());
      });
  }
}

} // namespace luminal::search
