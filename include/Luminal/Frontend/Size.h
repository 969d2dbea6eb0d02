// The size of an axis: a number, or a polynomial in named sizes. Internal.
#ifndef LUMINAL_FRONTEND_SIZE_H
#define LUMINAL_FRONTEND_SIZE_H

#include "Luminal/Support/Concat.h"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace luminal::frontend {

/// What every function of the frontend throws for operands that it cannot take.
struct Error : std::runtime_error {
  explicit Error(const auto &...parts) : std::runtime_error(luminal::concat(parts...)) {}
};

/// Sizes are kept in a normal form, so `(n + 1) * 2 - 2 == n + n`. Two that compare unequal may
/// still agree in a run.
class Size {
public:
  struct Factor;
  struct FactorOrder {
    bool operator()(const std::vector<Factor> &a, const std::vector<Factor> &b) const;
  };
  /// Each product of factors, in order of their text, with its coefficient.
  using Terms = std::map<std::vector<Factor>, int64_t, FactorOrder>;

  Size(int64_t number = 0) : offset(number) {}
  /// A size that each run chooses. It is never negative, unless it is said to be any integer.
  static Size named(const std::string &name, bool isAnyInteger = false);

  std::optional<int64_t> number() const;
  bool isStatic() const { return !varying; }
  bool isNeverNegative() const;
  /// The size is the sum of these two.
  const Terms &terms() const;
  int64_t constantTerm() const { return offset; }
  std::string str() const;

  friend bool operator==(const Size &a, const Size &b);
  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  /// Rounds down.
  friend Size operator/(const Size &a, const Size &b);
  friend Size largerOf(const Size &a, const Size &b);

private:
  Size(Terms terms, int64_t offset);
  explicit Size(Factor factor);

  std::shared_ptr<const Terms> varying;
  int64_t offset = 0;
};

/// What a polynomial cannot take apart.
struct Size::Factor {
  enum Kind { Name, Quotient, Larger } kind;
  /// Its formula or, if that is long, a digest of it. Equal texts are equal factors.
  std::string text;
  std::vector<Size> operands;
  bool isNeverNegative;
  /// Of factors within factors.
  int depth = 0;
  bool operator==(const Factor &other) const { return kind == other.kind && text == other.text; }
};

Size largerOf(const Size &a, const Size &b);
inline Size operator-(const Size &a, const Size &b) { return a + b * -1; }
inline Size operator%(const Size &a, const Size &b) { return a - a / b * b; }
inline Size smallerOf(const Size &a, const Size &b) { return a + b - largerOf(a, b); }
/// Where `position` is along an axis of `size`, if it counts from the end when it is negative.
Size fromStart(const Size &position, const Size &size);

using Shape = std::vector<Size>;

Size productOf(const Shape &shape);
/// "(batch, 64)"
std::string describe(const Shape &shape);

} // namespace luminal::frontend

#endif // LUMINAL_FRONTEND_SIZE_H
