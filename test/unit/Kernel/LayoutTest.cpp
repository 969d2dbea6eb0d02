// Register and shared layouts, checked by listing every element and every bank.
#include "Luminal/Kernel/Access.h"

#include <gtest/gtest.h>

#include <random>

using namespace luminal;

namespace {

constexpr int kM = 0, kN = 1, kK = 2;
const AxisSet kMatrix{kM, kN};
const Index m = Index::variable(kM), n = Index::variable(kN), size = Index::variable(kFirstSize);

Point moved(Point point, const Layout &layout, int thread) {
  for (int bit = 0; bit < kMaxThreadBits; ++bit)
    if (AxisBit move = layout[bit]; move && (thread >> bit & 1))
      point[move.axis] += 1 << move.bit;
  return point;
}

TEST(Layout, TheHeadersExample) {
  Layout layout = Layout().with(0, {kN, 1}, 2).with(2, {kM, 0});
  std::vector<Point> held;
  for (const Point &point : layout.registerPoints(kMatrix, {4, 8}))
    held.push_back(moved(point, layout, 5));
  EXPECT_EQ(held, (std::vector<Point>{{1, 2}, {1, 3}, {3, 2}, {3, 3}}));
  EXPECT_EQ(layout.countRegisters(kMatrix, {4, 24}), 12);
  EXPECT_EQ(layout.contiguity(kN, {4, 8}), 2);
  EXPECT_EQ(layout.threadBitsOn(kN), 0b011U);
  EXPECT_EQ(layout.restrictedTo({kM}).usedThreadBits(), 0b100U);
}

using Moves = std::array<AxisBit, kMaxThreadBits>;

Moves movesOf(const Layout &layout) {
  Moves moves;
  for (int bit = 0; bit < kMaxThreadBits; ++bit)
    moves[bit] = layout[bit];
  return moves;
}

Layout layoutOf(const Moves &moves) {
  Layout layout;
  for (int bit = 0; AxisBit move : moves)
    layout = layout.with(bit++, move);
  return layout;
}

TEST(Layout, PackedFieldsActAsAnArrayOfMoves) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  auto below = [&](int end) { return static_cast<int>(random() % end); };
  Layout layout;
  Moves moves;
  for (int round = 0; round < 10000; ++round) {
    Layout before = layout;
    int first = below(kMaxThreadBits + 1), count = below(kMaxThreadBits - first + 1);
    AxisBit start = below(4) ? AxisBit(below(kMaxKernelAxes), below(21)) : AxisBit();
    layout = layout.with(first, start, count);
    for (int i = 0; i < count; ++i)
      moves[first + i] = start ? AxisBit(start.axis, start.bit + i) : start;
    ASSERT_EQ(movesOf(layout), moves);
    ASSERT_EQ(layout, layoutOf(moves));

    int axis = below(kMaxKernelAxes), used = 0;
    AxisSet axes{axis, below(kMaxKernelAxes), below(kMaxKernelAxes)};
    unsigned threadBits = 0, ownedBits = 0;
    Moves restricted, filled;
    for (int bit = 0; bit < kMaxThreadBits; ++bit) {
      AxisBit move = moves[bit];
      restricted[bit] = axes.contains(move.axis) ? move : AxisBit();
      filled[bit] = move ? move : before[bit];
      used += move ? 1 : 0;
      threadBits |= move.axis == axis ? 1U << bit : 0;
      ownedBits |= move.axis == axis ? 1U << move.bit : 0;
    }
    ASSERT_EQ(layout.restrictedTo(axes), layoutOf(restricted));
    ASSERT_EQ(layout.filledFrom(before), layoutOf(filled));
    ASSERT_EQ(layout.countUsedThreadBits(), used);
    ASSERT_EQ(layout.threadBitsOn(axis), threadBits);
    ASSERT_EQ(layout.ownedBits(axis), ownedBits);
  }
}

TEST(Layout, ThreadsCoverATileOnceWithNumberedRegisters) {
  for (Point tile : {Point{16, 64}, {96, 24}, {3, 192}, {5, 7}})
    for (int inner : kMatrix)
      for (int vector : {1, 4, 8}) {
        Layout layout = Layout::coalesced(kMatrix, tile, inner, vector, 7);
        std::vector<Point> points = layout.registerPoints(kMatrix, tile);
        ASSERT_EQ(std::ssize(points), layout.countRegisters(kMatrix, tile));
        std::vector<int> holders(countElements(kMatrix, tile));
        for (int number = 0; number < std::ssize(points); ++number) {
          ASSERT_EQ(layout.registerOf(points[number], kMatrix, tile), number);
          for (int thread = 0; thread <= static_cast<int>(layout.usedThreadBits()); ++thread) {
            Point at = moved(points[number], layout, thread);
            ++holders.at(at[kM] * tile[kN] + at[kN]);
          }
        }
        EXPECT_EQ(holders, std::vector(holders.size(), 1));
      }
}

