// The analysis, the rules that it lets through, and those that it refuses.
#include "KernelBuilder.h"
#include "MultiLaunch/Split.h"

#include "Luminal/Search/Algebra/Algebra.h"

using namespace luminal;
using namespace luminal::search;
using namespace luminal::search::byhand;

namespace {

/// One row `x`, in buffer 0, and one result, in the last buffer.
struct Row : Builder {
  explicit Row(int length = 200) : n(axis(length)), x(load(buffer(length, n))) {}
  TermId another() { return load(buffer(axes()[0].extent, n)); }
  TermId sum(TermId terms) { return reduce(Op::Sum, n, terms); }
  TermId max(TermId terms) { return reduce(Op::Max, n, terms); }
  TermId square(TermId value) { return times(value, value); }
  TermId magnitude(TermId value) {
    return select(apply(Op::LessThan, value, number(kF32, 0)), scaled(value, -1), value);
  }
  TermId weights() { return apply(Op::Exp2, minus(x, max(x))); }
  TermId shares() { return times(x, apply(Op::Recip, max(magnitude(x)))); }
  TermId centred(TermId value) {
    return minus(value, scaled(sum(value), 1 / estimate(axes()[0].extent)));
  }
  TermId rounded(TermId value, ElementType type, Rounding rounding) {
    return cast(cast(value, type, rounding), kF32);
  }
  Kernel giving(TermId result) {
    store(buffer(1, 0), result);
    return compact(*this);
  }
  Index n;
  TermId x;
};

int passesOf(const Kernel &kernel) { return kernel[kernel.stores[0]].depth; }

Kernel bestFormOf(const Kernel &kernel) { return exploreForms(kernel).back().kernel; }

/// Why `rule` was refused. Empty if it never was, or if it applied as well.
std::string refusalOf(std::string_view rule, const Kernel &kernel) {
  Trace trace;
  exploreForms(kernel, &trace);
  std::string reasons;
  for (const Refusal &refusal : trace.algebra ? trace.algebra->refusals : std::vector<Refusal>())
    reasons += refusal.rule == rule ? refusal.reason : "";
  bool applied = std::ranges::any_of(trace.built, [&](auto &each) { return each.second == rule; });
  return applied ? "" : reasons;
}

#define EXPECT_REFUSED(rule, kernel, words)                                                        \
  EXPECT_NE(refusalOf(rule, kernel).find(words), std::string::npos) << refusalOf(rule, kernel)

/// In floats, every form gives what the source does in doubles, whole and split.
void expectEveryFormRight(const Kernel &kernel, const std::vector<double> &row,
                          double tolerance = 1e-5) {
  auto resultOf = [&](std::initializer_list<Kernel> launches, bool roundsToFloat) {
    Memory memory = memoryFor(*std::rbegin(launches));
    std::ranges::transform(row, memory[0].begin(), [](double x) { return static_cast<float>(x); });
    for (const Kernel &launch : launches)
      memory = interpret(launch, memory, roundsToFloat);
    return memory[kernel.buffers.size() - 1][0];
  };
  double want = resultOf({kernel}, false);
  for (const Form &form : exploreForms(kernel)) {
    std::vector<double> results{resultOf({form.kernel}, true)};
    if (std::optional<SplitKernels> split = splitReduction(form.kernel, 0, 3))
      results.push_back(resultOf({split->partial, split->rest}, true));
    for (double got : results)
      if (std::isnan(want))
        EXPECT_TRUE(std::isnan(got)) << got;
      else
        EXPECT_NEAR(got, want, tolerance * std::abs(want));
  }
}

/// `first` in the first half and `second` in the other, each varied by up to `spread`.
std::vector<double> halves(double first, double second, double spread = 0.5, int length = 200) {
  std::vector<double> row(length);
  for (int i = 0; i < length; ++i)
    row[i] = (i < length / 2 ? first : second) * (1 + spread * std::sin(1.7 * i));
  return row;
}

TEST(Facts, NormalisersBoundWhatHasNoBoundOfItsOwn) {
  Row b;
  TermId weights = b.weights(), shares = b.shares(), square = b.square(b.x);
  TermId unbounded = b.times(b.x, b.apply(Op::Recip, b.max(b.x)));
  TermId byAnother = b.apply(Op::Exp2, b.minus(b.x, b.max(b.another())));
  Algebra algebra(b);
  EXPECT_EQ(algebra.factsOf(weights).range, (Range{0, 1}));
  EXPECT_EQ(algebra.factsOf(shares).range, (Range{-1, 1}));
  EXPECT_EQ(algebra.factsOf(square).range, (Range{0, INFINITY}));
  EXPECT_EQ(algebra.factsOf(unbounded).range, Range());
  EXPECT_EQ(algebra.factsOf(byAnother).range, (Range{0, INFINITY}));
}

TEST(Facts, AMergeTeachesTheUsersANormaliser) {
  Row b;
  TermId y = b.another(), weights = b.apply(Op::Exp2, b.minus(y, b.max(b.x)));
  Algebra algebra(b);
  EXPECT_FALSE(algebra.factsOf(weights).fitsHalf());
  algebra.equate({{b.x, y}});
  EXPECT_TRUE(algebra.factsOf(weights).fitsHalf());
}

TEST(Facts, IntegersThatMayWrapHaveTheirWholeRange) {
  Row b;
  TermId small = b.cast(b.apply(Op::Sin, b.x), ElementType::I8);
  TermId fits = b.times(small, b.number(ElementType::I8, 100)),
         wraps = b.apply(Op::Add, fits, fits);
  Algebra algebra(b);
  EXPECT_EQ(algebra.factsOf(fits).range, (Range{-100, 100}));
  EXPECT_EQ(algebra.factsOf(wraps).range, (Range{-128, 127}));
}

TEST(Online, EverySeparableTermFoldsAndMerges) {
  using Terms = TermId (*)(Row &);
  std::initializer_list<Terms> all = {
      [](Row &b) { return b.square(b.shares()); },
      [](Row &b) { return b.apply(Op::Sqrt, b.magnitude(b.shares())); },
      [](Row &b) { return b.square(b.apply(Op::Divide, b.x, b.max(b.magnitude(b.x)))); },
      [](Row &b) {
        return b.apply(Op::Exp2, b.scaled(b.apply(Op::Log2, b.magnitude(b.shares())), 2.5));
      },
      [](Row &b) {
        TermId top = b.apply(Op::Add, b.max(b.magnitude(b.x)), b.number(kF32, 0x1p-60));
        return b.square(b.times(b.x, b.apply(Op::Recip, top)));
      },
      [](Row &b) {
        return b.apply(Op::Exp2, b.minus(b.scaled(b.max(b.scaled(b.x, -1)), -1), b.x));
      },
      [](Row &b) {
        return b.apply(Op::Exp2,
                       b.apply(Op::Add, b.minus(b.x, b.max(b.x)), b.apply(Op::Sin, b.another())));
      },
      [](Row &b) { return b.times(b.square(b.shares()), b.weights()); },
  };
  for (Terms terms : all) {
    SCOPED_TRACE(std::ranges::find(all, terms) - all.begin());
    Row b;
    Kernel kernel = b.giving(b.sum(terms(b)));
    EXPECT_EQ(passesOf(bestFormOf(kernel)), 1);
    for (const auto &row : {halves(0, 1e25), halves(1e-42, 3), halves(1e30, 1), halves(0, 0),
                            halves(1, INFINITY), halves(NAN, 1)})
      expectEveryFormRight(kernel, row);
  }
}

TEST(Online, AnExponentMayBeScaledAtRunTimeByEitherSign) {
  for (double sign : {1, -1}) {
    Row b;
    TermId rate = b.scaled(b.square(b.load(b.buffer(1, 0))), sign / 64);
    Kernel kernel = b.giving(b.sum(b.apply(Op::Exp2, b.times(b.minus(b.x, b.max(b.x)), rate))));
    EXPECT_EQ(passesOf(bestFormOf(kernel)), 1);
    expectEveryFormRight(kernel, halves(1, 9));
    expectEveryFormRight(kernel, halves(sign > 0 ? -INFINITY : 9, 1));
  }
}

TEST(Online, AMaskOutsideThePowerHidesAMaximumThatIsNotFinite) {
  Row b;
  TermId keep = b.apply(Op::LessThan, b.x, b.number(kF32, 100));
  Kernel kernel = b.giving(b.sum(b.select(keep, b.weights(), b.number(kF32, 0))));
  EXPECT_EQ(bestFormOf(kernel).count(Op::Fold), 1);
  for (const auto &row : {halves(1, 5), halves(1, INFINITY), halves(INFINITY, 1), halves(1, NAN),
                          halves(NAN, NAN), halves(-INFINITY, -INFINITY)})
    expectEveryFormRight(kernel, row);
}

TEST(Online, VarianceAndCovarianceTakeOnePass) {
  for (bool isSquare : {true, false}) {
    Row b(1100);
    TermId other = isSquare ? b.x : b.apply(Op::Add, b.x, b.another());
    Kernel kernel = b.giving(b.sum(b.times(b.centred(b.x), b.centred(other))));
    EXPECT_EQ(passesOf(bestFormOf(kernel)), 1);
    expectEveryFormRight(kernel, halves(-30, 50, 0.5, 1100));
    expectEveryFormRight(kernel, halves(1, INFINITY, 0, 1100));
  }
}

TEST(Online, AnOffsetThatIsNotTheTrueMeanKeepsItsBias) {
  Row b(1100);
  Kernel kernel = b.giving(b.sum(b.square(b.minus(b.x, b.scaled(b.sum(b.x), 1.0 / 512)))));
  EXPECT_EQ(passesOf(bestFormOf(kernel)), 1);
  expectEveryFormRight(kernel, halves(3, 5, 0.5, 1100));
}

TEST(Stability, TheMaximumStaysInsideItsPower) {
  Row b;
  Kernel kernel = b.giving(b.sum(b.weights()));
  EXPECT_REFUSED("factor-out-of-power", kernel, "comes from a maximum");
  expectEveryFormRight(kernel, halves(300, 1000, 0.001));
  expectEveryFormRight(kernel, halves(-300, -1000, 0.001));
}

TEST(Stability, TheMaximumStaysInsideItsSquare) {
  Row b;
  Kernel kernel = b.giving(b.sum(b.square(b.shares())));
  EXPECT_REFUSED("factor-out-of-square", kernel, "comes from a maximum");
  expectEveryFormRight(kernel, halves(1e-30, 1e-29));
}

TEST(Stability, TheMeanStaysInsideItsSquare) {
  Row b(1100);
  Kernel kernel = b.giving(b.sum(b.square(b.centred(b.x))));
  EXPECT_REFUSED("expand-square", kernel, "is a mean");
  // In floats the squares themselves are only known to within 64, and the variance is 50.
  expectEveryFormRight(kernel, halves(3e4, 3e4, 1 / 3e3, 1100), 2e-3);
}

TEST(Stability, ASquareIsExpandedOnlyIfItsPartsHaveOneSign) {
  for (double sign : {1, -1}) {
    Row b;
    TermId offset = b.scaled(b.square(b.apply(Op::Sin, b.load(b.buffer(1, 0)))), sign);
    Kernel kernel =
        b.giving(b.sum(b.square(b.apply(Op::Add, b.square(b.apply(Op::Sin, b.x)), offset))));
    EXPECT_EQ(refusalOf("expand-square", kernel).find("sign") != std::string::npos, sign < 0);
    expectEveryFormRight(kernel, halves(1, 2));
  }
}

TEST(Stability, ARoundingIsRescaledOnlyWhereTheValueFits) {
  for (bool isNormalised : {true, false}) {
    Row b;
    TermId weights = isNormalised ? b.weights() : b.apply(Op::Exp2, b.x);
    TermId shares = b.times(weights, b.apply(Op::Recip, b.sum(weights)));
    Kernel kernel = b.giving(
        b.sum(b.times(b.rounded(shares, ElementType::F16, Rounding::MayRescale), b.another())));
    EXPECT_EQ(passesOf(bestFormOf(kernel)), isNormalised ? 1 : 2);
    EXPECT_EQ(refusalOf("factor-out-of-rounding", kernel).find("overflow") == std::string::npos,
              isNormalised);
  }
}

TEST(Stability, ASumIsNotFoldedAgainstAMaximumThatDoesNotBoundItsTerms) {
  Row signedShares, biased;
  TermId x = signedShares.x;
  Kernel kernel = signedShares.giving(signedShares.sum(
      signedShares.square(signedShares.apply(Op::Divide, x, signedShares.max(x)))));
  EXPECT_REFUSED("online-sum", kernel, "not known to bound");
  std::vector<double> row = halves(-1e10, 1e10);
  row[0] = 1e-30;
  expectEveryFormRight(kernel, row);

  TermId exponent = biased.apply(Op::Add, biased.minus(x, biased.max(x)), biased.another());
  EXPECT_REFUSED("online-sum", biased.giving(biased.sum(biased.apply(Op::Exp2, exponent))),
                 "not known to bound");
}

TEST(Stability, AScaleCountsTowardsTheBiasOfAnExponent) {
  for (double scale : {2, 200}) {
    Row b;
    TermId exponent = b.apply(Op::Add, b.minus(b.x, b.max(b.x)), b.apply(Op::Sin, b.another()));
    Kernel kernel = b.giving(b.sum(b.apply(Op::Exp2, b.scaled(exponent, scale))));
    EXPECT_EQ(passesOf(bestFormOf(kernel)), scale == 2 ? 1 : 2);
  }
}

/// The product of matrices with these sides, from the left. Each product but the last may round.
Kernel chainOf(const std::vector<int> &sides, ElementType type = kF32,
               Rounding rounding = Rounding::Fixed) {
  Builder b;
  Index first = b.axis(sides[0]), row = first;
  std::optional<TermId> product;
  for (size_t i = 1; i < sides.size(); ++i) {
    Index column = b.axis(sides[i]);
    Access access = b.buffer(int64_t{sides[i - 1]} * sides[i], row * sides[i] + column);
    TermId matrix = b.cast(b.addAccess({Op::Load, type}, access, {}), kF32);
    TermId left =
        product ? b.cast(b.cast(*product, i > 2 ? type : b[*product].type, rounding), kF32) : 0;
    product = product ? b.reduce(Op::Sum, row, b.times(left, matrix)) : matrix;
    row = column;
  }
  b.store(b.buffer(int64_t{sides[0]} * sides.back(), first * sides.back() + row), *product);
  return compact(b);
}

TEST(Order, AChainTakesItsCheapestOrder) {
  // That is (a (b c)) d.
  Kernel kernel = chainOf({10, 2, 100, 2, 10}), best = bestFormOf(kernel);
  double products = 0;
  for (TermId id = 0; id < best.size(); ++id)
    if (double volume = 1; best[id].op == Op::Mul) {
      for (int axis : best[id].axes)
        volume *= best.estimate(best.axes()[axis].extent);
      products += volume;
    }
  EXPECT_EQ(products, 2 * 100 * 2 + 10 * 2 * 2 + 10 * 2 * 10);

  Kernel small = chainOf({3, 1, 8, 2, 3});
  Memory memory = memoryFor(small);
  ASSERT_GT(exploreForms(small).size(), 1U);
  std::vector<double> want = interpret(small, memory).back();
  std::vector<double> got = interpret(bestFormOf(small), memory).back();
  for (size_t i = 0; i < want.size(); ++i)
    EXPECT_NEAR(got[i], want[i], 1e-9);
}

TEST(Order, AChainThatIsCheapestAsWrittenHasOneForm) {
  EXPECT_EQ(exploreForms(chainOf({4, 100, 8, 100})).size(), 1U);
}

TEST(Order, OnlyARoundingThatTheSourceDoesNotSpellIsCrossed) {
  auto countRoundings = [](ElementType type, Rounding rounding) {
    std::vector<Form> forms = exploreForms(chainOf({1024, 16, 1024, 16}, type, rounding));
    int count = 0;
    for (TermId id = 0; id < forms.back().kernel.size(); ++id)
      count += forms.back().kernel[id].op == Op::Cast && isHalf(forms.back().kernel[id].type);
    return forms.size() > 1 ? count : -1;
  };
  EXPECT_EQ(countRoundings(ElementType::BF16, Rounding::MayRescale), -1);
  EXPECT_EQ(countRoundings(ElementType::BF16, Rounding::Implicit), 1);
  // The new inner sum is only sure to fit the accumulator.
  EXPECT_EQ(countRoundings(ElementType::F16, Rounding::Implicit), 0);
}

} // namespace
