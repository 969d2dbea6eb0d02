// Where a block op matches, when the search takes it, and what is refused.
#include "Host.h"

#include <cmath>

namespace {

/// z[i, j] = x[i] * y[j] + 2, in tiles of 4 by 32.
constexpr const char *kSource = R"(!z = tensor<?x?xf32>
func.func @pattern(%x: tensor<?xf32>, %y: tensor<?xf32>) -> !z {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?xf32>
  %n = tensor.dim %y, %c0 : tensor<?xf32>
  %xs = luminal.expand %x axes [0] sizes(%m, %n) : tensor<?xf32> -> !z
  %ys = luminal.expand %y axes [1] sizes(%m, %n) : tensor<?xf32> -> !z
  %two = arith.constant dense<2.0> : tensor<f32>
  %twos = luminal.expand %two axes [] sizes(%m, %n) : tensor<f32> -> !z
  %p = luminal.mul %xs, %ys : !z
  %z = luminal.add %p, %twos : !z
  return %z : !z
}
func.func @block(%m: i64, %n: i64, %x: !llvm.ptr<1>, %y: !llvm.ptr<1>, %z: !llvm.ptr<1>,
                 %block: i32, %thread: i32, %barrier: i32, %shared: !llvm.ptr<3>) {
  %c4 = arith.constant 4 : i64
  %c32 = arith.constant 32 : i64
  %b = arith.extui %block : i32 to i64
  %t = arith.extui %thread : i32 to i64
  %across = arith.ceildivui %n, %c32 : i64
  %bi = arith.divui %b, %across : i64
  %bj = arith.remui %b, %across : i64
  %ti = arith.divui %t, %c32 : i64
  %tj = arith.remui %t, %c32 : i64
  %i0 = arith.muli %bi, %c4 : i64
  %j0 = arith.muli %bj, %c32 : i64
  %i = arith.addi %i0, %ti : i64
  %j = arith.addi %j0, %tj : i64
  %in_m = arith.cmpi ult, %i, %m : i64
  %in_n = arith.cmpi ult, %j, %n : i64
  %in_tile = arith.cmpi ult, %ti, %c4 : i64
  %in_z = arith.andi %in_m, %in_n : i1
  %inside = arith.andi %in_z, %in_tile : i1
  scf.if %inside {
    %px = llvm.getelementptr %x[%i] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    %py = llvm.getelementptr %y[%j] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    %vx = llvm.load %px : !llvm.ptr<1> -> f32
    %vy = llvm.load %py : !llvm.ptr<1> -> f32
    %two = arith.constant 2.0 : f32
    %v = math.fma %vx, %vy, %two : f32
    %row = arith.muli %i, %n : i64
    %at = arith.addi %row, %j : i64
    %pz = llvm.getelementptr %z[%at] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    llvm.store %v, %pz : f32, !llvm.ptr<1>
  }
  return
})";

/// The operands stand in the other order, and one is a view of an argument.
constexpr const char *kProgram = R"(!z = tensor<30x70xf32>
func.func @main(%a: tensor<5x6xf32>, %y: tensor<70xf32>) -> !z {
  %x = luminal.reshape %a : tensor<5x6xf32> -> tensor<30xf32>
  %xs = luminal.expand %x axes [0] : tensor<30xf32> -> !z
  %ys = luminal.expand %y axes [1] : tensor<70xf32> -> !z
  %twos = arith.constant dense<2.0> : !z
  %p = luminal.mul %ys, %xs : !z
  %z = luminal.add %twos, %p : !z
  return %z : !z
})";

constexpr const char *kTaken = "the block op 'outer'";

luminal::BlockOp outer(std::optional<double> cycles = 0, int threads = 128) {
  return {"outer", kSource, {4, 32}, threads, 0, [=](const auto &) { return cycles; }};
}

std::string explain(const luminal::BlockOp &op, const std::string &program,
                    const std::string &options = "sm-count=4") {
  Host host;
  EXPECT_TRUE(host.add(op)) << host.errors;
  EXPECT_NE(host.compile(program, options), "") << host.errors;
  return host.explanation;
}

/// The program, with a second use of the op on the sums of the first one's rows and columns.
std::string chained() {
  return replaced(kProgram, "return %z : !z", R"(
    %r = luminal.sum_reduce %z axes [1] : !z -> tensor<30xf32>
    %c = luminal.sum_reduce %z axes [0] : !z -> tensor<70xf32>
    %rs = luminal.expand %r axes [0] : tensor<30xf32> -> !z
    %cs = luminal.expand %c axes [1] : tensor<70xf32> -> !z
    %q = luminal.mul %rs, %cs : !z
    %w = luminal.add %q, %twos : !z
    return %w : !z)");
}

