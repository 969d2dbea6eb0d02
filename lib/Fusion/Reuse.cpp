// With weights p of a softmax, and o[i, d] = Σ_j p[i, j] * b[j, d] already in the graph,
//
//   Σ_j p[i, j] * (Σ_d a[i, d] * b[j, d])  =  Σ_d a[i, d] * o[i, d]
//
// It is no rule of a kernel's e-graph, because o belongs to another kernel, or to another phase.
// Both sums are taken apart into factors at named coordinates, so views and roundings do not
// matter.
#include "Views.h"

#include "Luminal/Dialect/Luminal/Checks.h"
#include "Luminal/Fusion/Fusion.h"
#include "Luminal/Kernel/Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;

namespace luminal::search {
namespace {

/// Keeps the time linear in the graph.
constexpr size_t kMostFactors = 24, kMostVisited = 64;

struct Factor {
  enum Kind : uint8_t { Plain, Inverse, Holds, Fails };
  Value value;
  std::vector<Index> at;
  Kind kind = Plain;
  bool operator==(const Factor &) const = default;
  bool varies(int axis) const {
    return llvm::any_of(at, [&](const Index &each) { return each.axes().contains(axis); });
  }
};

struct Product {
  std::vector<Factor> factors;
  double number = 1;
};

/// A tensor over some of a sum's axes: its elements in their order, as these axes.
struct Operand {
  Value value;
  SmallVector<int64_t> axes;
  bool isInverse = false;
};

struct Match {
  /// Where the sizes of the new sum's own axis are found.
  SumReduceOp inner;
  /// The old sum's axis stands for the new one.
  SmallVector<Operand> terms, perRow;
  double number;
};

bool isFloatCast(Operation *op) {
  auto cast = dyn_cast<CastOp>(op);
  return cast && !cast.getBits() && getElementTypeOrSelf(cast.getInput()).isFloat();
}

bool passesFactors(Operation *op) {
  return op && (rearranges(op) || isFloatCast(op) || isa<MulOp, SelectOp>(op));
}

bool isContraction(Value value) {
  auto sum = value.getDefiningOp<SumReduceOp>();
  auto terms = sum ? sum.getInput().getDefiningOp<MulOp>() : MulOp();
  return terms && !terms.getExact() && sum.getAxes().size() == 1 &&
         llvm::all_of(terms->getOperands(), [](Value v) { return v.getDefiningOp<ExpandOp>(); });
}

/// A power among the sum's factors, if a matmul is among them too.
Value findPowerBesideMatmul(SumReduceOp sum) {
  SetVector<Value> seen(llvm::from_range, sum->getOperands());
  for (size_t next = 0; next < std::min(seen.size(), kMostVisited); ++next)
    if (Operation *op = seen[next].getDefiningOp(); passesFactors(op))
      seen.insert_range(sourcesOf(op));
  const auto *power = llvm::find_if(seen, [](Value v) { return v.getDefiningOp<Exp2Op>(); });
  return power != seen.end() && llvm::any_of(seen, isContraction) ? *power : Value();
}

SmallVector<SumReduceOp> findMatmulsOf(Value factor) {
  SmallVector<SumReduceOp> sums;
  SetVector<Operation *> users(factor.user_begin(), factor.user_end());
  for (size_t next = 0; next < std::min(users.size(), kMostVisited); ++next)
    if (Operation *user = users[next]; passesFactors(user))
      users.insert(user->user_begin(), user->user_end());
    else if (user->getNumResults() == 1 && isContraction(user->getResult(0)))
      sums.push_back(cast<SumReduceOp>(user));
  return sums;
}

/// The variables are the axes of the sum's terms, then the inner sum's, then those of a candidate.
class Matcher {
public:
  Matcher(Graph &graph, SumReduceOp sum)
      : graph(graph), sum(sum), sizes(graph.sizesOf(sum.getInput())),
        along(static_cast<int>(sum.getAxes()[0])), depth(static_cast<int>(sizes.size())) {}

