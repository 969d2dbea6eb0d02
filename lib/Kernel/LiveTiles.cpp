#include "Luminal/Kernel/LiveTiles.h"

#include <algorithm>
#include <cmath>

namespace luminal {
namespace {

constexpr int kDeepest = 6, kMostSamples = 16;

/// Comparisons, each with the value that lets a position count.
using Masks = std::set<std::pair<TermId, bool>>;

Masks either(Masks a, const Masks &b) {
  a.insert(b.begin(), b.end());
  return a;
}

Masks both(Masks a, const Masks &b) {
  std::erase_if(a, [&](const auto &mask) { return !b.contains(mask); });
  return a;
}

/// The comparisons that must all pass for `mask` to be `keeps`.
Masks comparisonsIn(const Kernel &kernel, TermId mask, bool keeps, int depth = 0) {
  const Term &term = kernel[mask];
  if (term.op == Op::LessThan)
    return {{mask, keeps}};
  if (depth == kDeepest)
    return {};
  // Negation is a choice between constants.
  for (int kept : {1, 2})
    if (term.op == Op::Select && kernel[term.operands[3 - kept]].op == Op::Constant &&
        (kernel[term.operands[3 - kept]].payload != 0) != keeps)
      return either(comparisonsIn(kernel, term.operands[0], kept == 1, depth + 1),
                    comparisonsIn(kernel, term.operands[kept], keeps, depth + 1));
  if (term.op != (keeps ? Op::Mul : Op::Add))
    return {};
  return either(comparisonsIn(kernel, term.operands[0], keeps, depth + 1),
                comparisonsIn(kernel, term.operands[1], keeps, depth + 1));
}

/// The masks that make each term 0, or -inf, where one of them fails.
class Fills {
public:
  explicit Fills(const Kernel &kernel) : kernel(kernel) {
    for (TermId id = 0; id < kernel.size(); ++id) {
      zeros.push_back(find(kernel[id], 0, zeros));
      lowest.push_back(find(kernel[id], -INFINITY, lowest));
    }
  }

  /// Those that keep a position from changing the reduction's total.
  Masks hidingFrom(const Term &reduction) const {
    TermId input = reduction.operands[0];
    if (reduction.op == Op::Max)
      return lowest[input];
    // A contraction may drop a term with a zero factor, whatever the other.
    const Term &term = kernel[input];
    return term.op == Op::Mul ? either(zeros[term.operands[0]], zeros[term.operands[1]])
                              : zeros[input];
  }

private:
  Masks find(const Term &term, double fill, const std::vector<Masks> &known) const {
    const std::vector<TermId> &operands = term.operands;
    auto isFill = [&](TermId id) {
      const Term &number = kernel[kernel.narrowed(id)];
      return number.op == Op::Constant && isFloat(number.type) && number.real() == fill;
    };
    switch (term.op) {
    case Op::Select:
      for (int kept : {1, 2})
        if (isFill(operands[3 - kept]))
          return either(comparisonsIn(kernel, operands[0], kept == 1), known[operands[kept]]);
      return both(known[operands[1]], known[operands[2]]);
    case Op::Cast:
      return known[operands[0]];
    case Op::Exp2:
      return fill == 0 ? lowest[operands[0]] : Masks();
    case Op::Add:
    case Op::Mul:
      for (int side : {0, 1})
        if (keepsFill(term.op, kernel[operands[1 - side]], fill))
          return known[operands[side]];
      return {};
    default:
      return {};
    }
  }

  /// Anything else could be NaN. An online sum's offset is a running value.
  static bool keepsFill(Op op, const Term &other, double fill) {
    if (op == Op::Mul)
      return other.op == Op::Constant;
    return fill != 0 && (other.op == Op::Constant || other.varies != other.axes);
  }