TEST(BlockOp, GivesTheValuesOfGeneratedKernels) {
  std::vector<std::vector<float>> inputs{smallIntegers(30), smallIntegers(70)};
  std::vector<float> want = runOnEmulator(Host().compile(kProgram), inputs);
  ASSERT_EQ(want.size(), 30U * 70);
  for (auto [options, threads, words] : {std::tuple("megakernel=off", 128, "as blocks of 128"),
                                         {"megakernel=auto", 256, "as blocks of 256"},
                                         {"megakernel=on", 128, "as tasks of 128"}}) {
    Host host;
    ASSERT_TRUE(host.add(outer(0, threads))) << host.errors;
    std::string bundle = host.compile(kProgram, std::string("sm-count=4 ") + options);
    EXPECT_HAS(host.explanation, words);
    EXPECT_EQ(runOnEmulator(bundle, inputs), want) << options;
  }
}

TEST(BlockOp, TellsAMegakernelWhichTileEachBlockWrites) {
  Host host;
  ASSERT_TRUE(host.add(outer()));
  std::string text = host.runPasses(kProgram, "luminal-search{sm-count=4 megakernel=on}");
  EXPECT_HAS(text, "spans = [0, 4, 32]");
  EXPECT_HAS(text, "(d0) -> (0, d0 floordiv 3, (d0 floordiv 3) * -3 + d0)");
  EXPECT_HAS(text, "(d0, d1, d2) -> (d0, d0, d1 * 70 + d2)");
}

TEST(BlockOp, IsALaunchInAHostFunction) {
  Host host;
  ASSERT_TRUE(host.add(outer()));
  EXPECT_HAS(host.runPasses(kProgram, "luminal-to-nvvm{sm-count=4}"), "@kernels::@outer_kernel");
  std::string mixed =
      replaced(kProgram, "return %z", "%foreign = math.cos %z : !z\nreturn %foreign");
  std::string text = host.runPasses(mixed, "luminal-to-nvvm{sm-count=4}");
  for (const char *part : {"gpu.launch_func", "llvm.func @outer_kernel", "math.cos"})
    EXPECT_HAS(text, part) << host.errors;
  EXPECT_EQ(host.compile(mixed), "");
  EXPECT_HAS(host.errors, "math.cos is not part of the language");
}

TEST(BlockOp, IsNotWorthTheFusionsThatItCosts) {
  EXPECT_HAS(explain(outer(), chained()), "refused:         outer: the function takes");
}

TEST(BlockOp, IsPassedOverByItsCost) {
  EXPECT_HAS(explain(outer(1e6), kProgram), "outer: the function takes 1,004,000 modelled cycles");
  EXPECT_LACKS(explain(outer(std::nullopt), kProgram), "outer");
}

TEST(BlockOp, IsPassedOverWhereItDoesNotFit) {
  EXPECT_LACKS(explain(outer(0, 256), kProgram, "sm-count=4 megakernel=on"), kTaken);
  luminal::BlockOp greedy = outer();
  greedy.sharedBytes = 100 << 10;
  EXPECT_HAS(explain(greedy, kProgram), kTaken);
  EXPECT_LACKS(explain(greedy, kProgram, "sm-count=4 megakernel=on"), kTaken);
  EXPECT_LACKS(explain(greedy, kProgram, "sm-count=4 chip=sm_86"), kTaken);
}

TEST(BlockOp, MatchesOnlyItsPattern) {
  for (auto [part, other] : {std::pair("dense<2.0>", "dense<3.0>"),
                             {"f32", "f16"},
                             {"luminal.mul", "luminal.add"},
                             {"%ys, %xs", "%ys, %ys"}})
    EXPECT_LACKS(explain(outer(), replaced(kProgram, part, other)), "outer") << other;
  // This pattern's result is square.
  luminal::BlockOp square = outer();
  square.source = replaced(kSource, "%n = tensor.dim %y", "%n = tensor.dim %x");
  EXPECT_LACKS(explain(square, kProgram), "outer");
  EXPECT_HAS(explain(square, replaced(kProgram, "70", "30")), kTaken);
}

TEST(BlockOp, DoesNotComputeAgainWhatFeedsAMaximum) {
  auto with = [](const std::string &reduction) {
    return replaced(replaced(kProgram, "-> !z {", "-> (!z, tensor<30xf32>) {"), "return %z : !z",
                    "%m = luminal." + reduction +
                        " %p axes [1] : !z -> tensor<30xf32>\nreturn %z, %m : !z, tensor<30xf32>");
  };
  EXPECT_HAS(explain(outer(), with("sum_reduce")), "outer");
  EXPECT_LACKS(explain(outer(), with("max_reduce")), "outer");
}

