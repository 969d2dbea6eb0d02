#include "Graph.h"

#include "Extensions/BlockSites.h"

#include "Luminal/Dialect/Plan/Plan.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Kernel/Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include "mlir/IR/Matchers.h"
#include <numeric>

using namespace mlir;

namespace luminal::search {

/// Whether the op is never worth a buffer of its own: its operand is at least as cheap to read.
static bool isView(Operation *op) {
  if (auto cast = dyn_cast<CastOp>(op)) {
    ElementType from = elementOf(cast.getInput().getType()), to = elementOf(cast.getType());
    return isFloat(from) && isFloat(to) && bytesOf(to) > bytesOf(from);
  }
  return rearranges(op) && !op->hasAttr(relaidAttrName);
}

/// Calls `visit` for each op that uses `value`, through views, and says whether an element of
/// `value` may reach it more than once.
static void forEachConsumer(Value value, function_ref<void(Operation *, bool repeats)> visit) {
  for (SmallVector<std::pair<Value, bool>> pending{{value, false}}; !pending.empty();) {
    auto [viewed, repeats] = pending.pop_back_val();
    for (Operation *user : SetVector<Operation *>(viewed.user_begin(), viewed.user_end()))
      if (isView(user))
        pending.emplace_back(user->getResult(0), repeats || isa<ExpandOp, WindowOp>(user));
      else if (!isa<tensor::DimOp>(user))
        visit(user, repeats || isa<GatherOp, ScatterOp>(user));
  }
}

bool Graph::isRelaid(Value value) {
  return value.getDefiningOp() && value.getDefiningOp()->hasAttr(relaidAttrName);
}

/// Whether the op pads a copy that has its channels last, which kernels pad as they load it.
static bool padsRelaid(Operation *op) {
  if (!isa<PadOp>(op))
    return false;
  while (op && (isView(op) || isa<PadOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return op && op->hasAttr(relaidAttrName);
}

SliceOp Graph::findRun(ScatterOp scatter) {
  auto run = scatter.getIndices().getDefiningOp<SliceOp>();
  auto iota = run ? run.getInput().getDefiningOp<IotaOp>() : IotaOp();
  int64_t length = scatter.getType().getDimSize(scatter.getAxis());
  bool isInside = iota && iota.getType().getShape() == ArrayRef(length) && length >= 0 &&
                  length <= kMaxSize && run.getStarts().empty();
  return isInside ? run : SliceOp();
}

bool Graph::isFree(Value value) {
  SplatElementsAttr splat;
  return isEmpty(value) || matchPattern(value, m_Constant(&splat));
}

bool Graph::isGiven(Value value) {
  return isa<BlockArgument>(value) || (value.getDefiningOp<arith::ConstantOp>() && !isFree(value));
}

Graph::Graph(func::FuncOp function, int mostInputs) {
  Block &body = function.front();
  OpBuilder builder(body.getTerminator());
  SizeResolver resolver(builder);
  auto tensors = llvm::filter_to_vector(ValueRange(body.getArguments()), [](Value given) {
    return isa<TensorType>(given.getType());
  });
  for (Operation &op : body)
    if (op.getNumResults() == 1 && isa<TensorType>(op.getResult(0).getType()))
      tensors.push_back(op.getResult(0));
  // Resolving makes index ops, which must exist before they are numbered.
  for (Value tensor : tensors)
    resolver.getSizes(tensor);
  for (Value argument : body.getArguments())
    positions.try_emplace(argument, positions.size());
  for (Operation &op : body)
    for (Value result : op.getResults())
      positions.try_emplace(result, positions.size());
  equateSizes(body);
  for (Value tensor : tensors) {
    std::vector<Index> shape =
        mapToVector(resolver.getSizes(tensor), [&](OpFoldResult size) { return indexOf(size); });
    sizes[tensor] = std::move(shape);
  }
  for (Value tensor : llvm::reverse(tensors))
    if (Operation *op = tensor.getDefiningOp()) {
      needs[tensor] = llvm::filter_to_vector<2>(sourcesOf(op), std::not_fn(isFree));
      bool isOnly = isa<CastOp>(op) || (isa<MulOp>(op) && !cast<MulOp>(op).getExact());
      if (isOnly)
        forEachConsumer(tensor, [&](Operation *user, bool) {
          isOnly &= isa<MulOp>(op) ? isa<SumReduceOp>(user)
                                   : isa<MulOp>(user) && isOnlySummed(user->getResult(0));
        });
      if (isOnly)
        onlySummed.insert(tensor);
    }
  openRepeatedStarts(body);
  findStorable(body, mostInputs);
  markAroundMaxima(body);
  markWeights(body);
  markSizedAsScores(body);
  for (BlockArgument argument : body.getArguments())
    if (auto result =
            function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), donatedToAttrName))
      donors.try_emplace(stripReshapes(body.getTerminator()->getOperand(result.getInt())),
                         argument);
}

/// Sizes that are computed alike, or checked to be equal, get one name.
void Graph::equateSizes(Block &body) {
  auto leaderOf = [&](Value size) {
    while (Value next = equalSizes.lookup(size))
      size = next;
    return size;
  };
  auto equate = [&](Value a, Value b) {
    auto order = [&](Value size) {
      return std::pair(!getConstantIntValue(size), positionOf(size));
    };
    a = leaderOf(a), b = leaderOf(b);
    if (a != b)
      equalSizes[std::ranges::max(a, b, {}, order)] = std::ranges::min(a, b, {}, order);
  };
  std::map<std::tuple<StringRef, int64_t, int64_t, int64_t, int64_t>, Value> computed;
  for (Operation &op : body) {
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      auto comparison = check.getArg().getDefiningOp<arith::CmpIOp>();
      if (comparison && comparison.getPredicate() == arith::CmpIPredicate::eq &&
          comparison.getLhs().getType().isIndex() &&
          // Emptiness is read from types.
          llvm::all_of(comparison->getOperands(),
                       [](Value v) { return getConstantIntValue(v).value_or(1) > 0; }))
        equate(comparison.getLhs(), comparison.getRhs());
    } else if (isa<tensor::DimOp, arith::AddIOp, arith::MulIOp, arith::DivSIOp>(op)) {
      auto identify = [&](Value operand) {
        std::optional<int64_t> constant = getConstantIntValue(operand);
        return std::pair<int64_t, int64_t>(constant.has_value(),
                                           constant.value_or(positionOf(leaderOf(operand))));
      };
      auto key = std::tuple_cat(std::tuple(op.getName().getStringRef()), identify(op.getOperand(0)),
                                identify(op.getOperand(1)));
      if (op.getResult(0).getType().isIndex())
        equate(computed.try_emplace(key, op.getResult(0)).first->second, op.getResult(0));
    }
  }
}

