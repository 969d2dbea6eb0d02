// What luminal-compile does with a module. A failure comes after a diagnostic; other faults throw.
#ifndef LUMINAL_TOOLS_LUMINAL_COMPILE_COMPILE_H
#define LUMINAL_TOOLS_LUMINAL_COMPILE_COMPILE_H

#include "Flags.h"

#include "Luminal/Fusion/Explanation.h"
#include "Luminal/Runtime/Bundle.h"

namespace luminal::tools {

/// Fills `explanation` if there is one.
mlir::FailureOr<runtime::Bundle> compile(mlir::ModuleOp module, Flags flags,
                                         search::Explanation *explanation);

mlir::FailureOr<std::string> listCandidates(mlir::ModuleOp module, Flags flags);

/// The JSON of --emit=phases.
mlir::FailureOr<std::string> listPhases(mlir::ModuleOp module, Flags flags);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_LUMINAL_COMPILE_COMPILE_H
