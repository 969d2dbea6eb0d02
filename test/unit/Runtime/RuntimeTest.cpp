#include "Luminal/Runtime/Bundle.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Npy.h"
#include "Luminal/Runtime/Safetensors.h"
#include "Luminal/Runtime/Sizes.h"
#include "Luminal/Target/Chip.h"

#include <gtest/gtest.h>

using namespace luminal;
using namespace luminal::runtime;

namespace {

/// One launch of as many blocks as its argument is long, a copy of a constant, and a matmul.
Bundle example() {
  TensorType vector{ElementType::F16, {kDynamicSize}};
  Function function{
      .name = "main", .arguments = {{vector, "a.mlir:1:2"}}, .results = {{vector, {1}}}};
  function.sizes = {{SizeOpcode::Constant}, {SizeOpcode::Dimension}};
  function.constants = {{4, "ab"}};
  function.steps = {Launch{"kernel", 1, std::nullopt, 32, 0, {{Operand::Kind::Result, 0}}},
                    Copy{{Operand::Kind::Constant, 0}, {Operand::Kind::Result, 0}, 0}};
  Operand buffer{Operand::Kind::Argument, 0};
  MatrixOf<SizeId> matrix{ElementType::F16};
  function.steps.emplace_back(
      LibraryCall{{.a = matrix, .b = matrix, .c = matrix}, buffer, buffer, buffer, buffer});
  std::get<Launch>(function.steps[0]).tensorMaps = {
      {.elementBytes = 2, .sizes = {1}, .strides = {0}, .box = {8}}};
  return {.chip = "sm_80",
          .ptx = "text",
          .cubins = {{{"k"}, std::string("\0\1", 2)}},
          .functions = {function}};
}

TensorMap &mapOf(Function &function) { return std::get<Launch>(function.steps[0]).tensorMaps[0]; }

LibraryCall &callOf(Function &function) { return std::get<LibraryCall>(function.steps[2]); }

TEST(Bundle, ReadsWhatWasWritten) {
  std::string bytes = writeBundle(example());
  Bundle bundle = readBundle(bytes, "file");
  EXPECT_EQ(bundle.cubins.at(0).image, example().cubins[0].image);
  EXPECT_EQ(std::get<Launch>(bundle.findFunction("").steps[0]).threads, 32U);
  EXPECT_EQ(writeBundle(bundle), bytes);
}

TEST(Bundle, RefusesEveryTruncationAndEveryFlippedBit) {
  std::string bytes = writeBundle(example());
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(readBundle(bytes.substr(0, at), "file"), Error) << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = bytes;
      changed[at] = static_cast<char>(changed[at] ^ (1 << bit));
      EXPECT_THROW(readBundle(changed, "file"), Error) << at;
    }
  }
  EXPECT_THROW(readBundle(bytes + '\0', "file"), Error);
}

TEST(Bundle, RefusesIndicesOutOfRangeUnderARightChecksum) {
  using Change = void (*)(Function &);
  for (Change change : std::initializer_list<Change>{
           [](Function &f) { f.workspaceBytes = 2; },
           [](Function &f) { f.sizes[1].axis = 1; },
           [](Function &f) { f.sizes[1].value = -1; },
           [](Function &f) { f.sizes[1] = {.opcode = SizeOpcode::Add, .operands = {0, 1}}; },
           [](Function &f) { f.sizes[1].opcode = SizeOpcode::Select; },
           [](Function &f) { f.sizes[0].bits = 0; },
           [](Function &f) { f.results[0].sizes.clear(); },
           [](Function &f) { f.results[0].donor = 1; },
           [](Function &f) { f.constants[0].bytes = 3; },
           [](Function &f) { std::get<Launch>(f.steps[0]).guard = 2; },
           [](Function &f) { std::get<Launch>(f.steps[0]).operands[0].index = 1; },
           [](Function &f) { std::get<Launch>(f.steps[0]).operands[0].kind = Operand::Kind::Size; },
           [](Function &f) { mapOf(f).operand = 1; },
           [](Function &f) { mapOf(f).offset = 2; },
           [](Function &f) { mapOf(f).sizes = {2}; },
           [](Function &f) { mapOf(f).strides = {2}; },
           [](Function &f) { mapOf(f).sizes.clear(); },
           [](Function &f) { mapOf(f).strides.clear(); },
           [](Function &f) { mapOf(f).sizes = mapOf(f).strides = mapOf(f).box = {}; },
           [](Function &f) {
             mapOf(f).sizes = mapOf(f).strides = mapOf(f).box = {1, 1, 1, 1, 1, 1};
           },
           [](Function &f) { callOf(f).matmul.k = 2; },
           [](Function &f) { callOf(f).matmul.b.leading = 2; },
           [](Function &f) { callOf(f).matmul.b.element = ElementType::BF16; },
           [](Function &f) { callOf(f).matmul.c.element = ElementType::F64; },
           [](Function &f) { callOf(f).matmul.c.transposed = true; },
           [](Function &f) { callOf(f).matmul.allowTf32 = true; },
           [](Function &f) { callOf(f).matmul.scratchBytes = -1; },
           [](Function &f) { callOf(f).scratch.index = 1; },
           [](Function &f) { callOf(f).a.kind = Operand::Kind::Size; },
           [](Function &f) { std::get<Copy>(f.steps[1]).source.index = 1; }}) {
    Bundle bundle = example();
    change(bundle.functions[0]);
    EXPECT_THROW(readBundle(writeBundle(bundle), "file"), Error);
  }
}

