#include "Luminal/Kernel/BlockPlan.h"

#include <gtest/gtest.h>

namespace luminal {
namespace {

using Step = BlockPlan::Step;
constexpr int kM = 0, kN = 1, kK = 2, kSide = 1024;
const Index m = Index::variable(kM), n = Index::variable(kN), k = Index::variable(kK);

/// c[m, n] = sum over k of a[m, k] * b[n, k], or only over k <= m.
Kernel matmul(ElementType type, const Index &offsetInB = n * kSide + k, bool isCausal = false) {
  Kernel kernel;
  for (int axis = 0; axis < 3; ++axis)
    kernel.addAxis({kSide});
  kernel.buffers = {
      {type, kSide * kSide}, {type, kSide * kSide}, {ElementType::F32, kSide * kSide}};
  TermId a = kernel.addAccess({Op::Load, type}, {0, m * kSide + k}, {});
  TermId b = kernel.addAccess({Op::Load, type}, {1, offsetInB}, {});
  if (isCausal)
    a = kernel.select(kernel.holds({m - k}), a, kernel.number(type, 0));
  TermId product =
      kernel.apply(Op::Mul, kernel.cast(a, ElementType::F32), kernel.cast(b, ElementType::F32));
  TermId sum = kernel.add({Op::Sum, ElementType::F32, kK}, {product});
  kernel.stores = {
      kernel.addAccess({Op::Store, ElementType::F32}, {2, m * kSide + n, {}, m + n}, {}, sum)};
  return kernel;
}

Schedule tilesOf64(std::optional<MatrixFamily> family, bool tma) {
  Schedule schedule{
      .tile = {64, 64, 64}, .grid = {kM, kN}, .warps = 4, .family = family, .tma = tma};
  schedule.claims = {fragmentRows(kM), fragmentColumns(kN), fragmentColumns(kK)};
  schedule.claims[kM] = schedule.claims[kM].with(kLaneBits, {kM, 4}, 2);
  schedule.persistentBlocks = 132;
  schedule.clusterAxis = kM;
  return schedule;
}

BlockPlan planOn(std::string_view chip, const Kernel &kernel, const Schedule &schedule) {
  return BlockPlanner(kernel, chipNamed(chip), /*allowTf32=*/true).plan(schedule);
}

std::vector<Transport> transportsOf(const BlockPlan &plan) {
  std::vector<Transport> transports;
  for (const Step &step : plan.steps)
    if (step.kind == Step::Stage)
      transports.push_back(step.transport);
  return transports;
}

TEST(BlockPlan, WgmmaReadsWhatTmaFetched) {
  BlockPlan plan =
      planOn("sm_90a", matmul(ElementType::BF16), tilesOf64(MatrixFamily::Wgmma, true));
  ASSERT_EQ(plan.matmuls.size(), 1U);
  EXPECT_EQ(plan.matmuls[0].instruction->name, "wgmma.bf16");
  EXPECT_EQ(plan.matmuls[0].lhs.source, Source::InPlace);
  EXPECT_EQ(transportsOf(plan), std::vector(2, Transport::Tma));
  EXPECT_TRUE(plan.hasProducer);
  EXPECT_EQ(std::pair(plan.schedule.persistentBlocks, plan.schedule.clusterAxis),
            std::pair(132, kM));
}

TEST(BlockPlan, WithoutAProducerThereIsNoClusterAndNoPersistence) {
  BlockPlan plan =
      planOn("sm_80", matmul(ElementType::F16), tilesOf64(MatrixFamily::MmaSync, false));
  EXPECT_EQ(plan.matmuls.at(0).instruction->name, "mma.f16");
  EXPECT_EQ(transportsOf(plan), std::vector(2, Transport::Async));
  EXPECT_EQ(std::pair(plan.schedule.persistentBlocks, plan.schedule.clusterAxis), std::pair(0, -1));
}

TEST(BlockPlan, TensorCoresNeedAFamilyAndTf32NeedsLeave) {
  Kernel kernel = matmul(ElementType::F32);
  EXPECT_TRUE(planOn("sm_80", kernel, tilesOf64(std::nullopt, false)).matmuls.empty());
  BlockPlanner exact(kernel, chipNamed("sm_80"), /*allowTf32=*/false);
  EXPECT_TRUE(exact.plan(tilesOf64(MatrixFamily::MmaSync, false)).matmuls.empty());
}

TEST(BlockPlan, ThreadsTurnATf32OperandThatIsNotContiguousAlongK) {
  Schedule schedule = tilesOf64(MatrixFamily::Wgmma, true);
  BlockPlan::Matmul straight = planOn("sm_90a", matmul(ElementType::F32), schedule).matmuls.at(0);
  EXPECT_EQ(straight.instruction->name, "wgmma.tf32");
  EXPECT_FALSE(straight.rhs.writing);
  BlockPlan::Matmul turned =
      planOn("sm_90a", matmul(ElementType::F32, k * kSide + n), schedule).matmuls.at(0);
  EXPECT_TRUE(turned.rhs.writing);
  EXPECT_EQ(turned.rhs.inner, kK);
}

TEST(BlockPlan, AMaskBoundsItsLoopAndStartsTheLongestBlocksFirst) {
  Kernel kernel = matmul(ElementType::BF16, n * kSide + k, /*isCausal=*/true);
  BlockPlanner planner(kernel, chipNamed("sm_90a"), false);
  const BlockPlan &plan = planner.plan(tilesOf64(MatrixFamily::Wgmma, true));
  const std::vector<TileBound> &bounds = plan.loops.at(1).live->bounds;
  ASSERT_EQ(bounds.size(), 1U);
  EXPECT_EQ(bounds[0].live, m * 64 - k * 64 + 63);
  EXPECT_EQ(bounds[0].full, m * 64 - k * 64 - 63);
  EXPECT_EQ(plan.schedule.reversed, AxisSet{kM});
  EXPECT_EQ(std::pair(plan.schedule.persistentBlocks, plan.schedule.clusterAxis), std::pair(0, -1));
}

} // namespace
} // namespace luminal