/// An unrolled loop takes another slice in each step. With those starts as run-time numbers, the
/// steps share their kernels. So do layers that each take a seed from one tensor.
void Graph::openRepeatedStarts(Block &body) {
  constexpr size_t kFewestSteps = 32;
  llvm::MapVector<std::tuple<Value, Type, size_t>, std::multimap<int64_t, SliceOp>> series;
  for (auto slice : body.getOps<SliceOp>())
    for (auto [axis, start] : llvm::enumerate(slice.getMixedStarts()))
      if (std::optional<int64_t> number = getConstantIntValue(start))
        series[{slice.getInput(), slice.getType(), axis}].emplace(*number, slice);
  OpBuilder builder(body.getTerminator());
  for (auto &[key, slices] : series) {
    auto [tensor, type, axis] = key;
    std::set<int64_t> numbers;
    int64_t unit = 0;
    for (int64_t number : llvm::make_first_range(slices)) {
      numbers.insert(number);
      unit = std::gcd(unit, number);
    }
    // Slices that overlap are a stencil's, and share their loads.
    int64_t size = cast<ShapedType>(type).getDimSize(axis);
    bool areRuns =
        numbers.size() > 1 &&
        llvm::all_of(slices,
                     [](const auto &entry) {
                       return llvm::all_of(entry.second->getUsers(), llvm::IsaPred<ScatterOp>);
                     }) &&
        tensor.getDefiningOp<IotaOp>();
    bool areSeeds =
        numbers.size() > 1 && cast<ShapedType>(type).getShape() == ArrayRef<int64_t>(1) &&
        llvm::all_of(llvm::make_second_range(slices), [](SliceOp slice) {
          bool isSeed = false;
          forEachConsumer(slice, [&](Operation *user, bool) { isSeed |= isa<RandomOp>(user); });
          return isSeed;
        });
    if ((numbers.size() < kFewestSteps && !areRuns && !areSeeds) || size < 0 || size > unit ||
        *numbers.rbegin() / unit > kMaxSize)
      continue;
    for (auto [number, slice] : slices) {
      Value step = arith::ConstantIndexOp::create(builder, slice.getLoc(), number / unit);
      openStarts[{slice, axis}] = Index::variable(variableOf(step)) * unit;
    }
  }
}

