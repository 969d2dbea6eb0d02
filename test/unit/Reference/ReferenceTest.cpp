// The interface across several calls, which one run of luminal-run cannot show.
#include "Luminal/Reference/Reference.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace luminal::cpu;
using Program = std::unique_ptr<Reference>;
using Numbers = std::vector<int32_t>;

constexpr std::string_view twoFunctions = R"(
func.func @sum(%a: tensor<?xi32> {luminal.donated_to = 0}, %b: tensor<?xi32>) -> tensor<?xi32> {
  %0 = luminal.add %a, %b : tensor<?xi32>
  return %0 : tensor<?xi32>
}
func.func @nothing() {
  return
})";

Program openProgram(
    std::string_view source, const char *function, Interrupt isInterrupted = [] { return 0; }) {
  return Program(luminalReferenceOpen(source, "test.mlir", function, isInterrupted));
}

bool errorHas(const Program &program, std::string_view words) {
  return program->error.find(words) != std::string::npos;
}

/// The only result, or nothing after a failure.
template <typename Number>
std::vector<Number> take(const std::vector<Array> &results) {
  if (results.empty())
    return {};
  const auto *data = static_cast<const Number *>(results[0].data);
  std::vector<Number> numbers(data, data + (results[0].shape.empty() ? 1 : results[0].shape[0]));
  std::free(const_cast<Number *>(data));
  return numbers;
}

std::vector<Array> runSum(const Program &program, const Numbers &a, const Numbers &b) {
  int64_t sizeA = std::ssize(a), sizeB = std::ssize(b);
  return program->run(std::array<Array, 2>{{{{&sizeA, 1}, a.data()}, {{&sizeB, 1}, b.data()}}});
}

TEST(Reference, DescribesTheSignature) {
  Program program = openProgram(twoFunctions, "sum");
  ASSERT_EQ(program->error, "");
  const auto &arguments = program->signature.arguments;
  ASSERT_EQ(arguments.size(), 2U);
  EXPECT_EQ(arguments[1].type.element, luminal::ElementType::I32);
  EXPECT_EQ(arguments[1].type.shape, std::vector<int64_t>{-1});
  EXPECT_EQ(program->signature.results.at(0).donor, 0U);
}

TEST(Reference, RunsAgainAfterAFailedCheck) {
  Program program = openProgram(twoFunctions, "sum");
  ASSERT_EQ(take<int32_t>(runSum(program, {1}, {2})), Numbers{3});
  EXPECT_TRUE(runSum(program, {1, 2}, {3}).empty());
  EXPECT_TRUE(errorHas(program, "test.mlir:3:8: error: luminal.add: operands 0 and 1"));

  Numbers donated{1, 2, 3};
  EXPECT_EQ(take<int32_t>(runSum(program, donated, {10, 20, 30})), (Numbers{11, 22, 33}));
  EXPECT_EQ(program->error, "");
  EXPECT_EQ(donated, (Numbers{1, 2, 3}));
}

TEST(Reference, RunsAFunctionOfNothing) {
  Program program = openProgram(twoFunctions, "nothing");
  EXPECT_TRUE(program->run({}).empty());
  EXPECT_EQ(program->error, "");
}

TEST(Reference, SaysWhyAProgramDidNotOpen) {
  EXPECT_TRUE(errorHas(openProgram(twoFunctions, ""),
                       "has no public function @main; it has @sum, @nothing"));
  EXPECT_TRUE(errorHas(openProgram("\n  junk", ""), "test.mlir:2:3: error:"));
}

TEST(Reference, AResultOutlivesLaterRunsAndTheProgram) {
  Program program = openProgram(twoFunctions, "sum");
  std::vector<Array> first = runSum(program, {1, 2}, {10, 20});
  ASSERT_EQ(first.size(), 1U);
  std::array<int64_t, 1> shape{first[0].shape[0]};
  first[0].shape = shape;
  EXPECT_EQ(take<int32_t>(runSum(program, {}, {})), Numbers());
  EXPECT_EQ(take<int32_t>(runSum(program, {3, 4}, {30, 40})), (Numbers{33, 44}));
  program.reset();
  EXPECT_EQ(take<int32_t>(first), (Numbers{11, 22}));
}

