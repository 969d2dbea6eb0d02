// The file around the kernels' bodies: its heading, and each kernel's name and parameters.
#include "Luminal/Target/Metal.h"

#include "Printer.h"

#include "Luminal/Dialect/Luminal/Source.h"
#include "Luminal/Dialect/Plan/Plan.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace luminal {
namespace {

using namespace metal;

constexpr StringLiteral kHeading =
    R"(// Written by Luminal for Metal 3.2 or later, on a GPU with SIMD groups of 32 threads.
// Its manifest says how to launch these kernels. Integers are unsigned so that they wrap.
#include <metal_stdlib>
using namespace metal;

// The kernels rely on infinities and NaN, and on products that are rounded unless they say fma.
#pragma METAL fp math_mode(safe)
#pragma METAL fp contract(off)
)";

/// No keyword, function or macro of Metal's starts in lower case and ends in a number after '_'.
std::string identifierOf(StringRef symbol, size_t number) {
  std::string stem = symbol.rsplit('_').first.str();
  std::ranges::replace_if(stem, [](char c) { return !llvm::isAlnum(c); }, '_');
  if (stem.empty() || !llvm::isLower(stem[0]))
    stem.insert(0, "kernel_");
  return stem + "_" + std::to_string(number);
}

FailureOr<std::string> printKernel(gpu::GPUFuncOp function, plan::LaunchOp launch,
                                   const std::string &name, const Chip &chip,
                                   std::set<llvm::StringRef> &helpers) {
  if (!launch.getTensorMaps().empty())
    return launch.emitError("Metal has no tensor maps");
  Printer printer(helpers);
  SmallVector<std::string> parameters;
  std::map<StringRef, int> counts;
  SmallVector<Value> operands = launch.getKernelOperands();
  for (auto [parameter, operand] : llvm::zip(function.getArguments(), operands)) {
    if (operand.getType().isIndex()) {
      printer.bindSize(parameter, llvm::formatv("sizes[{0}]", counts["sizes"]++));
      continue;
    }
    Type element = getElementTypeOrSelf(operand);
    element = element.isInteger(1) ? IntegerType::get(function.getContext(), 8) : element;
    if (nameOf(element).empty())
      return emitError(operand.getLoc(), "Metal has no ") << element;
    bool isInput = parameter.getArgNumber() < operands.size() - launch.getOutputs().size();
    StringRef role = isInput ? "in" : "out";
    Buffer buffer{role.str() + std::to_string(counts[role]++),
                  (isInput ? "const device " : "device ") + nameOf(element), element};
    printer.bindBuffer(parameter, buffer);
    parameters.push_back(llvm::formatv("{0} *{1} [[buffer({2})]]", buffer.qualifiedElement,
                                       buffer.name, parameters.size()));
  }
  if (counts.contains("sizes"))
    parameters.push_back(llvm::formatv("constant ulong *sizes [[buffer({0})]]", parameters.size()));
  if (std::ssize(parameters) > chip.mostBuffers)
    return launch.emitError("a kernel needs ")
           << parameters.size() << " buffers, but Metal binds at most " << chip.mostBuffers;
  if (launch.getSharedBytes() > 0)
    parameters.push_back("threadgroup uchar *shared [[threadgroup(0)]]");
  parameters.append({"uint group [[threadgroup_position_in_grid]]",
                     "uint simd_group [[simdgroup_index_in_threadgroup]]",
                     "uint lane [[thread_index_in_simdgroup]]"});
  FailureOr<std::string> body = std::move(printer).printBody(function);
  if (failed(body))
    return failure();

  std::string text = "\n";
  llvm::raw_string_ostream out(text);
  if (std::string place = placeOf(function.getLoc()); !place.empty()) {
    llvm::printEscapedString(place, out << "// ");
    out << '\n';
  }
  out << "[[max_total_threads_per_threadgroup(" << launch.getThreads() << ")]]\nkernel void "
      << name << "(\n    " << llvm::join(parameters, ",\n    ") << ") {\n"
      << *body << "}\n";
  return text;
}

} // namespace

FailureOr<DeviceCode> translateToMetal(gpu::GPUModuleOp kernels, const Chip &chip) {
  // Only a launch knows the types of the elements behind a kernel's pointers.
  DenseMap<StringAttr, plan::LaunchOp> launches;
  WalkResult walk = kernels->getParentOp()->walk([&](Operation *op) -> WalkResult {
    if (isa<plan::MegakernelOp, plan::CublasOp>(op))
      return op->emitError("Metal cannot ")
             << (isa<plan::CublasOp>(op) ? "call cuBLASLt" : "run a megakernel");
    if (auto launch = dyn_cast<plan::LaunchOp>(op))
      launches.try_emplace(launch.getKernel().getLeafReference(), launch);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();

  DeviceCode metal{kHeading.str()};
  std::set<llvm::StringRef> helpers;
  std::string bodies;
  for (auto [number, function] : llvm::enumerate(kernels.getOps<gpu::GPUFuncOp>())) {
    plan::LaunchOp launch = launches.lookup(function.getNameAttr());
    if (!launch)
      continue;
    std::string name = identifierOf(function.getName(), number);
    FailureOr<std::string> text = printKernel(function, launch, name, chip, helpers);
    if (failed(text))
      return failure();
    metal.entryNames[function.getName()] = name;
    bodies += *text;
  }
  metal.text += llvm::join(helpers, "");
  metal.text += bodies;
  return metal;
}

} // namespace luminal