double Graph::estimateElements(Value tensor) const {
  return Kernel().estimate(product(sizesOf(tensor)));
}

Index Graph::startOf(SliceOp slice, size_t axis) {
  if (auto open = openStarts.find({slice, axis}); open != openStarts.end())
    return open->second;
  OpFoldResult start = slice.getMixedStarts()[axis];
  // The start of a reversal stays n - 1, so that a second one cancels it.
  auto sum = isa<Value>(start) ? cast<Value>(start).getDefiningOp<arith::AddIOp>() : nullptr;
  if (sum && slice.getSteps()[axis] < 0 && getConstantIntValue(sum.getRhs()) == -1)
    if (Index length = indexOf(sum.getLhs()); length == sizesOf(slice.getInput())[axis])
      return length - 1;
  return indexOf(start);
}

int Graph::variableOf(Value number) {
  numberValues.insert(number);
  return kFirstSize + static_cast<int>(llvm::find(numberValues, number) - numberValues.begin());
}

/// Whether `size` is a product of tensors' sizes and numbers, none of which can be negative.
static bool isProductOfSizes(Value size) {
  if (auto product = size.getDefiningOp<arith::MulIOp>())
    return isProductOfSizes(product.getLhs()) && isProductOfSizes(product.getRhs());
  return size.getDefiningOp<tensor::DimOp>() || getConstantIntValue(size).value_or(-1) >= 0;
}

Index Graph::indexOf(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  auto value = cast<Value>(size);
  if (Value equal = equalSizes.lookup(value))
    return indexOf(equal);
  // Products stay open, so that a reshape's strides cancel. Any other size is one variable.
  if (auto product = value.getDefiningOp<arith::MulIOp>(); product && isProductOfSizes(value))
    return indexOf(product.getLhs()) * indexOf(product.getRhs());
  return Index::variable(variableOf(value));
}

