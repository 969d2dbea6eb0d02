// Structured ops. A named one has indexing maps and a body as `linalg.generic` does, and nothing
// else about it is read.
#include "Conversions.h"
#include "Reductions.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace luminal::frontend {
namespace {

/// offset + Σ step · loop
struct Linear {
  int64_t offset = 0;
  std::map<int, int64_t> steps;

  /// Adds `scale` times the expression, if that is linear.
  bool add(AffineExpr expression, const Size &scale = 1) {
    auto increase = [](int64_t &number, const Size &by) { number = (by + number).constantTerm(); };
    if (auto constant = dyn_cast<AffineConstantExpr>(expression)) {
      increase(offset, scale * constant.getValue());
      return true;
    }
    if (auto loop = dyn_cast<AffineDimExpr>(expression)) {
      increase(steps[loop.getPosition()], scale);
      return steps[loop.getPosition()] != 0;
    }
    auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
    if (expression.getKind() == AffineExprKind::Add)
      return add(binary.getLHS(), scale) && add(binary.getRHS(), scale);
    auto factor = binary ? dyn_cast<AffineConstantExpr>(binary.getRHS()) : nullptr;
    return expression.getKind() == AffineExprKind::Mul && factor &&
           add(binary.getLHS(), scale * factor.getValue());
  }
};

constexpr int kNoLoop = -1;

/// Makes `axis` of `x` run along the first of two loops, and a new last axis along the second, as
/// the windows of a convolution do. Gives them in that order.
std::optional<std::pair<int, int>> slide(Tensor &x, int axis, const Linear &index,
                                         const Shape &loops) {
  std::pair<int, int64_t> outer = *index.steps.begin(), tap = *index.steps.rbegin();
  auto lengthOf = [&](int loop) { return loops[loop].number().value_or(INT64_MAX); };
  if (lengthOf(outer.first) < lengthOf(tap.first))
    std::swap(outer, tap);
  const Size &taps = loops[tap.first];
  if (!taps.isStatic() || taps == 0 || outer.second < 0 || tap.second < 0)
    return std::nullopt;
  Size reach = (taps - 1) * tap.second + 1;
  x = narrow(x, axis, index.offset, (loops[outer.first] - 1) * outer.second + reach);
  x = narrow(window(x, axis, reach.constantTerm(), outer.second), -1, 0, taps, tap.second);
  return std::pair(outer.first, tap.first);
}

/// What `map` reads at each point of the loops, if views can say it.
OptionalTensor readThroughViews(Tensor x, AffineMap map, const Shape &loops) {
  Axes loopOfAxis(x.rank(), kNoLoop);
  for (auto [axis, expression] : llvm::enumerate(map.getResults())) {
    Linear index;
    if (!index.add(expression) || index.steps.size() > 2)
      return std::nullopt;
    if (index.steps.empty()) {
      x = narrow(x, axis, index.offset, 1);
    } else if (index.steps.size() == 1) {
      auto [loop, step] = *index.steps.begin();
      loopOfAxis[axis] = loop;
      if (!isa<AffineDimExpr>(expression))
        x = narrow(x, axis, index.offset, loops[loop], step);
    } else if (auto pair = slide(x, axis, index, loops)) {
      loopOfAxis[axis] = pair->first;
      loopOfAxis.push_back(pair->second);
    } else {
      return std::nullopt;
    }
  }
  Axes units;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (loopOfAxis[axis] == kNoLoop)
      units.push_back(axis);
  std::erase(loopOfAxis, kNoLoop);
  Axes order = axisRange(0, loopOfAxis.size()), ascending = loopOfAxis;
  std::ranges::sort(order, {}, [&](int axis) { return loopOfAxis[axis]; });
  std::ranges::sort(ascending);
  if (std::ranges::adjacent_find(ascending) != ascending.end())
    return std::nullopt;
  return expand(permute(squeeze(x, units), order), ascending, loops);
}

/// Whether the sizes show that the map names no element outside `shape`.
bool staysInside(AffineMap map, const Shape &loops, const Shape &shape) {
  SmallVector<std::optional<int64_t>> firsts(loops.size(), 0), lasts;
  for (const Size &length : loops)
    lasts.push_back((length - 1).number());
  return llvm::all_of(llvm::zip(map.getResults(), shape), [&](auto axis) {
    auto [expression, size] = axis;
    auto bound = [&, index = expression](bool isUpper) {
      return getBoundForAffineExpr(index, map.getNumDims(), 0, firsts, lasts, isUpper);
    };
    return bound(false).value_or(-1) >= 0 &&
           bound(true).value_or(INT64_MAX) < size.number().value_or(0);
  });
}

Tensor read(const Tensor &x, AffineMap map, const Shape &loops) {
  if (uniformValue(x) || x.rank() == 0)
    return asScalarIfUniform(x);
  if (OptionalTensor viewed = readThroughViews(x, map, loops))
    return *viewed;
  std::vector<Tensor> positions, indices;
  for (int loop : axisRange(0, loops.size()))
    positions.push_back(iota(loops, loop, ElementType::I64));
  for (AffineExpr expression : map.getResults())
    indices.push_back(computeAffine(expression, positions, map.getNumDims()));
  return elementsAt(x, indices, {.isTrusted = staysInside(map, loops, x.shape())});
}

/// The length of each loop: a number if any operand states one, and else the first operand's word.
Shape loopsOf(linalg::LinalgOp op, Importer &importer) {
  std::vector<std::optional<Size>> found(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    Tensor x = importer.tensorOf(operand.get());
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (map.getNumSymbols() > 0)
      throw Error("an indexing map has symbols");
    for (auto [expression, size] : llvm::zip(map.getResults(), x.shape()))
      if (auto loop = dyn_cast<AffineDimExpr>(expression))
        if (auto &length = found[loop.getPosition()]; !length || size.isStatic())
          length = size;
  }
  Shape loops;
  for (const std::optional<Size> &length : found) {
    if (!length)
      throw Error("no operand gives the length of a loop");
    loops.push_back(*length);
  }
  return loops;
}

/// How the loops write one output. Each of its axes follows a loop of its own, or has size 1.
class Output {
public:
  Output(const Tensor &initial, AffineMap map, const Shape &loops) : shape(initial.shape()) {
    llvm::SmallBitVector isReduced(loops.size());
    for (int loop : axisRange(0, loops.size())) {
      isReduced[loop] = !map.isFunctionOfDim(loop) && loops[loop] != 1;
      if (isReduced[loop])
        reduced.push_back(loop);
      else
        kept.push_back(loops[loop]);
    }
    keptMap = compressDims(map, isReduced);
    for (auto [expression, size] : llvm::zip(keptMap.getResults(), shape)) {
      auto loop = dyn_cast<AffineDimExpr>(expression);
      if (loop ? llvm::is_contained(order, loop.getPosition()) : expression != 0 || size != 1)
        throw Error("an output's indexing map does not name each of its elements once");
      if (loop) {
        order.push_back(loop.getPosition());
        size = kept[loop.getPosition()];
      }
    }
  }

