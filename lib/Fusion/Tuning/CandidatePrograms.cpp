#include "Import.h"
#include "Partition.h"
#include "PlanWriter.h"

#include "Luminal/Dialect/Luminal/Source.h"
#include "Luminal/Dialect/Tile/Utils.h"
#include "Luminal/Fusion/Tuning.h"
#include "Luminal/Search/Greedy.h"
#include "Luminal/Search/Scheduling/Candidates.h"
#include "Luminal/Target/Identity.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
namespace json = llvm::json;

namespace luminal::search {

std::string tuningKeyOf(const Kernel &kernel, const Options &options) {
  std::string text = kernel.key() + (options.allowTf32 ? "tf32" : "");
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(text)), true);
}

namespace {

constexpr int kFormatVersion = 1;

/// Works out a function's run-time numbers from one size for all that its arguments leave open.
class SizeFolder {
public:
  explicit SizeFolder(int64_t size) : size(size) {}

  /// Nothing if one is unknown, or if the function's checks refuse the size.
  std::optional<SmallVector<int64_t>> numbersOf(func::FuncOp function, const Graph &graph) {
    // In the program's order each operand is known already, so a long chain needs no deep stack.
    for (Operation &op : function.front())
      for (Value result : op.getResults())
        fold(result);
    for (auto check : function.getOps<cf::AssertOp>())
      if (IntegerAttr holds = fold(check.getArg()); !holds || holds.getValue().isZero())
        return std::nullopt;
    SmallVector<int64_t> numbers;
    for (Value number : graph.numbers()) {
      IntegerAttr value = fold(number);
      if (!value)
        return std::nullopt;
      numbers.push_back(number.getType().isInteger(1) ? value.getValue().getBoolValue()
                                                      : value.getValue().getSExtValue());
    }
    return numbers;
  }

private:
  IntegerAttr fold(Value value) {
    auto [entry, isNew] = known.try_emplace(value);
    if (!isNew || !value.getType().isIntOrIndex())
      return entry->second;
    Operation *op = value.getDefiningOp();
    IntegerAttr result;
    if (!op || isa<tensor::DimOp>(op)) {
      result = IntegerAttr::get(value.getType(), size);
    } else if (!matchPattern(value, m_Constant(&result)) && op->getNumResults() == 1) {
      auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value v) -> Attribute { return fold(v); });
      // A fold may rewrite its op.
      OwningOpRef<Operation *> copy = op->clone();
      SmallVector<OpFoldResult> folded;
      if (succeeded(copy->fold(operands, folded)) && folded.size() == 1)
        result = isa<Value>(folded[0]) ? fold(cast<Value>(folded[0]))
                                       : dyn_cast<IntegerAttr>(cast<Attribute>(folded[0]));
    }
    return known[value] = result;
  }

  int64_t size;
  DenseMap<Value, IntegerAttr> known;
};

/// A searched module whose function takes the kernel's inputs, flat, and returns its outputs.
std::string writeProgram(const Plan &plan, const Imported &imported, const Group &group,
                         ArrayRef<int64_t> numbers, const Options &options) {
  const Chip &chip = options.chip;
  MLIRContext *context = group.roots[0].getContext();
  ImplicitLocOpBuilder builder(UnknownLoc::get(context), context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getLoc());
  (*module)->setAttr(chipAttrName, builder.getStringAttr(chip.name));
  (*module)->setAttr(multiprocessorsAttrName, builder.getI64IntegerAttr(chip.multiprocessors));
  builder.setInsertionPointToStart(module->getBody());
  auto function = func::FuncOp::create(builder, "main", builder.getFunctionType({}, {}));
  Block *body = function.addEntryBlock();
  builder.setInsertionPointToStart(body);
  PlanWriter writer(builder, options, llvm::map_to_vector(imported.sizes, [&](int place) -> Value {
                      return arith::ConstantIndexOp::create(builder, numbers[place]);
                    }));

  SmallVector<Value> buffers, results;
  BlockArgument updated;
  for (auto [value, buffer] : llvm::zip(imported.buffers, imported.kernel.buffers)) {
    auto type =
        RankedTensorType::get({getConstantIntValue(writer.size(buffer.elements)).value_or(0)},
                              mlirTypeOf(buffer.type, context));
    // A scatter leaves most of its result as it was.
    bool isFresh = llvm::is_contained(group.roots, value) && !value.getDefiningOp<ScatterOp>();
    buffers.push_back(isFresh ? Value(tensor::EmptyOp::create(builder, type, ValueRange()))
                              : body->addArgument(type, builder.getLoc()));
    if (!isFresh && llvm::is_contained(group.roots, value))
      updated = body->getArguments().back();
  }
  writer.write(plan, buffers);
  for (auto [value, buffer] : llvm::zip(imported.buffers, buffers))
    if (llvm::is_contained(group.roots, value))
      results.push_back(buffer);
  func::ReturnOp::create(builder, results);
  function.setType(
      builder.getFunctionType(body->getArgumentTypes(), ValueRange(results).getTypes()));
  // A scatter is a group's only root. In place, its time is not that of a copy.
  if (updated)
    function.setArgAttr(updated.getArgNumber(), donatedToAttrName, builder.getI64IntegerAttr(0));
  eraseDeadOps(*body);

  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream);
  return text;
}