void Graph::findStorable(Block &body, int mostInputs) {
  // Larger expressions are offered cuts, so that a kernel for each storable value always fits.
  // Each reshape can multiply the size of an index.
  constexpr int kLargestExpression = 128, kMostReshapes = 3;
  for (Value result : body.getTerminator()->getOperands())
    required.insert(stripReshapes(result));
  for (auto check : body.getOps<plan::CheckOp>())
    required.insert_range(llvm::map_range(check->getOperands(), stripReshapes));
  for (auto scatter : body.getOps<ScatterOp>())
    required.insert_range(std::array<Value, 2>{scatter, stripReshapes(scatter.getInput())});

  // The ops and buffers between a value and the storable values before it.
  DenseMap<Value, int> expression, reshapes, inputs;
  auto countInputs = [&](ArrayRef<Value> sources) {
    int64_t count = 0;
    for (Value source : sources)
      count += chosen.contains(source) || isGiven(source) ? 1 : inputs.lookup(source);
    return static_cast<int>(std::min<int64_t>(count, INT_MAX));
  };
  auto sizeOf = [&](ArrayRef<Value> sources) {
    int size = 1;
    for (Value source : sources)
      size += chosen.contains(source) ? 1 : std::max(expression.lookup(source), 1);
    return size;
  };
  // Arithmetic on positions uses each value several times, and a buffer would hide that it is such.
  // So its pointwise ops count once, and all of it counts as small for other values.
  constexpr int kLargestOfPositions = 256, kSeenOfPositions = 16;
  DenseMap<Value, int> ofPositions;
  auto countOnce = [&](Value value) {
    SetVector<Value> parts(llvm::from_range, sourcesOf(value.getDefiningOp()));
    int size = 1;
    for (size_t next = 0; next < parts.size() && size <= kLargestOfPositions; ++next) {
      Value part = parts[next];
      bool isOpen = !chosen.contains(part) && isPointwise(part.getDefiningOp());
      size += isOpen || chosen.contains(part) ? 1 : ofPositions.lookup(part);
      if (isOpen)
        parts.insert_range(sourcesOf(part.getDefiningOp()));
    }
    return size;
  };
  for (Operation &op : body) {
    if (op.getNumResults() != 1 || !isa<TensorType>(op.getResult(0).getType()) ||
        isGiven(op.getResult(0)))
      continue;
    Value value = op.getResult(0);
    auto sources = llvm::to_vector(SetVector<Value>(llvm::from_range, sourcesOf(&op)));
    bool reduces = isa<SumReduceOp, MaxReduceOp>(op);
    bool isOfPositions =
        !reduces && llvm::all_of(sources, [&](Value v) { return ofPositions.contains(v); });
    if (isOfPositions ? countOnce(value) > kLargestOfPositions
                      : sizeOf(sources) > kLargestExpression)
      for (Value source : sources)
        if (expression.lookup(source) > 3 && !isFree(source))
          chosen.insert(source);
    for (Value source : sources)
      if (inputs.lookup(source) > 1 && !isFree(source) && countInputs(sources) > mostInputs)
        chosen.insert(source);
    inputs[value] = countInputs(sources);
    int deepest = 0;
    for (Value source : sources) {
      if (isa<ReshapeOp>(op) && reshapes.lookup(source) >= kMostReshapes && !isFree(source))
        chosen.insert(source);
      deepest = std::max(deepest, chosen.contains(source) ? 0 : reshapes.lookup(source));
    }
    reshapes[value] = deepest + isa<ReshapeOp>(op);
    expression[value] = std::min(sizeOf(sources), isOfPositions ? kSeenOfPositions : INT_MAX);

    int consumers = 0;
    if (isOfPositions)
      ofPositions.try_emplace(value, countOnce(value));
    else if (!isView(&op) && !padsRelaid(&op))
      forEachConsumer(value, [&](Operation *, bool repeats) { consumers += repeats ? 2 : 1; });
    if (required.contains(value) ||
        ((reduces || consumers > 1 || isRelaid(value)) && !isFree(value)))
      chosen.insert(value);
  }
  storableValues.assign(chosen.begin(), chosen.end());
  std::ranges::sort(storableValues, {}, [&](Value value) { return positionOf(value); });
}

void Graph::useBlockOps(const BlockOps &sites) {
  SetVector<Value> needed(required.begin(), required.end());
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    const BlockSite *site = sites.lookup(value);
    needed.insert_range(site ? site->inputs : tensorOperandsOf(value));
    if (site) {
      blockOps[value] = site;
      required.insert(value);
      required.insert_range(site->inputs);
    }
  }
  storableValues.clear();
  for (Value value : needed)
    if (chosen.contains(value) || (required.contains(value) && !isGiven(value)))
      storableValues.push_back(value);
  std::ranges::sort(storableValues, {}, [&](Value value) { return positionOf(value); });
  chosen = {storableValues.begin(), storableValues.end()};
}

/// Whether the op's results are its operands' elements, at most negated.
static bool passesElementsOn(Operation *op) {
  if (isa<MulOp>(op))
    return llvm::any_of(op->getOperands(), [](Value factor) {
      while (auto expand = factor.getDefiningOp<ExpandOp>())
        factor = expand.getInput();
      APFloat number(0.0);
      return matchPattern(factor, m_ConstantFloat(&number)) && number.isExactlyValue(-1);
    });
  return isView(op) || isa<SelectOp, PadOp, ConcatOp, GatherOp, MaxReduceOp>(op);
}

