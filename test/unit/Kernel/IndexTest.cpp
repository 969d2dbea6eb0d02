#include "Luminal/Kernel/Index.h"

#include <gtest/gtest.h>
#include <random>

namespace luminal {

static void PrintTo(const Index &index, std::ostream *stream) { *stream << index.str(); }

namespace {

constexpr int kX = 0, kY = 1, kZ = 2;
const Index x = Index::variable(kX), y = Index::variable(kY), z = Index::variable(kZ);
const Index id = Index::variable(kFirstOperand), n = Index::variable(kFirstSize);

Ranges rangesOf(const std::vector<Index> &extents) {
  Ranges ranges;
  int axis = 0;
  for (const Index &extent : extents)
    ranges.setExtent(axis++, extent);
  return ranges;
}

std::pair<int64_t, int64_t> endsOf(Interval interval) { return {interval.low, interval.high}; }

TEST(Index, EqualPolynomialsAreEqual) {
  EXPECT_EQ((x + y) * (x - y), x * x - y * y);
  EXPECT_EQ((x + 3 - x).asConstant(), 3);
  EXPECT_EQ((x + 3).asConstant(), std::nullopt);
  EXPECT_NE(Ranges().floorDiv(x, 2), Ranges().floorDiv(x, 3));
  EXPECT_NE(Ranges().floorDiv(x, 2), Ranges().floorDiv(y, 2));
}

TEST(Index, TellsWhatItDependsOn) {
  Index offset = x * n * 4 + Ranges().floorDiv(y + id, 3) * 8;
  EXPECT_EQ(offset.axes(), AxisSet({kX, kY}));
  EXPECT_EQ(offset.variables(), std::set({kX, kY, kFirstOperand, kFirstSize}));
  EXPECT_EQ(offset.strideOf(kX), n * 4);
  EXPECT_EQ(offset.strideOf(kY), 0);
  EXPECT_TRUE(offset.isMultipleOf(4));
  EXPECT_FALSE(offset.isMultipleOf(8));
}

TEST(Ranges, AReshapeOfRowMajorDataCancels) {
  for (const std::vector<Index> &sizes : {std::vector<Index>{3, 5, 7}, {n, 4, n}}) {
    Ranges ranges = rangesOf({product(sizes)});
    EXPECT_EQ(linearize(ranges.delinearize(x, sizes), sizes), x);
  }
}

TEST(Ranges, AReshapeThereAndBackCancels) {
  for (const std::vector<Index> &sizes : {std::vector<Index>{3, 5, 7}, {6, n, 8}})
    EXPECT_EQ(rangesOf(sizes).delinearize(linearize({x, y, z}, sizes), sizes),
              std::vector({x, y, z}));
}

TEST(Ranges, DivisionUsesExtents) {
  EXPECT_EQ(rangesOf({100, 8}).floorDiv(x * 8 + y, 8), x);
  EXPECT_NE(rangesOf({100, 9}).floorDiv(x * 8 + y, 8), x);
  EXPECT_EQ(rangesOf({100, 8}).floorDiv(x * 8 + y, 32), Ranges().floorDiv(x, 4));
  EXPECT_EQ(Ranges().floorDiv(Ranges().floorDiv(x, 3), 5), Ranges().floorDiv(x, 15));
}

TEST(Ranges, DivisionRoundsDown) {
  EXPECT_EQ(Ranges().floorDiv(-7, 2), -4);
  EXPECT_EQ(Ranges().mod(-7, 2), 1);
  EXPECT_EQ(Ranges().ceilDiv(7, 2), 4);
}

TEST(Ranges, BoundsAreTight) {
  Ranges ranges = rangesOf({1000, 8});
  EXPECT_EQ(endsOf(ranges.bounds(x * 2 - y)), endsOf({-7, 1998}));
  EXPECT_EQ(endsOf(ranges.bounds(ranges.mod(x, 7) * 4)), endsOf({0, 24}));
  EXPECT_EQ(endsOf(ranges.bounds(id)), endsOf({-1, kMaxSize}));
  EXPECT_TRUE(ranges.bounds(n + x).fitsInt32());
  EXPECT_FALSE(ranges.bounds(n * 2).fitsInt32());
}

TEST(Ranges, BoundsSaturate) {
  Interval huge = Ranges().bounds(n * n * n * n + x * x);
  EXPECT_EQ(huge.low, 0);
  EXPECT_GE(huge.high, int64_t{1} << 60);
}

TEST(Ranges, AnAxisIsBelowItsRunTimeExtent) {
  EXPECT_TRUE(rangesOf({n}).isNonNegative(n - 1 - x));
  EXPECT_FALSE(rangesOf({n}).isNonNegative(n - 2 - x));
}

using Values = std::map<int, int64_t>;

int64_t roundDown(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

int64_t evaluate(const Index &index, const Values &values) {
  int64_t sum = 0;
  for (auto [factors, term] : index.terms()) {
    for (const Index::Factor &factor : factors)
      term *= factor.quotient ? roundDown(evaluate(factor.quotient->dividend, values),
                                          evaluate(factor.quotient->divisor, values))
                              : values.at(factor.variable);
    sum += term;
  }
  return sum;
}

/// Builds random indices, and beside each one its plain value at some points.
class Generator {
public:
  struct Expression {
    Index index;
    std::vector<int64_t> values;
  };

  explicit Generator(unsigned seed) : random(seed) {
    std::vector<Index> extents{between(1, 40), between(1, 8), n * between(1, 2)};
    ranges = rangesOf(extents);
    for (Values &point : points) {
      point = {{kFirstSize, between(1, 9)}, {kFirstOperand, between(-1, 5)}};
      // Bounds fail at the ends of the axes, so half of the points are there.
      for (int axis : {kX, kY, kZ}) {
        int64_t last = evaluate(extents[axis], point) - 1;
        point[axis] = between(0, 1) ? last * between(0, 1) : between(0, last);
      }
    }
  }

  Expression expression(int depth) {
    if (depth == 0)
      return plain(pick({x, y, z, z, id, n, between(-9, 9)}) * pick({1, 1, -1, 2, 4, 6, n}));
    Expression a = expression(depth - 1);
    Expression divisor = plain(pick({2, 3, 4, 8, 12, 32, n, n * 2, n + 1}));
    switch (between(0, 4)) {
    case 0:
      return combine(ranges.floorDiv(a.index, divisor.index), a, divisor, roundDown);
    case 1:
      return combine(ranges.mod(a.index, divisor.index), a, divisor,
                     [](int64_t p, int64_t q) { return (p % q + q) % q; });
    case 2:
      return combine(a.index * divisor.index, a, divisor, std::multiplies<>());
    default:
      Expression b = expression(static_cast<int>(between(0, depth - 1)));
      return combine(a.index + b.index, a, b, std::plus<>());
    }
  }

  Ranges ranges;
  std::array<Values, 12> points;

private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }

  Index pick(const std::vector<Index> &choices) { return choices[random() % choices.size()]; }

  Expression plain(const Index &index) {
    Expression result{index};
    for (const Values &point : points)
      result.values.push_back(evaluate(index, point));
    return result;
  }

  static Expression combine(const Index &index, const Expression &a, const Expression &b,
                            const std::function<int64_t(int64_t, int64_t)> &operation) {
    Expression result{index, a.values};
    for (size_t i = 0; i < result.values.size(); ++i)
      result.values[i] = operation(a.values[i], b.values[i]);
    return result;
  }

  std::mt19937 random;
};

TEST(Ranges, SimplificationsAndBoundsAgreeWithEvaluation) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    Generator generator(seed);
    auto [index, values] = generator.expression(1 + static_cast<int>(seed % 5));
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + index.str());
    Interval bounds = generator.ranges.bounds(index);
    bool nonNegative = generator.ranges.isNonNegative(index);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(evaluate(index, generator.points[i]), values[i]);
      ASSERT_GE(values[i], nonNegative ? std::max<int64_t>(bounds.low, 0) : bounds.low);
      ASSERT_LE(values[i], bounds.high);
    }
  }
}

TEST(Ranges, SubstitutionAgreesWithEvaluation) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Generator generator(seed);
    Index index = generator.expression(3).index;
    auto [inner, values] = generator.expression(1);
    Index both = generator.ranges.substitute(
        index, [&](int variable) { return variable == kX ? std::optional(inner) : std::nullopt; });
    for (size_t i = 0; i < values.size(); ++i) {
      Values moved = generator.points[i];
      moved[kX] = values[i];
      ASSERT_EQ(evaluate(both, generator.points[i]), evaluate(index, moved)) << "seed " << seed;
    }
  }
}

} // namespace
} // namespace luminal