/// Four warps in a square of two by two.
Schedule productSchedule() {
  Schedule schedule{.tile = {64, 96, 32}, .warps = 4};
  schedule.claims = {fragmentRows(kM), fragmentColumns(kN), fragmentColumns(kK)};
  schedule.claims[kM] = schedule.claims[kM].with(5, {kM, 4});
  schedule.claims[kN] = schedule.claims[kN].with(6, {kN, 4});
  return schedule;
}

const MatrixInstruction &mmaSync() {
  return *std::ranges::find(matrixInstructions(), "mma.f16", &MatrixInstruction::name);
}

// In the PTX manual's accumulator fragment, a lane has row lane / 4 and column 2 * (lane % 4).
TEST(Fragments, LanesAreWhereTheHardwareHasThem) {
  Layout layout = productSchedule().home(kMatrix);
  ASSERT_TRUE(isFragment(layout));
  for (int lane = 0; lane < kWarpSize; ++lane)
    EXPECT_EQ(moved({}, layout, lane), (Point{lane / 4, 2 * (lane % 4)}));
}

TEST(Fragments, OperandsFollowTheResultsWarps) {
  Fragments found =
      matchFragments(productSchedule(), mmaSync(), {kN, kK}, {kM, kK}, kK).value_or(Fragments());
  EXPECT_EQ(std::tuple(found.m, found.n, found.k, found.swapped), std::tuple(kM, kN, kK, true));
  EXPECT_EQ(moved({}, found.lhs, 0b1100101), (Point{17, 0, 2}));
  EXPECT_EQ(moved({}, found.rhs, 0b1100101), (Point{0, 17, 2}));
}

TEST(Fragments, NeedWholeSquaresOfTwoMatrices) {
  Schedule shallow = productSchedule(), crowded = productSchedule();
  shallow.tile[kK] = 24;
  crowded.claims[kM] = crowded.claims[kM].with(5, {kM, 3});
  EXPECT_FALSE(matchFragments(shallow, mmaSync(), {kM, kK}, {kN, kK}, kK));
  EXPECT_FALSE(matchFragments(crowded, mmaSync(), {kM, kK}, {kN, kK}, kK));
  EXPECT_FALSE(matchFragments(productSchedule(), mmaSync(), {kM, kN, kK}, {kN, kK}, kK));
}

TEST(Fragments, LdmatrixTakes16BitTilesEitherWayRound) {
  Layout layout = productSchedule().home(kMatrix);
  for (int inner : kMatrix) {
    std::optional<MatrixRead> read = matchMatrixRead(layout, {kMatrix, {64, 96}, 2, inner});
    ASSERT_TRUE(read);
    EXPECT_EQ(read->transposed, inner == kM);
    EXPECT_NE(read->rows[0].axis, inner);
  }
  EXPECT_FALSE(matchMatrixRead(layout, {kMatrix, {64, 96}, 4, kN}));
}

int addressOf(const SharedLayout &shared, const Point &point) {
  SharedLayout::Offset offset = shared.offsetOf(point);
  return offset.row + offset.column;
}

/// The most words that one of the 32 banks has to give in a phase.
size_t countPasses(const SharedLayout &shared, const SharedLayout::Phase &phase) {
  Layout lanes;
  for (int bit = 0; AxisBit move : phase.lanes)
    lanes = lanes.with(bit++, move);
  std::array<std::set<int>, 32> wordsByBank;
  size_t most = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int byte = 0; byte < phase.bytes; byte += 4) {
      int word = (addressOf(shared, moved({}, lanes, lane)) + byte) / 4;
      wordsByBank[word % 32].insert(word);
      most = std::max(most, wordsByBank[word % 32].size());
    }
  return most;
}

void expectDenseWithWholeVectors(const SharedLayout &shared) {
  std::vector<int> elements(countElements(shared.axes, shared.tile));
  int vector = shared.vectorWidth(Layout());
  for (Point point : Layout().registerPoints(shared.axes, shared.tile)) {
    int address = addressOf(shared, point), place = point[shared.inner] % vector;
    ++elements.at(address / shared.elementBytes);
    point[shared.inner] -= place;
    ASSERT_EQ(addressOf(shared, point) % (vector * shared.elementBytes), 0);
    ASSERT_EQ(address, addressOf(shared, point) + place * shared.elementBytes);
  }
  EXPECT_EQ(elements, std::vector(elements.size(), 1));
}