/// The nearest tensors whose very elements `value` may hold, itself included.
static SetVector<Value> findElementSources(Value value) {
  constexpr size_t kMostSources = 64;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size() && next < kMostSources; ++next)
    if (Operation *op = sources[next].getDefiningOp(); op && passesElementsOn(op))
      for (Value source : sourcesOf(op))
        if (getElementTypeOrSelf(source).isFloat() && !numberIn(source))
          sources.insert(source);
  return sources;
}

/// Comparisons of floats in which a last bit shows: of a value with a copy of itself, as in
/// `x == maximum(x, y)`, and those whose mask is a result, which must agree with the others.
static DenseSet<Operation *> findExactComparisons(Block &body) {
  DenseSet<Operation *> exact;
  DenseSet<Value> returned(llvm::from_range, body.getTerminator()->getOperands());
  for (Operation &op : llvm::reverse(body)) {
    if (!givesTensor(&op) || !getElementTypeOrSelf(op.getResult(0)).isInteger(1))
      continue;
    bool isReturned = returned.contains(op.getResult(0));
    if (isReturned)
      returned.insert_range(op.getOperands());
    if (!isa<LessThanOp, CastOp>(op) || !getElementTypeOrSelf(op.getOperand(0)).isFloat())
      continue;
    auto comparesCopies = [&] {
      if (isa<CastOp>(op) ||
          llvm::any_of(op.getOperands(), [](Value v) { return numberIn(v).has_value(); }))
        return false;
      SetVector<Value> left = findElementSources(op.getOperand(0));
      return llvm::any_of(findElementSources(op.getOperand(1)),
                          [&](Value source) { return left.contains(source); });
    };
    if (isReturned || comparesCopies())
      exact.insert(&op);
  }
  return exact;
}

void Graph::markAroundMaxima(Block &body) {
  for (Operation *comparison : findExactComparisons(body)) {
    underMaximum.insert_range(comparison->getOperands());
    underOtherMaximum.insert_range(comparison->getOperands());
    rounded.insert_range(comparison->getOperands());
  }
  for (Operation &op : body)
    if (givesTensor(&op) && !isa<SumReduceOp>(op) &&
        (isa<MaxReduceOp>(op) ||
         llvm::any_of(op.getOperands(), [&](Value v) { return comesFromMaximum(v); })))
      fromMaximum.insert(op.getResult(0));
  markUnderMaxima(body);
  if (markScaledAlike(body))
    markUnderMaxima(body);
}

void Graph::markSizedAsScores(Block &body) {
  // The result's elements over the larger factor's, if the matmul is shallow.
  auto growthOf = [&](SumReduceOp sum) -> double {
    constexpr double kMostDepth = 256;
    auto terms = sum.getInput().getDefiningOp<MulOp>();
    if (!terms || isEmpty(terms) || estimateElements(terms) > kMostDepth * estimateElements(sum))
      return 0;
    return estimateElements(sum) / std::max(estimateElements(stripExpand(terms.getLhs())),
                                            estimateElements(stripExpand(terms.getRhs())));
  };
  auto keepsSize = [](Operation *op) {
    return op && (isPointwise(op) || isa<PermuteOp, ReshapeOp>(op));
  };
  // A maximum that is a result is there for scores that a later program computes again.
  auto isSaved = [&](Value value) {
    bool isResult = false;
    for (Operation *op = value.getDefiningOp(); rearranges(op) || asScaled(op);
         op = value.getDefiningOp()) {
      isResult |= mustBeStored(value);
      value = op->getOperand(numberIn(op->getOperand(0)) ? op->getNumOperands() - 1 : 0);
    }
    return value.getDefiningOp<MaxReduceOp>() && (isResult || mustBeStored(value));
  };
  for (AddOp difference : body.getOps<AddOp>()) {
    if (!difference->hasAttr(lessMaximumAttrName) &&
        llvm::none_of(difference->getOperands(), isSaved))
      continue;
    SetVector<Value> same(llvm::from_range, difference->getResults());
    SetVector<Value> biases, gradients;
    double ratio = 0;
    for (size_t next = 0; next < same.size(); ++next) {
      Operation *op = same[next].getDefiningOp();
      if (auto sum = dyn_cast_if_present<SumReduceOp>(op); sum && feedsMaximum(sum))
        ratio = std::max(ratio, growthOf(sum));
      if (keepsSize(op))
        same.insert_range(llvm::make_filter_range(op->getOperands(), [](Value operand) {
          return isa<TensorType>(operand.getType()) && !isFree(stripExpand(operand));
        }));
      // So is a bias or a mask that only the batch repeats.
      if (auto expand = dyn_cast_if_present<ExpandOp>(op);
          expand && expand.getAxes().size() > 1 &&
          expand.getAxes().end()[-2] == expand.getType().getRank() - 2)
        biases.insert(expand.getInput());
      // What is repeated to this size may be so for other users too.
      if (!isa_and_present<ExpandOp>(op))
        for (Operation *user : llvm::make_filter_range(same[next].getUsers(), keepsSize))
          same.insert(user->getResult(0));
      for (Operation *user : same[next].getUsers())
        if (auto sum = dyn_cast<SumReduceOp>(user);
            sum && !sum.getAxes().empty() &&
            sum.getAxes().back() < sum.getInput().getType().getRank() - 2)
          gradients.insert(sum);
    }
    // So is a bias's gradient, and what scatters it into a table.
    for (size_t next = 0; next < gradients.size(); ++next)
      for (Operation *user : gradients[next].getUsers())
        if (keepsSize(user))
          gradients.insert(user->getResult(0));
        else if (auto scatter = dyn_cast<ScatterOp>(user))
          biases.insert(scatter.getIndices());
    biases.insert_range(gradients);
    for (size_t next = 0; next < biases.size(); ++next)
      if (Operation *op = biases[next].getDefiningOp();
          keepsSize(op) || isa_and_present<ExpandOp>(op))
        biases.insert_range(sourcesOf(op));
    for (Value value : llvm::concat<const Value>(same, biases))
      if (ratio > 0)
        scoreGrowths[value] = ratio * estimateElements(value) / estimateElements(difference);
  }
}