  /// From the output's own axes to the loops that are kept, and back.
  Tensor read(const Tensor &x) const { return frontend::read(x, keptMap, kept); }
  Tensor write(const Tensor &x) const {
    Axes all = order;
    for (int loop : axisRange(0, kept.size()))
      if (!llvm::is_contained(order, loop))
        all.push_back(loop);
    if (uniformValue(x))
      return broadcastTo(asScalarIfUniform(x), shape);
    // Only loops of length 1 can be out of order here, and they need no permutation.
    Tensor whole = broadcastTo(x, kept);
    return reshape(std::ranges::is_sorted(order) ? whole : permute(whole, all), shape);
  }

  Axes reduced;

private:
  Shape shape, kept;
  AffineMap keptMap;
  Axes order;
};

Results convertStructured(linalg::LinalgOp op, Importer &importer) {
  Shape loops = loopsOf(op, importer);
  Block &block = *op.getBlock();
  Body body(importer, block, loops);
  ValueRange yielded = block.getTerminator()->getOperands();
  std::vector<Output> outputs;
  std::vector<Total> totals;
  for (OpOperand &operand : op->getOpOperands()) {
    Tensor x = importer.tensorOf(operand.get());
    AffineMap map = op.getMatchingIndexingMap(&operand);
    Value argument = operand.getOperandNumber() < block.getNumArguments()
                         ? block.getArgument(operand.getOperandNumber())
                         : Value();
    if (op.isDpsInit(&operand)) {
      const Output &output = outputs.emplace_back(x, map, loops);
      totals.push_back({argument, yielded[totals.size()], output.reduced, output.read(x)});
      if (!output.reduced.empty())
        continue;
    }
    if (argument && !argument.use_empty())
      body.bind(argument, read(x, map, loops));
  }
  body.run();

  Results results;
  for (auto [result, output, total] : llvm::zip_equal(op->getResults(), outputs, totals))
    if (result.use_empty() && !op->use_empty())
      results.emplace_back();
    else
      results.emplace_back(output.write(total.axes.empty() ? body.checked(body.valueOf(total.next))
                                                           : finalValue(body, total, totals)));
  return results;
}

} // namespace

Results convertLinalgOp(Operation *op, Importer &importer) {
  if (!isa_and_present<linalg::LinalgDialect>(op->getDialect()))
    return {};
  auto withOutputs = dyn_cast<DestinationStyleOpInterface>(op);
  if (!withOutputs || !withOutputs.hasPureTensorSemantics() || op->getNumResults() == 0)
    throw Error("it does not compute tensors from tensors");
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return convertStructured(structured, importer);
  if (auto normalise = dyn_cast<linalg::SoftmaxOp>(op))
    return {softmax(importer.tensorOf(normalise.getInput()), normalise.getDimension())};
  throw Error("it has no conversion");
}

} // namespace luminal::frontend