  std::optional<Match> run() {
    Product terms;
    takeApart(sum.getInput(), variablesFor(sizes, 0), terms);
    auto power = llvm::find_if(terms.factors, [&](const Factor &each) {
      return each.value.getDefiningOp<Exp2Op>() && graph.comesFromMaximum(each.value) &&
             each.varies(along) && each.kind == Factor::Plain;
    });
    auto matmul = llvm::find_if(terms.factors, [&](const Factor &each) {
      return isContraction(each.value) && each.varies(along) && each.kind == Factor::Plain;
    });
    if (power == terms.factors.end() || matmul == terms.factors.end())
      return std::nullopt;
    Value weights = power->value;
    auto inner = matmul->value.getDefiningOp<SumReduceOp>();
    std::vector<Index> at = matmul->at;
    terms.factors.erase(matmul);
    const Index &extent = graph.sizesOf(inner.getInput())[inner.getAxes()[0]];
    at.insert(at.begin() + inner.getAxes()[0], variablesFor({extent}, depth)[0]);
    sizes[along] = extent;
    for (int side : {0, 1}) {
      Operation *product = inner.getInput().getDefiningOp();
      Factor free = underViews(product->getOperand(side), at, /*onlyRepeats=*/true);
      std::optional<Operand> kept = asOperand(free);
      if (!kept)
        continue;
      takeApart(product->getOperand(1 - side), at, terms);
      for (SumReduceOp candidate : findMatmulsOf(weights))
        if (std::optional<Match> match = reuse(candidate, terms)) {
          match->inner = inner;
          match->terms.push_back(*kept);
          return match;
        }
      break;
    }
    return std::nullopt;
  }

private:
  std::vector<Index> variablesFor(const std::vector<Index> &extents, int first) {
    std::vector<Index> variables;
    for (const Index &extent : extents) {
      ranges.setExtent(first, extent);
      variables.push_back(extent == 1 ? Index(0) : Index::variable(first));
      ++first;
    }
    return variables;
  }

  Factor underViews(Value value, std::vector<Index> at, bool onlyRepeats = false) {
    for (Operation *op = value.getDefiningOp();
         onlyRepeats ? isa_and_present<ExpandOp>(op) : rearranges(op); op = value.getDefiningOp()) {
      at = sourceOfView(graph, ranges, op, at);
      value = op->getOperand(0);
    }
    return {value, std::move(at)};
  }

  void takeApart(Value whole, const std::vector<Index> &where, Product &product) {
    auto [value, at, kind] = underViews(whole, where);
    Operation *op = value.getDefiningOp();
    auto add = [&](Value part, Factor::Kind how) {
      product.factors.push_back(underViews(part, at));
      product.factors.back().kind = how;
    };
    auto isZero = [](Value v) { return numberIn(v).value_or(APFloat(1.0)).isZero(); };
    auto choice = dyn_cast_if_present<SelectOp>(op);
    if (std::optional<APFloat> number = numberIn(value)) {
      product.number *= number->convertToDouble();
      return;
    }
    if (!op || product.factors.size() > kMostFactors || ++steps > kMostVisited * 8)
      return add(value, Factor::Plain);
    if (isFloatCast(op)) {
      takeApart(op->getOperand(0), at, product);
    } else if (isa<CastOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isInteger(1)) {
      add(op->getOperand(0), Factor::Holds);
    } else if (isa<MulOp>(op)) {
      for (Value operand : op->getOperands())
        takeApart(operand, at, product);
    } else if (isa<RecipOp>(op)) {
      std::optional<APFloat> divisor = numberIn(op->getOperand(0));
      if (divisor)
        product.number /= divisor->convertToDouble();
      else
        add(op->getOperand(0), Factor::Inverse);
    } else if (choice && (isZero(choice.getOnTrue()) || isZero(choice.getOnFalse()))) {
      bool holds = isZero(choice.getOnFalse());
      add(choice.getMask(), holds ? Factor::Holds : Factor::Fails);
      takeApart(holds ? choice.getOnTrue() : choice.getOnFalse(), at, product);
    } else {
      add(value, Factor::Plain);
    }
  }