  const Kernel &kernel;
  std::vector<Masks> zeros, lowest;
};

bool dividesAxis(const Index &index, int axis) {
  for (const auto &term : index.terms())
    for (const Index::Factor &factor : term.first)
      if (factor.quotient && factor.quotient->dividend.axes().contains(axis))
        return true;
  return false;
}

} // namespace

LiveTiles::LiveTiles(const Kernel &kernel) : kernel(kernel) {
  // A loop skips only what none of its reductions needs.
  Fills fills(kernel);
  std::map<int, Masks> hiding;
  for (TermId id = 0; id < kernel.size(); ++id)
    if (const Term &term = kernel[id]; isReduction(term.op)) {
      Masks own = fills.hidingFrom(term);
      Masks &common = hiding.try_emplace(term.axis(), own).first->second;
      common = both(common, own);
    }
  for (const auto &[axis, masks] : hiding)
    for (auto [comparison, keeps] : masks)
      if (kernel[comparison].axes.contains(axis))
        addMask(axis, comparison, keeps);
  // A loop that stores, or whose totals another pass needs, visits every tile.
  AxisSet whole;
  std::map<int, int> depths;
  for (TermId id = 0; id < kernel.size(); ++id)
    if (const Term &term = kernel[id]; term.op == Op::Store)
      whole |= term.axes;
    else if (isReduction(term.op) &&
             depths.try_emplace(term.axis(), term.depth).first->second != term.depth)
      whole.insert(term.axis());
  maskedAxes = maskedAxes - whole;
  cutAxes = cutAxes - whole;
}

std::optional<Index> LiveTiles::linearFormOf(TermId id, int depth) const {
  const Term &term = kernel[id];
  if (isFloat(term.type) || depth == kDeepest)
    return std::nullopt;
  if (term.op == Op::Constant)
    return std::abs(static_cast<double>(term.payload)) < kMaxSize
               ? std::optional<Index>(term.payload)
               : std::nullopt;
  if (term.op == Op::Position && term.operands.empty())
    return kernel.accessOf(term).offset;
  if (term.op == Op::Cast)
    return linearFormOf(term.operands[0], depth + 1);
  if (term.op != Op::Add && term.op != Op::Mul)
    return std::nullopt;
  std::optional<Index> lhs = linearFormOf(term.operands[0], depth + 1),
                       rhs = linearFormOf(term.operands[1], depth + 1);
  if (!lhs || !rhs || !kernel.ranges().bounds(*lhs).fitsInt32() ||
      !kernel.ranges().bounds(*rhs).fitsInt32())
    return std::nullopt;
  return term.op == Op::Add ? *lhs + *rhs : *lhs * *rhs;
}

void LiveTiles::addMask(int axis, TermId comparison, bool keeps) {
  const std::vector<TermId> &sides = kernel[comparison].operands;
  std::optional<Index> lhs = linearFormOf(sides[0]), rhs = linearFormOf(sides[1]);
  if (lhs && rhs) {
    // Positions that pass a test of `j mod n` lie all along the axis.
    if (Index margin = keeps ? *rhs - *lhs - 1 : *lhs - *rhs; !dividesAxis(margin, axis))
      margins[axis].insert(margin);
    maskedAxes.insert(axis);
  } else if ((lhs || rhs) && !kernel[sides[lhs ? 1 : 0]].axes.contains(axis) &&
             !dividesAxis(lhs ? *lhs : *rhs, axis)) {
    cutAxes.insert(axis);
  }
}

/// `place` says how far along each other axis the block is, from 0 to 1.
double LiveTiles::countAt(int axis, const Point &tile, double place) const {
  std::vector<double> first(kernel.rank()), last(kernel.rank());
  auto tilesOf = [&](int each) {
    return std::ceil(kernel.estimate(kernel.axes()[each].extent) / tile[each]);
  };
  for (int other = 0; other < kernel.rank(); ++other) {
    if (other == axis)
      continue;
    first[other] = std::round(place * (tilesOf(other) - 1)) * tile[other];
    last[other] = first[other] + tile[other] - 1;
  }
  double begin = 0, end = tilesOf(axis);
  for (const Index &margin : margins.at(axis)) {
    auto step = static_cast<double>(margin.strideOf(axis).asConstant().value_or(0));
    double start = std::max(kernel.estimate(margin, first), kernel.estimate(margin, last));
    if (step < 0)
      end = std::min(end, std::floor(start / -step / tile[axis]) + 1);
    else if (step > 0)
      begin = std::max(begin, std::floor(-start / step / tile[axis]));
  }
  return std::max(end - begin, 0.0);
}

double LiveTiles::count(int axis, const Point &tile) {
  double tiles = std::ceil(kernel.estimate(kernel.axes()[axis].extent) / tile[axis]);
  if (maskedAxes.contains(axis) && margins.contains(axis)) {
    auto [entry, isNew] = counts.try_emplace({axis, tile});
    for (int sample = 0; isNew && sample < kMostSamples; ++sample)
      entry->second += countAt(axis, tile, sample / (kMostSamples - 1.0)) / kMostSamples;
    tiles = entry->second;
  }
  return std::max(1.0, cutAxes.contains(axis) ? (tiles + 1) / 2 : tiles);
}

bool LiveTiles::variesAlong(int axis, int other) const {
  return maskedAxes.contains(axis) && margins.contains(axis) &&
         std::ranges::any_of(margins.at(axis),
                             [&](const Index &margin) { return margin.axes().contains(other); });
}

double LiveTiles::waste(int axis, const Point &tile) {
  if (!maskedAxes.contains(axis))
    return 1;
  Point single;
  single.fill(1);
  return std::max(1.0, count(axis, tile) * tile[axis] / count(axis, single));
}

} // namespace luminal
