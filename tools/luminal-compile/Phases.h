#ifndef LUMINAL_TOOLS_LUMINAL_COMPILE_PHASES_H
#define LUMINAL_TOOLS_LUMINAL_COMPILE_PHASES_H

#include "mlir/IR/BuiltinOps.h"

namespace luminal::tools {

/// What --luminal-split-phases made, as JSON with a program for each phase. It empties the module.
std::string writePhases(mlir::ModuleOp module);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_LUMINAL_COMPILE_PHASES_H