void Graph::markWeights(Block &body) {
  DenseSet<Value> powers, linear;
  auto isPower = [&](Value value) { return powers.contains(value); };
  for (Operation &op : body)
    if (isa<Exp2Op>(op) ? comesFromMaximum(op.getResult(0))
                        : (isa<MulOp, AddOp, CastOp, SelectOp>(op) || rearranges(&op)) &&
                              llvm::any_of(op.getOperands(), isPower))
      powers.insert(op.getResult(0));
  // What is added to a weight may be its own rounding error, unless it is a rounded weight too.
  auto isRoundedPower = [&](Value value) {
    for (Operation *op = value.getDefiningOp(); op && isPower(value); op = value.getDefiningOp()) {
      std::optional<WithNumber> scaled = asScaled(op);
      if (!scaled && !isView(op))
        return isa<CastOp>(op) || isHalf(elementOf(value.getType()));
      value = scaled ? scaled->tensor : op->getOperand(0);
    }
    return false;
  };
  for (Operation &op : llvm::reverse(body)) {
    if (op.getNumResults() != 1 || !isPower(op.getResult(0)) ||
        !isFloat(elementOf(op.getResult(0).getType())))
      continue;
    bool isLinear = true;
    forEachConsumer(op.getResult(0), [&](Operation *user, bool) {
      isLinear &= isa<SumReduceOp>(user) ||
                  (user->getNumResults() == 1 && linear.contains(user->getResult(0)) &&
                   (!isa<AddOp>(user) || llvm::all_of(user->getOperands(), isRoundedPower)));
    });
    if (isLinear)
      linear.insert(op.getResult(0));
  }
  weights = std::move(linear);
}

/// Whether the op is the f32 maximum of widened values, and does nothing but shift their exponents.
static bool isOnlyInExponents(MaxReduceOp maximum) {
  auto widening = maximum.getInput().getDefiningOp<CastOp>();
  if (!widening || !isView(widening))
    return false;
  bool isOnly = true;
  std::function<void(Value, bool)> follow = [&](Value value, bool isDifference) {
    forEachConsumer(value, [&](Operation *user, bool) {
      std::optional<WithNumber> scaled = asScaled(user);
      if (scaled && (isDifference || scaled->number == -1))
        follow(user->getResult(0), isDifference);
      else if (!isDifference && isa<AddOp>(user) &&
               llvm::is_contained(user->getOperands(), maximum.getInput()))
        follow(user->getResult(0), true);
      else
        isOnly &= isDifference && isa<Exp2Op>(user);
    });
  };
  follow(maximum, false);
  return isOnly;
}