  /// Nothing unless the factor reads all of its tensor, with the new sum's axes in some order.
  std::optional<Operand> asOperand(const Factor &factor) const {
    if (factor.varies(along) || factor.kind > Factor::Inverse)
      return std::nullopt;
    const std::vector<Index> &own = graph.sizesOf(factor.value);
    Index rest = ranges.substitute(linearize(factor.at, own), depth, Index::variable(along));
    Operand operand{factor.value, {}, factor.kind == Factor::Inverse};
    Index stride = 1;
    for (bool found = true; found;) {
      found = false;
      for (int axis : rest.axes())
        if (axis < depth && rest.strideOf(axis) == stride) {
          operand.axes.insert(operand.axes.begin(), axis);
          rest = rest - stride * Index::variable(axis);
          stride = stride * sizes[axis];
          found = true;
          break;
        }
    }
    return rest == 0 && stride == product(own) ? std::optional(operand) : std::nullopt;
  }

  /// Finds values for the candidate's variables that make this factor the sum's own. A run of its
  /// axes may be digits of several variables, and a variable may be cut into several of its axes.
  void solve(std::map<int, Index> &values, const Factor &mine, const Factor &theirs) const {
    ArrayRef<Index> shape = graph.sizesOf(mine.value);
    for (size_t count = 1; count <= shape.size(); ++count)
      for (size_t first = 0; first + count <= shape.size(); ++first) {
        auto offsetOf = [&](ArrayRef<Index> at) {
          return linearize(at.slice(first, count), shape.slice(first, count));
        };
        Index offset = offsetOf(mine.at), rest = offsetOf(theirs.at) - offset.constantTerm();
        std::multimap<double, int, std::greater<>> byStride;
        for (int variable : offset.countQuotients() == 0 ? offset.axes() : AxisSet())
          byStride.emplace(std::abs(Kernel().estimate(offset.strideOf(variable))), variable);
        for (int variable : llvm::make_second_range(byStride)) {
          Index stride = offset.strideOf(variable);
          if (Kernel().estimate(stride) <= 0)
            break;
          Index digit = ranges.floorDiv(rest, stride);
          rest = rest - digit * stride;
          Index &known = values.try_emplace(variable, digit).first->second;
          known = std::ranges::min(known, digit, {}, &Index::countQuotients);
        }
      }
  }

  std::optional<Match> reuse(SumReduceOp candidate, Product terms) {
    const std::vector<Index> &extents = graph.sizesOf(candidate.getInput());
    int64_t axis = candidate.getAxes()[0];
    if (!candidate->isBeforeInBlock(sum) || extents[axis] != graph.sizesOf(sum.getInput())[along])
      return std::nullopt;
    std::vector<Index> at = variablesFor(extents, depth + 1);
    Product named, own;
    takeApart(candidate.getInput(), at, named);
    std::map<int, Index> values;
    for (const Factor &mine : named.factors)
      for (const Factor &theirs : terms.factors)
        if (mine.value == theirs.value)
          solve(values, mine, theirs);
    for (const auto &[variable, value] : values)
      at[variable - depth - 1] = value;
    if (at[axis] != Index::variable(along))
      return std::nullopt;
    takeApart(candidate.getInput(), at, own);
    for (const Factor &factor : own.factors) {
      auto same = llvm::find(terms.factors, factor);
      if (same == terms.factors.end())
        return std::nullopt;
      terms.factors.erase(same);
    }
    at.erase(at.begin() + axis);
    std::optional<Operand> result = asOperand({candidate, at});
    Match match{.number = terms.number / own.number};
    if (!result || !std::isnormal(match.number))
      return std::nullopt;
    match.terms.push_back(*result);
    // What else is left must be the same along both sums.
    for (const Factor &factor : terms.factors) {
      std::optional<Operand> rest = factor.varies(depth) ? std::nullopt : asOperand(factor);
      if (!rest)
        return std::nullopt;
      match.perRow.push_back(*rest);
    }
    return match;
  }