TEST(SharedLayout, CopiesAndLdmatrixHaveNoBankConflicts) {
  Layout fragment = fragmentRows(kM).filledFrom(fragmentColumns(kN));
  for (int rows : {16, 48, 128})
    for (int columns : {16, 32, 64, 96, 256})
      for (int inner : kMatrix) {
        SCOPED_TRACE(testing::Message() << rows << 'x' << columns << " inner d" << inner);
        SharedLayout shared{kMatrix, {rows, columns}, 2, inner};
        auto matrixRows = matchMatrixRead(fragment, shared).value_or(MatrixRead()).rows;
        SharedLayout::Phase copy =
            shared.phaseOf(Layout::coalesced(kMatrix, shared.tile, inner, 8, 7));
        SharedLayout::Phase read{{matrixRows.begin(), matrixRows.end()}, kVectorBytes};
        EXPECT_GT(countPasses(shared, read), 1U);
        EXPECT_EQ(countPasses(shared, read), 1U << shared.countConflictBits(read));

        shared.chooseSwizzles({copy, read});
        EXPECT_EQ(countPasses(shared, copy), 1U);
        EXPECT_EQ(countPasses(shared, read), 1U);
        expectDenseWithWholeVectors(shared);
      }
}

TEST(SharedLayout, AnyTileIsDenseAndItsConflictsAreCounted) {
  AxisSet axes{kM, kN, kK};
  for (int bytes : {1, 2, 4, 8})
    for (Point tile : {Point{2, 32, 32}, {4, 8, 192}, {1, 16, 2}})
      for (int inner : {kN, kK}) {
        SCOPED_TRACE(testing::Message() << bytes << " bytes, " << tile[kK] << " wide, d" << inner);
        SharedLayout shared{axes, tile, bytes, inner};
        auto across = shared.phaseOf(Layout::coalesced(axes, tile, kN + kK - inner, 1, 5));
        size_t before = countPasses(shared, across);
        shared.chooseSwizzles({across});
        EXPECT_LE(countPasses(shared, across), before);
        EXPECT_EQ(countPasses(shared, across), 1U << shared.countConflictBits(across));
        expectDenseWithWholeVectors(shared);
      }
}

AccessPattern patternOf(const Index &offset, const std::vector<Index> &conditions = {},
                        int elementBytes = 2) {
  return AccessPattern::analyze(offset, conditions, std::vector<Axis>(2, {1024}), kMatrix, {},
                                elementBytes);
}

TEST(AccessPattern, AVectorIsAlignedAndAtMost16Bytes) {
  EXPECT_EQ(patternOf(m * 64 + n).vector, 8);
  EXPECT_EQ(patternOf(m * 64 + n, {}, 8).vector, 2);
  EXPECT_EQ(patternOf(m * 64 + n + 4).vector, 4);
  EXPECT_EQ(patternOf(m * 66 + n).vector, 2);
  EXPECT_EQ(patternOf(m * size + n).vector, 1);
  EXPECT_EQ(patternOf(m * size * 8 + n).vector, 8);
}

TEST(AccessPattern, AVectorHasAdjacentElementsInOrder) {
  EXPECT_EQ(patternOf(m * 64 + n * 2).vector, 1);
  EXPECT_EQ(patternOf(m * 64 + 63 - n).vector, 1);
  EXPECT_EQ(patternOf(m * 64 + n + Ranges().floorDiv(n, 12) * 16).vector, 4);
  EXPECT_EQ(patternOf(m + n * 64).inner, kM);
}

TEST(AccessPattern, AVectorIsMaskedAsAWhole) {
  EXPECT_EQ(patternOf(m * 64 + n, {39 - n, 2 - m}).vector, 8);
  EXPECT_EQ(patternOf(m * 64 + n, {35 - n}).vector, 4);
  EXPECT_EQ(patternOf(m * 64 + n, {n - 1}).vector, 1);
  EXPECT_EQ(patternOf(m * 64 + n, {size - 1 - n}).vector, 1);
}

TEST(AccessPattern, GatheredRowsAreVectorsAndGatheredElementsAreNot) {
  Index id = Index::variable(kFirstOperand);
  EXPECT_EQ(
      AccessPattern::analyze(id * 64 + n, {id}, std::vector<Axis>(2, {1024}), kMatrix, {kM}, 2)
          .vector,
      8);
  EXPECT_EQ(
      AccessPattern::analyze(id * 64 + n, {id}, std::vector<Axis>(2, {1024}), kMatrix, {kN}, 2)
          .vector,
      1);
}

TEST(AccessPattern, OnlyATileThatWouldNotCoalesceIsStaged) {
  Schedule schedule{.tile = {64, 64}, .warps = 4};
  Layout alongRows = Layout::coalesced(kMatrix, schedule.tile, kN, 8, schedule.threadBits());
  EXPECT_FALSE(patternOf(m * 512 + n).needsStaging(alongRows, schedule, true));
  EXPECT_TRUE(patternOf(m + n * 512).needsStaging(alongRows, schedule, true));
}

TEST(AccessPattern, AnAsynchronousCopyNeedsFourBytes) {
  Schedule schedule{.tile = {64, 64}, .warps = 4};
  EXPECT_TRUE(patternOf(m * 66 + n).copiesAsynchronously(schedule));
  EXPECT_FALSE(patternOf(m * 65 + n).copiesAsynchronously(schedule));
}

} // namespace