class Lister {
public:
  Lister(MLIRContext *context, const Options &options, const CandidateRequest &request)
      : planner(makePlanner(context, options)), request(request) {}

  LogicalResult add(func::FuncOp function) {
    std::unique_ptr<PartitionedGraph> partitioned = partitionGraph(function, planner);
    if (!partitioned)
      return failure();
    Graph &graph = partitioned->graph;
    auto numbers = SizeFolder(request.dynamicSize).numbersOf(function, graph);
    if (!numbers) {
      emitWarning(function.getLoc())
          << "this function cannot run with " << request.dynamicSize
          << " for each run-time size, so it is not tuned; try another --dynamic-size";
      return success();
    }
    for (const Group &group : partitioned->groups) {
      if (graph.blockOpAt(group.roots[0]))
        continue;
      std::optional<Imported> imported = importKernel(graph, group.roots, group.inputs);
      if (!imported)
        continue;
      std::string key = tuningKeyOf(imported->kernel, planner.options);
      if (uses[key]++ == 0)
        addKernel(key, *imported, group, *numbers);
    }
    return success();
  }

  json::Array takeKernels() {
    for (json::Value &kernel : kernels) {
      json::Object &fields = *kernel.getAsObject();
      fields["uses"] = uses[fields.getString("key").value_or("").str()];
    }
    return std::move(kernels);
  }

private:
  void addKernel(const std::string &key, const Imported &imported, const Group &group,
                 ArrayRef<int64_t> numbers) {
    const Options &options = planner.options;
    Candidates candidates(imported.kernel, options, true);
    if (!candidates.hasRecipes())
      return;
    Plan reference = planUnoptimised(imported.kernel, options);
    if (std::isinf(reference.cycles)) {
      emitWarning(group.roots[0].getLoc())
          << "this kernel's unoptimised form does not fit the chip, so it is not tuned";
      return;
    }
    specializeForAlignedSizes(reference, options);
    json::Array listed;
    auto list = [&](std::string recipe, const std::optional<Plan> &plan) {
      if (plan)
        listed.push_back(
            json::Object{{"recipe", std::move(recipe)},
                         {"description", describe(*plan)},
                         {"modelled_cycles", std::round(plan->cycles)},
                         {"program", writeProgram(*plan, imported, group, numbers, options)}});
    };
    Recipe first = Candidates(imported.kernel, options, false).search();
    for (const Recipe &recipe : candidates.shortlist(first, request.count)) {
      list(recipe.str(), candidates.follow(recipe));
      if (recipe == first)
        list(std::string(kLibraryRecipe), planLibraryCall(imported.kernel, options));
    }
    std::string place = placeOf(group.roots.back().getLoc());
    kernels.push_back(
        json::Object{{"key", key},
                     {"location", place.empty() ? "unknown" : json::fixUTF8(place)},
                     {"reference", writeProgram(reference, imported, group, numbers, options)},
                     {"candidates", std::move(listed)}});
  }

  Planner planner;
  const CandidateRequest &request;
  std::map<std::string, int> uses;
  json::Array kernels;
};

} // namespace

FailureOr<std::string> listCandidates(ModuleOp module, const Options &options,
                                      const CandidateRequest &request) {
  module.getContext()->loadDialect<tile::TileDialect, cf::ControlFlowDialect>();
  Lister lister(module.getContext(), options, request);
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(lister.add(function)))
      return failure();
  json::Value listing = json::Object{{"version", kFormatVersion},
                                     {"compiler", compilerIdentity()},
                                     {"chip", std::string(options.chip.name)},
                                     {"multiprocessors", options.chip.multiprocessors},
                                     {"allow_tf32", options.allowTf32},
                                     {"kernels", lister.takeKernels()}};
  return llvm::formatv("{0:1}\n", listing).str();
}

} // namespace luminal::search
