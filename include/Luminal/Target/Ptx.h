// From kernels in the llvm and nvvm dialects to PTX, and on to a cubin.
#ifndef LUMINAL_TARGET_PTX_H
#define LUMINAL_TARGET_PTX_H

#include "Luminal/Runtime/Bundle.h"
#include "Luminal/Target/Chip.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringMap.h"

namespace luminal {

struct DeviceCode {
  /// PTX or Metal.
  std::string text;
  /// Each kernel's name in the text, which allows fewer characters than a symbol does.
  llvm::StringMap<std::string> entryNames;
  std::vector<runtime::Cubin> cubins;
};

llvm::StringMap<std::string> chooseEntryNames(mlir::gpu::GPUModuleOp kernels);

/// Optimises and compiles the kernels, in a context that has the translations to LLVM IR. A
/// multiply and an add are never fused. libdevice is needed only if a kernel calls it;
/// LUMINAL_LIBDEVICE in the environment overrides the build's. What is not a kernel gets a name
/// that no other `part` has.
mlir::FailureOr<std::string> translateToPtx(mlir::gpu::GPUModuleOp kernels, const Chip &chip,
                                            const llvm::StringMap<std::string> &entryNames,
                                            size_t part);
/// One module of PTX from its parts.
std::string joinPtx(llvm::ArrayRef<std::string> parts);

struct Assembled {
  /// Empty if there is no ptxas that knows the chip.
  std::string cubin, warning;
};
/// LUMINAL_PTXAS in the environment overrides the build's; set to nothing, it turns assembling off.
mlir::FailureOr<Assembled> assemblePtx(llvm::StringRef ptx, const Chip &chip,
                                       mlir::Location location);

/// The files that these would use. Each path is empty if there is none.
std::string findLibdevice();
std::string findPtxas();

} // namespace luminal

#endif // LUMINAL_TARGET_PTX_H
