// Bounds of an `Index`, and the divisions that they simplify.
#include "Luminal/Kernel/Index.h"

#include <algorithm>
#include <numeric>

namespace luminal {
namespace {

/// Bounds saturate here, far beyond any buffer, so that their arithmetic cannot overflow.
constexpr int64_t kUnbounded = int64_t{1} << 61;

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

Interval operator+(Interval a, Interval b) {
  return {saturate(a.low + b.low), saturate(a.high + b.high)};
}

Interval operator*(Interval a, Interval b) {
  auto times = [](int64_t x, int64_t y) { return saturate(static_cast<__int128>(x) * y); };
  auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

int64_t floorOf(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0);
}

Index quotientOf(const Index &dividend, const Index &divisor) {
  return {{{-1, std::make_shared<Index::Quotient>(Index::Quotient{dividend, divisor})}}, 1};
}

/// `dividend = divisor * whole + rest`, where `whole` takes the terms that divide exactly.
struct Division {
  Index whole, rest;
};

Division divideTerms(const Index &dividend, const Index::Product &factors, int64_t number) {
  Division result;
  for (const auto &[product, coefficient] : dividend.terms()) {
    if (coefficient % number == 0 && std::ranges::includes(product, factors)) {
      Index::Product left;
      std::ranges::set_difference(product, factors, std::back_inserter(left));
      result.whole = result.whole + Index(left, coefficient / number);
    } else if (product.empty() && factors.empty()) {
      int64_t whole = floorOf(coefficient, number);
      result = {result.whole + whole, result.rest + (coefficient - whole * number)};
    } else {
      result.rest = result.rest + Index(product, coefficient);
    }
  }
  return result;
}

/// The quotient by a constant that `product` consists of, if it is one.
const Index::Quotient *asConstantQuotient(const Index::Product &product) {
  bool matches =
      product.size() == 1 && product[0].quotient && product[0].quotient->divisor.asConstant();
  return matches ? product[0].quotient.get() : nullptr;
}

} // namespace

Interval Ranges::bounds(const Index::Factor &factor) const {
  if (factor.quotient) {
    Interval dividend = bounds(factor.quotient->dividend);
    if (auto divisor = factor.quotient->divisor.asConstant())
      return {floorOf(dividend.low, *divisor), floorOf(dividend.high, *divisor)};
    return {std::min<int64_t>(dividend.low, 0), std::max<int64_t>(dividend.high, 0)};
  }
  if (auto found = extents.find(factor.variable); found != extents.end())
    return {0, std::max<int64_t>(bounds(found->second).high - 1, 0)};
  if (factor.variable < kFirstOperand)
    return {0, kUnbounded};
  return {factor.variable < kFirstSize ? -1 : 0, kMaxSize};
}

Interval Ranges::bounds(const Index &index) const {
  Interval sum;
  for (const auto &[product, coefficient] : index.terms()) {
    Interval term{coefficient, coefficient};
    for (const Index::Factor &factor : product)
      term = term * bounds(factor);
    sum = sum + term;
  }
  // The terms of a remainder are far smaller together than apart.
  for (const auto &[product, coefficient] : index.terms()) {
    const Index::Quotient *quotient = asConstantQuotient(product);
    if (!quotient || coefficient % quotient->divisor.constantTerm() != 0)
      continue;
    int64_t divisor = quotient->divisor.constantTerm(), scale = -coefficient / divisor;
    Index rest = index - (quotient->dividend - Index(product, divisor)) * scale;
    if (rest.terms().size() >= index.terms().size())
      continue;
    Interval tighter = bounds(rest) + Interval{0, divisor - 1} * Interval{scale, scale};
    return {std::max(sum.low, tighter.low), std::min(sum.high, tighter.high)};
  }
  return sum;
}

bool Ranges::isNonNegative(const Index &index) const {
  if (bounds(index).low >= 0)
    return true;
  // With run-time extents: put each axis at the end where the index is least.
  Index least = index;
  for (int axis : index.axes()) {
    Index stride = index.strideOf(axis);
    if (auto extent = extents.find(axis); extent != extents.end() && bounds(stride).high <= 0)
      least = least + stride * (extent->second - 1 - Index::variable(axis));
  }
  return bounds(least).low >= 0;
}

Index Ranges::divideByConstant(const Index &dividend, int64_t divisor) const {
  if (std::optional<int64_t> number = dividend.asConstant())
    return floorOf(*number, divisor);
  auto [whole, rest] = divideTerms(dividend, {}, divisor);
  Interval range = bounds(rest);
  if (floorOf(range.low, divisor) == floorOf(range.high, divisor))
    return whole + floorOf(range.low, divisor);

  // x / (g * h) = (x / g) / h, which helps where the first division leaves no new quotient.
  std::set<int64_t, std::greater<>> commonFactors;
  for (const auto &[product, coefficient] : rest.terms())
    if (int64_t common = std::gcd(coefficient, divisor); common > 1 && !product.empty())
      commonFactors.insert(common);
  for (int64_t common : commonFactors)
    if (Index inner = divideByConstant(rest, common);
        inner.countQuotients() <= rest.countQuotients())
      return whole + divideByConstant(inner, divisor / common);

  // (y / e + c) / d = (y + e * c) / (e * d)
  Index varying = rest - rest.constantTerm();
  if (varying.terms().size() == 1 && varying.terms().begin()->second == 1)
    if (const Index::Quotient *inner = asConstantQuotient(varying.terms().begin()->first))
      return whole + quotientOf(inner->dividend + inner->divisor * rest.constantTerm(),
                                inner->divisor * divisor);
  return whole + quotientOf(rest, divisor);
}

Index Ranges::floorDiv(const Index &dividend, const Index &divisor) const {
  // A size of zero belongs to an empty tensor, whose positions are never used.
  if (auto number = divisor.asConstant())
    return *number > 0 ? divideByConstant(dividend, *number) : Index(0);
  if (divisor.terms().size() != 1)
    return quotientOf(dividend, divisor);
  const auto &[factors, number] = *divisor.terms().begin();
  auto [whole, rest] = divideTerms(dividend, factors, number);
  if (isNonNegative(rest) && (rest == 0 || isNonNegative(divisor - 1 - rest)))
    return whole;
  return whole + quotientOf(rest, divisor);
}

Index Ranges::ceilDiv(const Index &dividend, const Index &divisor) const {
  return floorDiv(dividend + divisor - 1, divisor);
}

Index Ranges::mod(const Index &dividend, const Index &divisor) const {
  return dividend - floorDiv(dividend, divisor) * divisor;
}

Index Ranges::substitute(const Index &index, const Substitution &replacement) const {
  Index sum;
  for (const auto &[product, coefficient] : index.terms()) {
    Index term = coefficient;
    for (const Index::Factor &factor : product) {
      if (factor.quotient)
        term = term * floorDiv(substitute(factor.quotient->dividend, replacement),
                               substitute(factor.quotient->divisor, replacement));
      else if (std::optional<Index> other = replacement(factor.variable))
        term = term * *other;
      else
        term = term * Index::variable(factor.variable);
    }
    sum = std::move(sum) + term;
  }
  return sum;
}

std::vector<Index> Ranges::delinearize(const Index &flat, const std::vector<Index> &sizes) const {
  std::vector<Index> coordinates(sizes.size());
  Index stride = 1, inner = flat;
  for (size_t i = sizes.size(); i-- > 0;) {
    stride = stride * sizes[i];
    Index outer = i == 0 ? Index(0) : floorDiv(flat, stride);
    coordinates[i] = inner - outer * sizes[i];
    inner = outer;
  }
  return coordinates;
}

Index inLowestTerms(const Index &condition) {
  int64_t common = 0;
  for (const auto &[product, coefficient] : condition.terms())
    common = product.empty() ? common : std::gcd(common, coefficient);
  if (common == 0)
    return condition.constantTerm() < 0 ? -1 : 0;
  return Ranges().floorDiv(condition, common);
}

std::optional<Digits> Digits::of(const Index &extent, const std::set<int64_t> &divisors) {
  Digits digits;
  int64_t span = 1;
  for (int64_t divisor : divisors) {
    if (divisor % span != 0 || !extent.isMultipleOf(divisor))
      return std::nullopt;
    digits.extents.emplace_back(divisor / span);
    span = divisor;
  }
  digits.extents.push_back(Ranges().floorDiv(extent, span));
  return digits;
}

Index Digits::join(const std::vector<Index> &digits) const {
  return linearize({digits.rbegin(), digits.rend()}, {extents.rbegin(), extents.rend()});
}

std::vector<Index> Digits::split(const Ranges &ranges, const Index &position) const {
  std::vector<Index> digits = ranges.delinearize(position, {extents.rbegin(), extents.rend()});
  std::ranges::reverse(digits);
  return digits;
}

} // namespace luminal