/// The poll at which this reaches zero interrupts.
int pollsLeft = 0;
const std::thread::id mainThread = std::this_thread::get_id();

int countDown() {
  EXPECT_EQ(std::this_thread::get_id(), mainThread);
  return --pollsLeft == 0;
}

TEST(Reference, StopsAnOpen) {
  std::string source = "func.func @main(%t0: tensor<f32>) -> tensor<f32> {\n";
  // Each sum has another size, and so code of its own.
  std::ostringstream sums;
  for (int n = 1; n <= 500; ++n)
    sums << "%e" << n << " = luminal.expand %t" << n - 1 << " axes [] : tensor<f32> -> tensor<" << n
         << "xf32>\n%t" << n << " = luminal.sum_reduce %e" << n << " axes [0] : tensor<" << n
         << "xf32> -> tensor<f32>\n";
  source += sums.str();
  source += "return %t500 : tensor<f32> }";
  pollsLeft = 3;
  EXPECT_TRUE(errorHas(openProgram(source, "", countDown), "interrupted"));
  EXPECT_EQ(pollsLeft, 0);
}

TEST(Reference, StopsALongContraction) {
  // These are 2^40 products.
  constexpr std::string_view correlation = R"(
!windows = tensor<1048577x1048576xf32>
func.func @main(%x: tensor<2097152xf32>, %filter: tensor<1048576xf32>) -> tensor<1048577xf32> {
  %0 = luminal.window %x axis 0 step 1 : tensor<2097152xf32> -> !windows
  %1 = luminal.expand %filter axes [1] : tensor<1048576xf32> -> !windows
  %2 = luminal.mul %0, %1 : !windows
  %3 = luminal.sum_reduce %2 axes [1] : !windows -> tensor<1048577xf32>
  return %3 : tensor<1048577xf32>
})";
  pollsLeft = -1;
  Program program = openProgram(correlation, "", countDown);
  int64_t length = 1 << 21, taps = 1 << 20;
  std::vector<float> numbers(length);
  std::array<Array, 2> arguments{{{{&length, 1}, numbers.data()}, {{&taps, 1}, numbers.data()}}};
  pollsLeft = 3;
  EXPECT_TRUE(program->run(arguments).empty());
  EXPECT_TRUE(errorHas(program, "interrupted"));
}

TEST(Reference, StopsALongLoopAndRunsAgain) {
  constexpr std::string_view sumOfSines = R"(
func.func @main(%x: tensor<?x0xi32>) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x0xi32>
  %i = luminal.iota axis 0 sizes(%n) : tensor<?xi64>
  %f = luminal.cast %i : tensor<?xi64> -> tensor<?xf32>
  %s = luminal.sin %f : tensor<?xf32>
  %r = luminal.sum_reduce %s axes [0] : tensor<?xf32> -> tensor<f32>
  return %r : tensor<f32>
})";
  pollsLeft = -1;
  Program program = openProgram(sumOfSines, "", countDown);
  auto run = [&](int64_t count) {
    std::array<int64_t, 2> shape{count, 0};
    return take<float>(program->run(std::array{Array{shape, nullptr}}));
  };
  pollsLeft = 3;
  EXPECT_TRUE(run(int64_t{1} << 40).empty());
  EXPECT_TRUE(errorHas(program, "interrupted"));

  // The sum of sin(i) for i below n is sin(n / 2) sin((n - 1) / 2) / sin(1 / 2).
  EXPECT_NEAR(run(100'000).at(0), std::sin(50'000.0) * std::sin(49'999.5) / std::sin(0.5), 1e-4);
}

} // namespace
