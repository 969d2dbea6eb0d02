// Turns a graph's checks into ordinary values, which the plan reads at its end.
#ifndef LUMINAL_LIB_TRANSFORMS_GRAPH_CHECKS_H
#define LUMINAL_LIB_TRANSFORMS_GRAPH_CHECKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace luminal {

/// Drops each `luminal.check` that cannot fail. The others become reductions, which the search
/// fuses like any others, and a `luminal_plan.check` before the return. So no kernel that computes
/// has to stop halfway. In its place, a write to a donated argument changes nothing once an earlier
/// check has failed.
void lowerChecks(mlir::func::FuncOp function);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_GRAPH_CHECKS_H
