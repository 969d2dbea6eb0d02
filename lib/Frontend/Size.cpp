#include "Luminal/Frontend/Size.h"

#include <algorithm>
#include <sstream>
#include <tuple>

namespace luminal::frontend {

static bool comesBefore(const Size::Factor &a, const Size::Factor &b) {
  return std::tie(a.kind, a.text) < std::tie(b.kind, b.text);
}

bool Size::FactorOrder::operator()(const std::vector<Factor> &a,
                                   const std::vector<Factor> &b) const {
  return std::ranges::lexicographical_compare(a, b, comesBefore);
}

/// total += a * b
static void addProduct(int64_t &total, int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(total, a, &total))
    throw Error("a size does not fit 64 bits");
}

Size::Size(Terms terms, int64_t offset) : offset(offset) {
  if (auto plain = terms.find({}); plain != terms.end()) {
    addProduct(this->offset, plain->second, 1);
    terms.erase(plain);
  }
  std::erase_if(terms, [](const auto &term) { return term.second == 0; });
  if (!terms.empty())
    varying = std::make_shared<const Terms>(std::move(terms));
}

Size::Size(Factor factor) : Size(Terms{{{std::move(factor)}, 1}}, 0) {}

Size Size::named(const std::string &name, bool isAnyInteger) {
  auto isLetter = [](unsigned char c) { return std::isalnum(c) || c == '_' || c > 127; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) ||
      !std::ranges::all_of(name, isLetter))
    throw Error("the name of a size must be an identifier, but is '", name, "'");
  return Size(Factor{Factor::Name, name, {}, !isAnyInteger});
}

std::optional<int64_t> Size::number() const {
  return varying ? std::nullopt : std::optional(offset);
}

const Size::Terms &Size::terms() const {
  static const Terms none;
  return varying ? *varying : none;
}

bool Size::isNeverNegative() const {
  return offset >= 0 && std::ranges::all_of(terms(), [](const auto &term) {
           return term.second > 0 && std::ranges::all_of(term.first, &Factor::isNeverNegative);
         });
}

std::string Size::str() const {
  std::string text;
  auto append = [&](int64_t coefficient, const std::vector<Factor> &factors) {
    std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    const char *separator = "";
    if (digits != "1" || factors.empty())
      text += digits, separator = "*";
    for (const Factor &factor : factors)
      text += separator + factor.text, separator = "*";
  };
  for (const auto &[factors, coefficient] : terms())
    append(coefficient, factors);
  if (offset != 0 || text.empty())
    append(offset, {});
  return text;
}

bool operator==(const Size &a, const Size &b) {
  return a.offset == b.offset && (a.varying == b.varying || a.terms() == b.terms());
}

/// With the constant term under the empty product.
static Size::Terms allTerms(const Size &size) {
  Size::Terms terms = size.terms();
  if (size.constantTerm() != 0)
    terms[{}] = size.constantTerm();
  return terms;
}

Size operator+(const Size &a, const Size &b) {
  Size::Terms terms = a.terms();
  for (const auto &[factors, coefficient] : allTerms(b))
    addProduct(terms[factors], coefficient, 1);
  return {std::move(terms), a.offset};
}

Size operator*(const Size &a, const Size &b) {
  Size::Terms terms;
  for (const auto &[left, first] : allTerms(a))
    for (const auto &[right, second] : allTerms(b)) {
      std::vector<Size::Factor> factors;
      std::ranges::merge(left, right, std::back_inserter(factors), comesBefore);
      addProduct(terms[factors], first, second);
    }
  return {std::move(terms), 0};
}

/// 128 bits, so that different texts never meet by chance.
static std::string digestOf(const std::string &text) {
  std::hash<std::string> hash;
  std::ostringstream digest;
  digest << "<size " << std::hex << hash(text) << '.' << hash({text.rbegin(), text.rend()}) << '>';
  return digest.str();
}

