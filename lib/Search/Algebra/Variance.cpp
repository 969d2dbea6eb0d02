#include "Variance.h"

#include "Rules.h"

namespace luminal::search {

TermId subtract(Kernel &kernel, TermId a, TermId b) {
  return kernel.apply(Op::Add, a, kernel.apply(Op::Mul, b, kernel.number(kernel[b].type, -1)));
}

TermId countOf(Kernel &kernel, const Index &count, ElementType type) {
  if (std::optional<int64_t> number = count.asConstant())
    return kernel.number(type, static_cast<double>(*number));
  return kernel.cast(kernel.addAccess({Op::Position, ElementType::I64}, {-1, count}, {}), type);
}

std::optional<std::array<TermId, 2>> matchMoment(const Kernel &kernel, TermId sum) {
  const Term &product = kernel[kernel[sum].operands[0]];
  if (kernel[sum].op != Op::Sum || product.op != Op::Mul)
    return std::nullopt;
  std::array<TermId, 2> values{};
  for (int i = 0; i < 2; ++i) {
    const Term &centred = kernel[product.operands[i]];
    if (centred.op != Op::Add || kernel[centred.operands[1]].op != Op::Mul)
      return std::nullopt;
    const Term &mean = kernel[kernel[centred.operands[1]].operands[0]];
    if ((mean.op != Op::PreviousMean && mean.op != Op::RunningMean) ||
        mean.axis() != kernel[sum].axis())
      return std::nullopt;
    values[i] = mean.operands[0];
  }
  return values;
}

/// With `a` and `b` the offsets that the source adds, the sum of `(x + a) * (y + b)` is the moment
/// about the true means plus `n * (mean(x) + a) * (mean(y) + b)`. So an offset may round, or divide
/// by something other than `n`.
bool deriveOnlineMoment(Match &match) {
  Algebra &algebra = match.algebra;
  Kernel &kernel = algebra.kernel;
  Label sum = *match.find("sum");
  bool isSquare = match.find("square");
  std::vector<Normaliser> sides;
  for (std::string_view variable : {"x", isSquare ? "x" : "y"}) {
    const std::vector<Normaliser> &all = match.factsOf(variable).normalisers;
    auto centred = std::ranges::find_if(all, [&](const Normaliser &each) {
      return each.kind == Normaliser::MinusMean && each.axis == sum.axis() &&
             kernel[algebra.leaderOfClass(each.value)].axes.contains(sum.axis()) &&
             kernel[algebra.leaderOfClass(each.value)].type == sum.type &&
             !kernel[algebra.leaderOfClass(each.by)].varies.contains(sum.axis());
    });
    if (centred == all.end())
      return false;
    sides.push_back(*centred);
  }
  if (kernel.axes()[sum.axis()].limit != 0)
    return false;

  TermId count = countOf(kernel, kernel.axes()[sum.axis()].extent, sum.type);
  std::array<TermId, 2> deviations{}, biases{};
  for (int i = 0; i < 2; ++i) {
    TermId value = algebra.leaderOfClass(sides[i].value);
    Label running{i == 0 ? Op::PreviousMean : Op::RunningMean, sum.type, sum.payload};
    deviations[i] = subtract(kernel, value, kernel.add(running, {value}));
    TermId total = kernel.add({Op::Sum, sum.type, sum.payload}, {value});
    biases[i] = kernel.apply(Op::Add, kernel.apply(Op::Divide, total, count),
                             algebra.leaderOfClass(sides[i].by));
  }
  auto times = [&](TermId a, TermId b) { return kernel.multiplyUnfused(a, b); };
  TermId moment = kernel.add(sum, {kernel.apply(Op::Mul, deviations[0], deviations[1])});
  // Where all values are nearly equal, the two means may round to either side of them.
  if (TermId zero = kernel.number(sum.type, 0); isSquare)
    moment = kernel.select(kernel.apply(Op::LessThan, moment, zero), zero, moment);
  TermId result = kernel.apply(Op::Add, moment, times(times(biases[0], biases[1]), count));
  for (const Normaliser &side : sides)
    if (side.scale != 1)
      result = times(result, kernel.number(sum.type, side.scale));
  match.terms.emplace_back("folded", unlessEmpty(kernel, sum.axis(), result));
  return true;
}

} // namespace luminal::search