  Graph &graph;
  SumReduceOp sum;
  /// Of the new sum's terms, once the inner sum is known.
  std::vector<Index> sizes;
  int along, depth;
  Ranges ranges;
  size_t steps = 0;
};

Value rewrite(ImplicitLocOpBuilder &builder, SizeResolver &resolver, SumReduceOp sum, Match match) {
  int64_t along = sum.getAxes()[0];
  SmallVector<OpFoldResult> sizes = resolver.getSizes(sum.getInput());
  sizes[along] = resolver.getSize(match.inner.getInput(), match.inner.getAxes()[0]);
  Type own = sum.getType().getElementType(), wide = own.isF64() ? own : builder.getF32Type();
  auto spread = [&](const Operand &operand) -> Value {
    auto [shape, dynamic] = decomposeMixedValues(
        llvm::map_to_vector(operand.axes, [&](int64_t axis) { return sizes[axis]; }));
    Value value = castTo(builder, operand.value, wide);
    if (operand.isInverse)
      value = RecipOp::create(builder, value.getType(), value);
    value = builder.createOrFold<ReshapeOp>(RankedTensorType::get(shape, wide), value, dynamic);
    auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
    llvm::sort(order, [&](int64_t a, int64_t b) { return operand.axes[a] < operand.axes[b]; });
    value = builder.createOrFold<PermuteOp>(value, order);
    std::tie(shape, dynamic) = decomposeMixedValues(sizes);
    return builder.createOrFold<ExpandOp>(RankedTensorType::get(shape, wide), value,
                                          applyPermutation(operand.axes, order), dynamic);
  };
  auto times = [&](Value a, const Operand &b) -> Value {
    return MulOp::create(builder, a.getType(), a, spread(b), false);
  };
  Value total = SumReduceOp::create(builder, times(spread(match.terms[0]), match.terms[1]), along);
  sizes.erase(sizes.begin() + along);
  if (match.number != 1) {
    auto number = DenseElementsAttr::get(RankedTensorType::get({}, wide),
                                         builder.getFloatAttr(wide, match.number));
    match.perRow.push_back({arith::ConstantOp::create(builder, number)});
  }
  for (Operand &factor : match.perRow) {
    for (int64_t &axis : factor.axes)
      axis -= axis > along;
    total = times(total, factor);
  }
  return castTo(builder, total, own);
}

} // namespace

void reuseContractions(func::FuncOp function, const DenseSet<Operation *> &fixed) {
  std::optional<Graph> graph;
  DenseMap<Operation *, Match> matches;
  for (SumReduceOp sum : llvm::to_vector(function.getOps<SumReduceOp>())) {
    if (sum.getAxes().size() != 1 || fixed.contains(sum) || isContraction(sum))
      continue;
    if (Value power = findPowerBesideMatmul(sum); !power || findMatmulsOf(power).empty())
      continue;
    if (std::optional<Match> match = Matcher(graph ? *graph : graph.emplace(function), sum).run())
      matches.try_emplace(sum, *match);
  }
  if (!graph)
    return;
  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  SizeResolver resolver(builder);
  walkWithSizes(function.front(), builder, resolver, [&](Operation &op) {
    if (auto match = matches.find(&op); match != matches.end())
      op.getResult(0).replaceAllUsesWith(
          rewrite(builder, resolver, cast<SumReduceOp>(op), match->second));
  });
  eraseDeadOps(function.front());
}

} // namespace luminal::search
