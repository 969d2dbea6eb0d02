// Luminal in someone else's process: contexts share nothing, and threads change nothing.
#include "Host.h"

#include "Luminal/Compiler.h"
#include "Luminal/Pipelines/Registration.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"

#include <fstream>
#include <future>
#include <sstream>

namespace {

std::string example(const std::string &name) {
  std::ostringstream text;
  text << std::ifstream(LUMINAL_EXAMPLES "/" + name + ".mlir").rdbuf();
  return text.str();
}

/// The example's rule applies to it.
constexpr const char *kRoots = R"(!all = tensor<64x64x256xf32>
func.func @main(%x: tensor<64x256xf32>) -> tensor<64x64xf32> {
  %e = luminal.exp2 %x : tensor<64x256xf32>
  %a = luminal.expand %e axes [0, 2] : tensor<64x256xf32> -> !all
  %b = luminal.expand %e axes [1, 2] : tensor<64x256xf32> -> !all
  %p = luminal.mul %a, %b : !all
  %r = luminal.sqrt %p : !all
  %z = luminal.sum_reduce %r axes [2] : !all -> tensor<64x64xf32>
  return %z : tensor<64x64xf32>
})";

TEST(Guest, ThreadingChangesNothing) {
  // With several functions, the pass manager has something to share out.
  std::string program = replaced(example("softmax"), "@main", "@first") +
                        replaced(example("dynamic_sizes"), "@main", "@second") + example("matmul");
  for (const char *options : {"chip=sm_90a sm-count=4", "sm-count=4 megakernel=on"}) {
    Host alone(false);
    std::string bundle = alone.compile(program, options);
    EXPECT_NE(bundle, "") << alone.errors;
    EXPECT_TRUE(Host(true).compile(program, options) == bundle) << options;
  }
}

TEST(Guest, TwoContextsCompileAtOnceAndKeepTheirOwnExtensions) {
  auto work = [](bool isExtended) {
    Host host = isExtended ? Host::withToyExtensions() : Host();
    std::string bundles = host.compile(example("attention"), "chip=sm_90a sm-count=4");
    EXPECT_EQ(host.errors, "");
    bundles += host.compile(kRoots, "sm-count=4 megakernel=on");
    EXPECT_EQ(host.errors, "");
    return std::pair(bundles, host.explanation);
  };
  auto first = std::async(std::launch::async, work, false);
  auto second = std::async(std::launch::async, work, true);
  auto plain = first.get(), extended = second.get();
  EXPECT_HAS(plain.second, "kernel 1");
  EXPECT_LACKS(plain.second, "split-root");
  EXPECT_HAS(extended.second, "rules:           split-root");
  EXPECT_TRUE(work(false) == plain);
  EXPECT_TRUE(work(true) == extended);
}

TEST(Guest, TwoContextsImportAndOutlineAtOnce) {
  auto work = [] {
    return Host().runPasses(R"(func.func @main(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
      %e = tosa.erf %x : (tensor<8x64xf32>) -> tensor<8x64xf32>
      %c = math.cbrt %e : tensor<8x64xf32>
      %t = math.atan %c : tensor<8x64xf32>
      return %t : tensor<8x64xf32>
    })",
                            "convert-tosa-to-luminal,convert-linalg-to-luminal,luminal-to-gpu");
  };
  auto first = std::async(std::launch::async, work), second = std::async(std::launch::async, work);
  std::string printed = first.get();
  EXPECT_HAS(printed, "gpu.launch_func");
  EXPECT_HAS(printed, "math.cbrt");
  EXPECT_LACKS(printed, "math.atan");
  EXPECT_TRUE(second.get() == printed && work() == printed);
}

TEST(Guest, AFailureIsADiagnosticAndTheContextGoesOn) {
  Host host;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  for (auto [program, options, message] :
       {std::tuple(kRoots, "chip=sm_1", "sm_1"),
        {kRoots, "colour=red", "no such option colour"},
        {"", "", "the program has no public function"},
        {"func.func @f() {\n call @f() : () -> ()\n return\n}", "", "\"program\":2:2"}}) {
    EXPECT_EQ(host.compile(program, options), "");
    EXPECT_HAS(host.errors, message);
  }
  EXPECT_NE(host.compile(kRoots), "");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST(Guest, AModuleThatIsNestedTooDeeplyIsRefused) {
  using namespace mlir;
  DialectRegistry registry;
  luminal::registerDialects(registry);
  MLIRContext context(registry);
  std::string errors;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream(errors) << diagnostic.getLocation() << ": " << diagnostic << "\n";
  });
  Location place = FileLineColLoc::get(&context, "model.py", 7, 1), calls = place;
  for (int i = 0; i < 100000; ++i)
    calls = CallSiteLoc::get(place, calls);
  AffineExpr sum = getAffineDimExpr(0, &context);
  for (int i = 1; i < 5000; ++i)
    sum = sum + getAffineDimExpr(i % 2, &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(calls);
  EXPECT_TRUE(failed(luminal::compileToBundle(*module, "")));
  EXPECT_HAS(errors, "\"model.py\":7:1): 'builtin.module' op: its location is nested more than");
  (*module)->setLoc(place);
  (*module)->setAttr("test.map", AffineMapAttr::get(AffineMap::get(2, 0, sum)));
  EXPECT_TRUE(failed(luminal::compileToBundle(*module, "")));
  EXPECT_HAS(errors, "an attribute is nested more than 4096 deep");
}

TEST(Guest, PipelinesGoByNameAndMayBeRegisteredTwice) {
  EXPECT_HAS(Host().runPasses(kRoots, "luminal-to-gpu{chip=sm_80 sm-count=4}"), "gpu.launch_func");
  EXPECT_HAS(Host().runPasses(kRoots, "luminal-to-nvvm{sm-count=4}"), "llvm.func");
}

} // namespace