TEST(BlockOp, StillMatchesWhereItsNumberCouldLeaveAMaximum) {
  std::string softmax =
      replaced(replaced(kProgram, "-> !z {", "-> tensor<30xf32> {"), "return %z : !z", R"(
    %m = luminal.max_reduce %z axes [1] : !z -> tensor<30xf32>
    %minus = arith.constant dense<-1.0> : tensor<30xf32>
    %n = luminal.mul %m, %minus : tensor<30xf32>
    %ns = luminal.expand %n axes [0] : tensor<30xf32> -> !z
    %d = luminal.add %z, %ns : !z
    %e = luminal.exp2 %d : !z
    %s = luminal.sum_reduce %e axes [1] : !z -> tensor<30xf32>
    return %s : tensor<30xf32>)");
  EXPECT_HAS(explain(outer(), softmax), "outer");
}

TEST(BlockOp, IsToldOfItsUseAndMustGiveANumber) {
  Host host;
  luminal::BlockOp op = outer();
  op.cycles = [](const luminal::BlockOpUse &use) {
    EXPECT_EQ(use.chip, "sm_86");
    EXPECT_EQ(use.multiprocessors, 7);
    EXPECT_EQ(use.sizes, (std::vector<int64_t>{30, 70}));
    return NAN;
  };
  ASSERT_TRUE(host.add(op));
  EXPECT_EQ(host.compile(kProgram, "chip=sm_86 sm-count=7"), "");
  EXPECT_HAS(host.errors, "\"program\":8:8): block op 'outer': its cycles here are nan");
}

void expectRefusal(const luminal::BlockOp &op, const std::string &message) {
  Host host;
  EXPECT_FALSE(host.add(op)) << message;
  EXPECT_HAS(host.errors, message);
  EXPECT_TRUE(host.add(outer())) << host.errors;
}

TEST(BlockOp, SaysWhatIsWrongWithItsFields) {
  expectRefusal(outer(0, 100), "it has 100 threads");
  expectRefusal({"", kSource}, "a block op is called ''");
  expectRefusal({"outer", kSource, {4, 32}}, "it needs a function for its cycles");
  expectRefusal({"outer", kSource, {4, -1}}, "its tile's sizes must be from 0");
  expectRefusal({"outer", kSource, {4, 32}, 128, -4}, "it has -4 bytes");
  expectRefusal({"outer", kSource, {4}, 128, 0, outer().cycles}, "its result has rank 2");
  Host host;
  EXPECT_TRUE(host.add(outer()));
  EXPECT_FALSE(host.add(outer()));
  EXPECT_HAS(host.errors, "another one has this name");
}

TEST(BlockOp, SaysWhatIsWrongWithItsSource) {
  for (auto [part, other, message] : {
           std::tuple("%c4 = arith", "%c4 = arit", "\"outer\":16:9"),
           {"@block", "@other", "expected the functions @pattern and @block"},
           {", %barrier: i32", "", "expected '(i64, i64, !llvm.ptr<1>, !llvm.ptr<1>, !llvm.ptr<1>"},
           {"scf.if", "gpu.barrier\nscf.if", ":34:3): block op 'outer': gpu.barrier cannot stand"},
           {"scf.if", "nvvm.barrier\nscf.if", "nvvm.barrier would be wrong in a megakernel"},
           {"scf.if", "%id = nvvm.read.ptx.sreg.tid.x : i32\nscf.if", "would be wrong"},
           {"%p = luminal.mul", "%p = arith.mulf", "a pattern cannot hold arith.mulf"},
           {"mul %xs, %ys", "mul %xs, %xs", "@pattern does not read its argument 1"},
           {"return %z", "%c = luminal.contiguous %z : !z\nreturn %c",
            "@pattern must end in an op that computes"},
           {"%z = luminal.add %p, %twos : !z",
            "%z = luminal.pad %p, %two low [0, %m] high [0, 0] : !z -> !z",
            "with an offset that is not a number"},
           {"%z = luminal.add %p, %twos : !z",
            "%z = luminal.pad %p, %two low [0, 1] high [0, 0] : !z -> !z",
            "a size in a pattern must be a product"},
       }) {
    luminal::BlockOp op = outer();
    op.source = replaced(kSource, part, other);
    expectRefusal(op, message);
  }
}

} // namespace
