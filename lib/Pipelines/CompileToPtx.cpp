// Takes kernels through NVVM, LLVM and ptxas in parts, side by side.
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Luminal/Parallel.h"
#include "Luminal/Dialect/Plan/Memory.h"
#include "Luminal/Pipelines/Pipelines.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

using namespace mlir;

namespace luminal {
namespace {

/// A part holds kernels until it has this many ops. It bounds the memory of LLVM and ptxas, and
/// does not depend on the number of threads, so the output is the same everywhere.
constexpr int kOpsOfPart = 4000;

bool isKernel(Operation *op) {
  return op->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()) ||
         op->hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName());
}

/// Moves the kernels into modules of their own, each with copies of what they refer to.
std::vector<OwningOpRef<gpu::GPUModuleOp>> splitIntoParts(gpu::GPUModuleOp whole) {
  // Kernels that may share a variable stay together.
  bool mayPart = llvm::none_of(whole.getOps<LLVM::GlobalOp>(), [](LLVM::GlobalOp global) {
    return !global.getConstant() && global.getAddrSpace() != plan::kSharedSpace;
  });
  std::vector<SetVector<Operation *>> members(1);
  SymbolTable symbols(whole);
  int ops = 0;
  for (Operation &kernel : whole.getOps()) {
    if (!isKernel(&kernel))
      continue;
    if (mayPart && ops >= kOpsOfPart) {
      members.emplace_back();
      ops = 0;
    }
    SetVector<Operation *> &part = members.back();
    part.insert(&kernel);
    for (size_t next = part.size() - 1; next < part.size(); ++next)
      part[next]->walk([&](Operation *op) {
        ++ops;
        op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
          if (Operation *used = symbols.lookup(name.getAttr()))
            part.insert(used);
        });
      });
  }
  std::vector<OwningOpRef<gpu::GPUModuleOp>> parts;
  for (const SetVector<Operation *> &part : members) {
    Block &body = parts.emplace_back(whole.cloneWithoutRegions())->getBodyRegion().emplaceBlock();
    for (Operation &op : llvm::make_early_inc_range(whole.getOps()))
      if (part.contains(&op) && isKernel(&op))
        op.moveBefore(&body, body.end());
      else if (part.contains(&op))
        body.push_back(op.clone());
  }
  return parts;
}

} // namespace

FailureOr<DeviceCode> compileToPtx(gpu::GPUModuleOp kernels, const Chip &chip, bool assembles) {
  MLIRContext *context = kernels.getContext();
  // Threads may not add to the context.
  DialectRegistry needed;
  createConvertKernelsToNVVM()->getDependentDialects(needed);
  registerGPUDialectTranslation(needed);
  registerLLVMDialectTranslation(needed);
  registerNVVMDialectTranslation(needed);
  context->appendDialectRegistry(needed);
  for (StringRef dialect : needed.getDialectNames())
    context->getOrLoadDialect(dialect);

  DeviceCode code{.entryNames = chooseEntryNames(kernels)};
  std::vector<OwningOpRef<gpu::GPUModuleOp>> parts = splitIntoParts(kernels);
  std::vector<std::string> texts(parts.size()), warnings(parts.size());
  code.cubins.resize(parts.size());
  auto compile = [&](size_t i) -> LogicalResult {
    OwningOpRef<gpu::GPUModuleOp> part = std::move(parts[i]);
    auto passes = PassManager::on<gpu::GPUModuleOp>(context);
    passes.addPass(createConvertKernelsToNVVM());
    FailureOr<std::string> text = failure();
    if (succeeded(passes.run(*part)))
      text = translateToPtx(*part, chip, code.entryNames, i);
    if (failed(text))
      return failure();
    texts[i] = std::move(*text);
    FailureOr<Assembled> assembled =
        assembles ? assemblePtx(texts[i], chip, kernels.getLoc()) : Assembled();
    if (failed(assembled))
      return failure();
    for (auto function : part->getOps<FunctionOpInterface>())
      if (isKernel(function))
        code.cubins[i].kernels.push_back(code.entryNames.lookup(function.getName()));
    code.cubins[i].image = std::move(assembled->cubin);
    warnings[i] = std::move(assembled->warning);
    return success();
  };
  if (failed(runInParallel(context, "generating code", parts.size(), compile)))
    return failure();
  for (const std::string &warning : std::set(warnings.begin(), warnings.end()))
    if (!warning.empty())
      emitWarning(kernels.getLoc(), warning);
  if (llvm::any_of(code.cubins, [](const runtime::Cubin &cubin) { return cubin.image.empty(); }))
    code.cubins.clear();
  code.text = joinPtx(texts);
  return code;
}

} // namespace luminal