TEST(Sizes, AProductFitsTheLibrary) {
  Function function = example().functions[0];
  function.steps.erase(function.steps.begin());
  MatmulOf<SizeId> &matmul = std::get<LibraryCall>(function.steps[1]).matmul;
  matmul.batch = matmul.m = matmul.n = matmul.k = 1;
  matmul.a.leading = matmul.b.leading = matmul.c.leading = 1;
  EXPECT_NO_THROW(computeSizes(function, {{INT32_MAX}}));
  EXPECT_THROW(computeSizes(function, {{int64_t{1} << 31}}), Error);
  matmul.b.leading = 0;
  EXPECT_THROW(computeSizes(function, {{1}}), Error);
  EXPECT_NO_THROW(computeSizes(function, {{0}}));
}

TEST(Sizes, AGridHasFewerThanTwoToThe31Blocks) {
  Function function = example().functions[0];
  int64_t limit = int64_t{1} << 31;
  EXPECT_EQ(computeSizes(function, {{limit - 1}}).results[0].bytes(), 2 * (limit - 1));
  EXPECT_THROW(computeSizes(function, {{limit}}), Error);
  EXPECT_THROW(computeSizes(function, {{-1}}), Error);
}

TEST(TensorView, KnowsTheHardwaresLimits) {
  const TensorView largest{.elementBytes = 2,
                           .offset = 8,
                           .rank = 2,
                           .sizes = {64, int64_t{1} << 32},
                           .strides = {1, (int64_t{1} << 39) - 8},
                           .box = {64, 256},
                           .swizzleBytes = 128};
  EXPECT_EQ(largest.findProblem(), "");
  using Change = void (*)(TensorView &);
  for (Change change : std::initializer_list<Change>{
           [](TensorView &v) { v.elementBytes = 0; }, [](TensorView &v) { v.swizzleBytes = 16; },
           [](TensorView &v) { v.offset = 4; }, [](TensorView &v) { v.offset = -8; },
           [](TensorView &v) { ++v.sizes[1]; }, [](TensorView &v) { v.sizes[0] = -1; },
           [](TensorView &v) { v.strides[1] += 8; }, [](TensorView &v) { v.strides[1] = 68; },
           [](TensorView &v) { v.strides[1] = -8; }, [](TensorView &v) { ++v.box[1]; }}) {
    TensorView view = largest;
    change(view);
    EXPECT_NE(view.findProblem(), "");
  }
}

TEST(Npy, RefusesEveryTruncation) {
  std::string bytes = writeNpy({{ElementType::I8, {2, 2}}, "abcd"});
  EXPECT_EQ(readNpy(bytes, "file").data, "abcd");
  EXPECT_EQ(bytes.size() % 64, 4U);
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_THROW(readNpy(bytes.substr(0, length), "file"), Error) << length;
}

TEST(Safetensors, RefusesEveryTruncation) {
  std::string header = R"({"w":{"dtype":"I8","shape":[2,2],"data_offsets":[0,4]}})";
  std::string bytes = static_cast<char>(header.size()) + std::string(7, '\0') + header + "abcd";
  EXPECT_EQ(readSafetensors(bytes, "file").at(0).load().data, "abcd");
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_THROW(readSafetensors(bytes.substr(0, length), "file"), Error) << length;
}

TEST(Chip, AnUnknownDeviceGetsAChipWithTheLeastSharedMemory) {
  auto nameFor = [](int capability) { return findChipForDevice(capability).value_or(Chip{}).name; };
  EXPECT_EQ(nameFor(75), "");
  EXPECT_EQ(nameFor(87), "sm_87");
  EXPECT_EQ(nameFor(88), "sm_86");
  EXPECT_EQ(nameFor(90), "sm_90a");
  EXPECT_EQ(nameFor(130), "sm_121");
}

} // namespace
