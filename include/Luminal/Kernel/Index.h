// Index arithmetic in a normal form. Internal.
//
// An `Index` is a polynomial whose factors are variables and floored quotients. A remainder is not
// a factor of its own: `x mod 8` is `x - 8 * (x / 8)`. So when a reshape takes `x` apart into
// `x / 8` and `x mod 8`, and a row-major load puts it together again as `8 * (x / 8) + x mod 8`,
// the quotients cancel and `x` is left, with no rule that looks for the pair.
#ifndef LUMINAL_KERNEL_INDEX_H
#define LUMINAL_KERNEL_INDEX_H

#include "Luminal/Kernel/AxisSet.h"
#include "Luminal/Support/MapToVector.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace luminal {

/// Variables below `kFirstOperand` are loop axes. Then come indices read from tensors, which are
/// -1 when out of range, and from `kFirstSize` on the sizes known at run time.
constexpr int kFirstOperand = AxisSet::kCapacity;
constexpr int kFirstSize = 1 << 16;
/// No access has so many indices, so an analysis may use this one.
constexpr int kSpareVariable = kFirstSize - 1;

/// The largest run-time size. A whole tile past it still fits in 32 bits.
constexpr int64_t kMaxSize = (int64_t{1} << 31) - (1 << 20);

struct Interval {
  int64_t low = 0, high = 0;
  bool fitsInt32() const { return low >= INT32_MIN && high <= INT32_MAX; }
};

class Index {
public:
  struct Quotient;
  /// A variable, or a quotient when `quotient` is set.
  struct Factor {
    int variable = -1;
    std::shared_ptr<const Quotient> quotient;
    std::strong_ordering operator<=>(const Factor &other) const;
    bool operator==(const Factor &other) const { return (*this <=> other) == 0; }
  };
  /// Sorted factors. The empty product is the constant term.
  using Product = std::vector<Factor>;
  /// Sorted by product, and none is zero.
  using Terms = std::vector<std::pair<Product, int64_t>>;

  Index(int64_t constant = 0); // NOLINT(google-explicit-constructor): numbers are indices
  Index(Product product, int64_t coefficient);
  static Index variable(int id) { return {{Factor{id, nullptr}}, 1}; }

  const Terms &terms() const;
  int64_t constantTerm() const {
    return shared && !shared->empty() && shared->front().first.empty() ? shared->front().second : 0;
  }
  std::optional<int64_t> asConstant() const {
    bool varies = shared && !shared->empty() && !shared->back().first.empty();
    return varies ? std::nullopt : std::optional(constantTerm());
  }
  std::set<int> variables() const;
  AxisSet axes() const;
  int countQuotients() const;
  /// Each quotient of a bare axis among its own factors: the axis, and the divisor or else 0.
  std::vector<std::pair<int, int64_t>> dividedAxes() const;
  /// The constants that the bare `axis` is divided by, inside other quotients too.
  std::set<int64_t> divisorsOf(int axis) const;
  /// What multiplies `variable` outside every quotient.
  Index strideOf(int variable) const;
  bool isMultipleOf(int64_t divisor) const;
  /// Such as `64*i + j - 1`.
  std::string str() const;

  friend Index operator+(Index a, const Index &b);
  friend Index operator*(const Index &a, const Index &b);
  friend Index operator-(Index a, const Index &b);
  std::strong_ordering operator<=>(const Index &other) const;
  bool operator==(const Index &other) const { return (*this <=> other) == 0; }
  bool operator==(int64_t number) const { return asConstant() == number; }

private:
  void add(Product product, int64_t coefficient);
  /// Indices are copied far more often than changed, so copies share this. Zero may have none.
  std::shared_ptr<Terms> shared;
};

struct Index::Quotient {
  Index dividend, divisor;
};

/// What is known about the variables, and the arithmetic that simplifies by it.
class Ranges {
public:
  using Substitution = std::function<std::optional<Index>(int variable)>;

  /// `variable` runs from 0 to `extent - 1`.
  void setExtent(int variable, const Index &extent) { extents[variable] = extent; }

  Interval bounds(const Index &index) const;
  /// Whether `index >= 0` for all values of the variables. False when that is not known.
  bool isNonNegative(const Index &index) const;
  Index floorDiv(const Index &dividend, const Index &divisor) const;
  Index ceilDiv(const Index &dividend, const Index &divisor) const;
  Index mod(const Index &dividend, const Index &divisor) const;
  Index substitute(const Index &index, const Substitution &replacement) const;
  Index substitute(const Index &index, int variable, const Index &value) const {
    return substitute(index, [&](int id) { return id == variable ? value : Index::variable(id); });
  }
  /// The row-major coordinates of position `flat` in a tensor of `sizes`.
  std::vector<Index> delinearize(const Index &flat, const std::vector<Index> &sizes) const;

private:
  Interval bounds(const Index::Factor &factor) const;
  Index divideByConstant(const Index &dividend, int64_t divisor) const;
  std::map<int, Index> extents;
};

/// An axis that runs over several others, taken apart again.
struct Digits {
  /// The highest digit has what is left of `extent`. Nothing unless the divisors divide each other.
  static std::optional<Digits> of(const Index &extent, const std::set<int64_t> &divisors);
  /// From the lowest digit.
  std::vector<Index> extents;
  /// The position whose digits are these.
  Index join(const std::vector<Index> &digits) const;
  std::vector<Index> split(const Ranges &ranges, const Index &position) const;
};

/// A condition that is negative just where this one is, so that `8 * t - 3` and `8 * t - 1` are
/// one.
Index inLowestTerms(const Index &condition);
std::string nameOfVariable(int variable);
Index linearize(const std::vector<Index> &coordinates, const std::vector<Index> &sizes);
Index product(const std::vector<Index> &sizes);

} // namespace luminal

#endif // LUMINAL_KERNEL_INDEX_H