/// Operands are shared, but a text repeats them, and could double with each step. A digest in place
/// of a long one bounds the work of printing and of comparing.
static Size::Factor combine(Size::Factor::Kind kind, std::string text, const Size &a, const Size &b,
                            bool isNeverNegative) {
  constexpr size_t kLongestText = 500;
  // Emitting and freeing a size recurse.
  constexpr int kMostDepth = 10000;
  int depth = 1;
  for (const Size *operand : {&a, &b})
    for (const auto &term : operand->terms())
      for (const Size::Factor &factor : term.first)
        depth = std::max(depth, factor.depth + 1);
  if (depth > kMostDepth)
    throw Error("a size nests more than ", kMostDepth, " divisions and maxima");
  if (text.size() > kLongestText)
    text = digestOf(text);
  return {kind, std::move(text), {a, b}, isNeverNegative, depth};
}

Size operator/(const Size &a, const Size &b) {
  if (b == 0)
    throw Error("a size is divided by zero");
  if (a.isStatic() && b.isStatic()) {
    if (b == -1)
      return a * -1;
    return a.offset / b.offset - (a.offset % b.offset != 0 && (a.offset < 0) != (b.offset < 0));
  }
  if (a == b)
    return 1;
  Size::Terms whole, rest, divisor = allTerms(b);
  const auto &[by, scale] = *divisor.begin();
  for (const auto &[factors, coefficient] : allTerms(a)) {
    if (divisor.size() > 1 || scale < 0 || coefficient % scale != 0 ||
        !std::ranges::includes(factors, by, comesBefore)) {
      rest[factors] = coefficient;
      continue;
    }
    std::vector<Size::Factor> left;
    std::ranges::set_difference(factors, by, std::back_inserter(left), comesBefore);
    whole[left] = coefficient / scale;
  }
  Size quotient(std::move(whole), 0), remainder(std::move(rest), 0);
  if (remainder == 0)
    return quotient;
  if (remainder.isStatic() && b.isStatic())
    return quotient + remainder / b;
  return quotient +
         Size(combine(Size::Factor::Quotient, "((" + remainder.str() + ")//(" + b.str() + "))",
                      remainder, b, remainder.isNeverNegative() && b.isNeverNegative()));
}

/// max(max(p, q) + c, r) = max(p + c, r) if q + c <= r. This gives p + c.
static std::optional<Size> withoutLowerBound(const Size &size, const Size &r) {
  // Sums of larger ones might overflow.
  constexpr int64_t kLargestShift = INT32_MAX;
  int64_t c = size.constantTerm();
  if (size.terms().size() != 1 || c > kLargestShift || c < -kLargestShift)
    return std::nullopt;
  const auto &[factors, coefficient] = *size.terms().begin();
  if (coefficient != 1 || factors.size() != 1 || factors[0].kind != Size::Factor::Larger)
    return std::nullopt;
  const Shape &operands = factors[0].operands;
  for (int q : {0, 1})
    if (operands[q].isStatic() && (r - operands[q] - c).isNeverNegative())
      return operands[1 - q] + c;
  return std::nullopt;
}

Size largerOf(const Size &a, const Size &b) {
  if ((a - b).isNeverNegative())
    return a;
  if ((b - a).isNeverNegative())
    return b;
  if (std::optional<Size> simpler = withoutLowerBound(a, b))
    return largerOf(*simpler, b);
  if (std::optional<Size> simpler = withoutLowerBound(b, a))
    return largerOf(a, *simpler);
  if (b.str() < a.str())
    return largerOf(b, a);
  return Size(combine(Size::Factor::Larger, "max(" + a.str() + ", " + b.str() + ")", a, b,
                      a.isNeverNegative() || b.isNeverNegative()));
}

Size fromStart(const Size &position, const Size &size) {
  Size isNegative = largerOf(position, 0) - largerOf(position + 1, 0) + 1;
  return position + isNegative * size;
}

Size productOf(const Shape &shape) {
  Size product = 1;
  for (const Size &size : shape)
    product = product * size;
  return product;
}

std::string describe(const Shape &shape) {
  std::string text;
  for (const Size &size : shape)
    text += (text.empty() ? "" : ", ") + size.str();
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

} // namespace luminal::frontend
