#include "Luminal/Kernel/Index.h"

#include <algorithm>
#include <numeric>

namespace luminal {

std::strong_ordering Index::Factor::operator<=>(const Factor &other) const {
  if (!quotient || !other.quotient || quotient == other.quotient)
    return variable <=> other.variable;
  if (auto order = quotient->divisor <=> other.quotient->divisor; order != 0)
    return order;
  return quotient->dividend <=> other.quotient->dividend;
}

std::strong_ordering Index::operator<=>(const Index &other) const {
  return shared == other.shared ? std::strong_ordering::equal : terms() <=> other.terms();
}

Index::Index(int64_t constant) { add({}, constant); }

Index::Index(Product product, int64_t coefficient) {
  std::sort(product.begin(), product.end());
  add(std::move(product), coefficient);
}

const Index::Terms &Index::terms() const {
  static const Terms none;
  return shared ? *shared : none;
}

void Index::add(Product product, int64_t coefficient) {
  if (coefficient == 0)
    return;
  if (shared.use_count() != 1)
    shared = std::make_shared<Terms>(terms());
  auto entry = std::ranges::lower_bound(*shared, product, {}, &Terms::value_type::first);
  if (entry == shared->end() || entry->first != product)
    shared->emplace(entry, std::move(product), coefficient);
  else if (entry->second == -coefficient)
    shared->erase(entry);
  else
    entry->second += coefficient;
}

Index operator+(Index a, const Index &b) {
  if (a.terms().empty())
    return b;
  for (const auto &[product, coefficient] : b.terms())
    a.add(product, coefficient);
  return a;
}

Index operator-(Index a, const Index &b) {
  for (const auto &[product, coefficient] : b.terms())
    a.add(product, -coefficient);
  return a;
}

Index operator*(const Index &a, const Index &b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  Index result;
  for (const auto &[left, leftCoefficient] : a.terms())
    for (const auto &[right, rightCoefficient] : b.terms()) {
      Index::Product both;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(both));
      result.add(std::move(both), leftCoefficient * rightCoefficient);
    }
  return result;
}

/// Visits every factor, those inside quotients too.
template <typename Visit>
static void forEachFactor(const Index &index, const Visit &visit) {
  for (const auto &term : index.terms())
    for (const Index::Factor &factor : term.first) {
      visit(factor);
      if (factor.quotient) {
        forEachFactor(factor.quotient->dividend, visit);
        forEachFactor(factor.quotient->divisor, visit);
      }
    }
}

std::set<int> Index::variables() const {
  std::set<int> found;
  forEachFactor(*this, [&](const Factor &factor) {
    if (!factor.quotient)
      found.insert(factor.variable);
  });
  return found;
}

AxisSet Index::axes() const {
  AxisSet found;
  forEachFactor(*this, [&](const Factor &factor) {
    if (!factor.quotient && factor.variable < kFirstOperand)
      found.insert(factor.variable);
  });
  return found;
}

int Index::countQuotients() const {
  int count = 0;
  forEachFactor(*this, [&](const Factor &factor) { count += factor.quotient != nullptr; });
  return count;
}

std::vector<std::pair<int, int64_t>> Index::dividedAxes() const {
  std::vector<std::pair<int, int64_t>> found;
  for (const auto &term : terms())
    for (const auto &[unused, quotient] : term.first)
      for (int axis : quotient ? quotient->dividend.axes() : AxisSet())
        if (quotient->dividend == variable(axis))
          found.emplace_back(axis, quotient->divisor.asConstant().value_or(0));
  return found;
}

std::set<int64_t> Index::divisorsOf(int axis) const {
  std::set<int64_t> divisors;
  for (const auto &term : terms())
    for (const Factor &factor : term.first)
      if (const auto &quotient = factor.quotient) {
        divisors.merge(quotient->dividend.divisorsOf(axis));
        if (quotient->dividend == variable(axis) && quotient->divisor.asConstant())
          divisors.insert(quotient->divisor.constantTerm());
      }
  return divisors;
}

Index Index::strideOf(int variable) const {
  Index stride;
  for (const auto &[product, coefficient] : terms()) {
    Product rest = product;
    if (std::erase(rest, Factor{variable, nullptr}))
      stride.add(rest, coefficient);
  }
  return stride;
}

bool Index::isMultipleOf(int64_t divisor) const {
  return std::ranges::all_of(terms(), [&](auto &term) { return term.second % divisor == 0; });
}

std::string nameOfVariable(int variable) {
  if (variable >= kFirstSize)
    return "size" + std::to_string(variable - kFirstSize);
  if (variable >= kFirstOperand)
    return "index" + std::to_string(variable - kFirstOperand);
  constexpr std::string_view kLetters = "ijklmnpqrstuvw";
  return variable < std::ssize(kLetters) ? std::string(1, kLetters[variable])
                                         : "axis" + std::to_string(variable);
}

std::string Index::str() const {
  auto bracketed = [](const Index &part) {
    std::string text = part.str();
    return text.find_first_of(" */") == std::string::npos ? text : "(" + text + ")";
  };
  std::string text;
  for (size_t i = 0, first = constantTerm() != 0; i < terms().size(); ++i) {
    const auto &[product, coefficient] = terms()[(first + i) % terms().size()];
    text += coefficient < 0 ? (i == 0 ? "-" : " - ") : (i == 0 ? "" : " + ");
    if (std::abs(coefficient) != 1 || product.empty())
      text += std::to_string(std::abs(coefficient)) + '*';
    for (const auto &[variable, quotient] : product)
      text +=
          (quotient ? "(" + bracketed(quotient->dividend) + "/" + bracketed(quotient->divisor) + ")"
                    : nameOfVariable(variable)) +
          '*';
    text.pop_back();
  }
  return text.empty() ? "0" : text;
}

Index linearize(const std::vector<Index> &coordinates, const std::vector<Index> &sizes) {
  Index flat;
  for (size_t i = 0; i < sizes.size(); ++i)
    flat = flat * sizes[i] + coordinates[i];
  return flat;
}

Index product(const std::vector<Index> &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Index(1), std::multiplies<>());
}

} // namespace luminal
