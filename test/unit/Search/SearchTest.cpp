// The e-graph, and the search's rewrites of kernels, which an interpreter of terms checks.
#include "KernelBuilder.h"
#include "MultiLaunch/Split.h"

#include "Luminal/Search/Algebra/Algebra.h"
#include "Luminal/Search/Axes.h"

#include <gtest/gtest.h>
#include <numeric>

using namespace luminal;
using namespace luminal::search;
using namespace luminal::search::byhand;

namespace {

TEST(EGraph, EqualNodesAreOneClass) {
  EGraph<char> graph;
  int a = graph.add({'a'}), b = graph.add({'b'});
  EXPECT_EQ(graph.add({'+', {a, b}}), graph.add({'+', {a, b}}));
  EXPECT_NE(graph.add({'+', {a, b}}), graph.add({'+', {b, a}}));
}

TEST(EGraph, AMergeReachesEveryUser) {
  EGraph<char> graph;
  int a = graph.add({'a'}), b = graph.add({'b'});
  int ofA = graph.add({'g', {graph.add({'f', {a}})}});
  int ofB = graph.add({'g', {graph.add({'f', {b}})}});
  EXPECT_TRUE(graph.merge(b, a));
  EXPECT_FALSE(graph.merge(a, b));
  graph.rebuild();
  EXPECT_EQ(graph.find(ofB), ofA);
  EXPECT_EQ(graph.nodes(ofA).size(), 1U);
  EXPECT_EQ(graph.nodes(b).size(), 2U);
}

TEST(EGraph, ExtractsTheCheapestAndThenTheOldestDespiteCycles) {
  EGraph<char> graph;
  int a = graph.add({'a'}), b = graph.add({'b'}), twice = graph.add({'*', {a, a}});
  graph.merge(twice, graph.add({'+', {a, a}}));
  graph.merge(a, graph.add({'f', {a}}));
  graph.merge(a, b);
  graph.rebuild();
  auto best = graph.extract<int>([](const auto &node, const std::vector<int> &operands) {
    return std::accumulate(operands.begin(), operands.end(), node.label == '*' ? 5 : 1);
  });
  EXPECT_EQ(best[twice]->label, '+');
  EXPECT_EQ(best[a]->label, 'a');
}

TEST(EGraph, FactsSurviveAMergeAndReachEveryUser) {
  struct Limit {
    int most;
    bool join(const Limit &other) {
      bool isNews = other.most < most;
      most = std::min(most, other.most);
      return isNews;
    }
  };
  EGraph<char, Limit> graph;
  auto analyze = [&](const auto &node) {
    return Limit{node.operands.empty() ? node.label - '0' : graph.facts(node.operands[0]).most + 1};
  };
  int vague = graph.add({'9'}, analyze);
  int user = graph.add({'f', {graph.add({'f', {vague}}, analyze)}}, analyze);
  EXPECT_EQ(graph.facts(user).most, 11);
  graph.merge(vague, graph.add({'2'}, analyze));
  graph.rebuild(analyze);
  EXPECT_EQ(graph.facts(vague).most, 2);
  EXPECT_EQ(graph.facts(user).most, 4);
}

/// y[m] = sum_n(softmax_n(scale * x[m, n]) * v[n]), in base 2. The buffers are x, v and y.
Kernel weightedMean(int rows, int length, double scale = 0.5) {
  Builder b;
  Index m = b.axis(rows), n = b.axis(length);
  TermId x = b.load(b.buffer(int64_t{rows} * length, m * length + n));
  TermId v = b.load(b.buffer(length, n));
  TermId shifted = b.apply(Op::Add, x, b.times(b.reduce(Op::Max, n, x), b.number(kF32, -1)));
  TermId weights = b.apply(Op::Exp2, b.times(shifted, b.number(kF32, scale)));
  TermId shares = b.times(weights, b.apply(Op::Recip, b.reduce(Op::Sum, n, weights)));
  b.store(b.buffer(rows, m), b.reduce(Op::Sum, n, b.times(shares, v)));
  return compact(b);
}

TEST(Kernel, EqualTermsAreOneTerm) {
  Builder b;
  Index m = b.axis(4), n = b.axis(8);
  Access dense = b.buffer(32, m * 8 + n), needlesslyMasked = dense;
  needlesslyMasked.conditions = {7 - n};
  EXPECT_EQ(b.load(dense), b.load(needlesslyMasked));
  EXPECT_EQ(b[b.reduce(Op::Sum, n, b.load(dense))].axes, m.axes());
}

TEST(Kernel, OnlyWideningCastsCancel) {
  Builder b;
  TermId x = b.load(b.buffer(1, 0));
  EXPECT_EQ(b.cast(b.cast(x, ElementType::F64), kF32), x);
  EXPECT_NE(b.cast(b.cast(x, ElementType::BF16), kF32), x);
}

TEST(Algebra, ThreePassesBecomeOneWithTheSameValues) {
  Kernel kernel = weightedMean(3, 50);
  std::vector<Form> forms = exploreForms(kernel);
  EXPECT_EQ(kernel[kernel.stores[0]].depth, 3);
  const Kernel &online = forms.back().kernel;
  EXPECT_EQ(online[online.stores[0]].depth, 1);
  EXPECT_EQ(online.count(Op::Fold), 2);

  Memory memory = memoryFor(kernel);
  std::fill_n(memory[0].begin(), 20, -INFINITY);
  memory[0][75] = 1e30;
  for (const Form &form : forms)
    expectNear(interpret(form.kernel, memory)[2], interpret(kernel, memory)[2]);
}

TEST(Algebra, ARowOfMinusInfinityStaysNaN) {
  Kernel kernel = weightedMean(1, 5);
  Memory memory = memoryFor(kernel);
  std::ranges::fill(memory[0], -INFINITY);
  EXPECT_TRUE(std::isnan(interpret(exploreForms(kernel).back().kernel, memory)[2][0]));
}

TEST(Algebra, ASumWhoseRepairCouldOverflowIsNotFolded) {
  EXPECT_EQ(exploreForms(weightedMean(3, 50, -0.5)).back().kernel.count(Op::Fold), 0);
}

TEST(Split, EveryFormKeepsItsValuesWithAShortOrMaskedPart) {
  Kernel kernel = weightedMean(2, 300);
  for (const Form &form : exploreForms(kernel)) {
    std::optional<SplitKernels> split =
        splitReduction(form.kernel, form.kernel.reducedAxes().first(), 4);
    ASSERT_TRUE(split);
    Memory memory = memoryFor(split->rest);
    std::fill_n(memory[0].begin(), 140, -INFINITY);
    expectNear(interpret(split->rest, interpret(split->partial, memory))[2],
               interpret(kernel, memory)[2]);
  }
}

TEST(Split, AShortAxisIsLeftWhole) { EXPECT_FALSE(splitReduction(weightedMean(2, 20), 1, 4)); }

TEST(Axes, AnAxisIsSplitToRemoveADivisionAndMergedWhereNoneComes) {
  Builder b;
  Index head = b.axis(12), row = b.axis(5), column = b.axis(3), within = row * 3 + column;
  TermId shared = b.load(b.buffer(45, b.ranges().floorDiv(head, 4) * 15 + within));
  b.store(b.buffer(180, head * 15 + within), shared);
  Kernel chosen = chooseAxes(b)[0];
  std::vector<int64_t> extents;
  for (const Axis &axis : chosen.axes())
    extents.push_back(axis.extent.constantTerm());
  EXPECT_EQ(extents, (std::vector<int64_t>{3, 4, 15}));
  EXPECT_EQ(interpret(chosen, memoryFor(b)), interpret(b, memoryFor(b)));
}

TEST(Axes, AReductionMayShareItsRowWithAStore) {
  Builder b;
  Index stored = b.axis(7), reduced = b.axis(7);
  TermId x = b.load(b.buffer(7, stored));
  b.store(b.buffer(7, stored), b.times(x, b.reduce(Op::Sum, reduced, b.load({0, reduced}))));
  std::vector<Kernel> choices = chooseAxes(b);
  ASSERT_EQ(choices.size(), 2U);
  EXPECT_EQ(choices[0].count(Op::Load), 2);
  EXPECT_EQ(choices[1].count(Op::Load), 1);
  EXPECT_EQ(interpret(choices[1], memoryFor(b)), interpret(b, memoryFor(b)));
}

} // namespace