bool Graph::isAlwaysFused(Value product) const {
  Value value = product;
  while (value.hasOneUse() && !isStorable(value) && isa<CastOp>(*value.user_begin()) &&
         staysWide(*value.user_begin()->result_begin()))
    value = value.user_begin()->getResult(0);
  return feedsOnlySoftmax(product) && value.hasOneUse() && !isStorable(value) &&
         isa<AddOp>(*value.user_begin());
}

bool Graph::staysWide(Value value) const {
  auto narrowing = value.getDefiningOp<CastOp>();
  std::optional<WithNumber> scaled =
      narrowing ? asScaled(narrowing.getInput().getDefiningOp()) : std::nullopt;
  auto widening = scaled ? scaled->tensor.getDefiningOp<CastOp>() : CastOp();
  return widening && isView(widening) && widening.getInput().getType() == value.getType() &&
         !narrowing.getBits() && feedsOnlySoftmax(value) && !isOnlySummed(value);
}

void Graph::markUnderMaxima(Block &body) {
  for (Operation &op : llvm::reverse(body)) {
    if (!givesTensor(&op) || isa<SumReduceOp>(op))
      continue;
    if (op.hasAttr(lessMaximumAttrName))
      repeatedScores.insert(op.getOperand(0));
    if (repeatedScores.contains(op.getResult(0)))
      repeatedScores.insert_range(sourcesOf(&op));
    // An index may hang on a last bit, as a bucket of distances does.
    if (auto gather = dyn_cast<GatherOp>(op); gather && feedsMaximum(gather))
      underOtherMaximum.insert(gather.getIndices());
    bool isMaximum = isa<MaxReduceOp>(op);
    bool isOfSoftmax = isMaximum && isOnlyInExponents(cast<MaxReduceOp>(op));
    if (isMaximum || underMaximum.contains(op.getResult(0)))
      underMaximum.insert_range(sourcesOf(&op));
    if ((isMaximum && !isOfSoftmax) || underOtherMaximum.contains(op.getResult(0)))
      underOtherMaximum.insert_range(sourcesOf(&op));
    // Rounding them everywhere makes the maximum exact in its own type, so that it can be stored.
    // A softmax's maximum in f32 is so anyway.
    if ((isMaximum && !isOfSoftmax) || (rounded.contains(op.getResult(0)) && passesElementsOn(&op)))
      rounded.insert_range(sourcesOf(&op));
  }
}

/// `x * c - max(x) * c` is zero at the maximum only if both products round, and round alike. So
/// they count as feeding it. False if there are none.
bool Graph::markScaledAlike(Block &body) {
  auto isElement = [&](Value value) {
    return rounded.contains(value) && isFloat(elementOf(value.getType())) && !numberIn(value);
  };
  auto scales = [](Operation *op) { return isa<MulOp, CastOp>(op) || passesElementsOn(op); };
  DenseSet<Value> scaled;
  auto isScaled = [&](Value value) { return scaled.contains(value); };
  SetVector<Value> alike;
  for (Operation &op : body) {
    SmallVector<Value> sources = sourcesOf(&op);
    if (isa<AddOp, LessThanOp>(op)) {
      for (int side : {0, 1})
        if (isScaled(sources[side]) && comesFromMaximum(sources[1 - side]))
          alike.insert_range(sources);
    } else if (scales(&op) &&
               (llvm::any_of(sources, isScaled) ||
                (isa<MulOp>(op) && !passesElementsOn(&op) && llvm::any_of(sources, isElement)))) {
      scaled.insert(op.getResult(0));
    }
  }
  for (size_t next = 0; next < alike.size(); ++next)
    if (Operation *op = alike[next].getDefiningOp(); op && scales(op))
      alike.insert_range(sourcesOf(op));
  underMaximum.insert_range(alike);
  underOtherMaximum.insert_range(alike);
  rounded.insert_range(alike);
  return !alike.empty();
}

} // namespace luminal::search
