// The `luminal_plan` dialect: launches, and the buffers that they work on.
#ifndef LUMINAL_DIALECT_PLAN_PLAN_H
#define LUMINAL_DIALECT_PLAN_PLAN_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Luminal/Dialect/Plan/PlanDialect.h.inc"

namespace luminal::plan {

/// A view of one of a launch's buffers, for the tensor memory accelerator. Its parameter of the
/// gpu.func has `llvm.byval` and `llvm.align`, but not `nvvm.grid_constant`, which upstream refuses
/// there: --convert-luminal-kernels-to-nvvm adds it.
struct TensorMap {
  /// The buffer's position among `ins` and then `outs`.
  unsigned operand;
  /// Indices that count elements, innermost axis first. `strides[0]` is ignored.
  mlir::Value offset;
  llvm::SmallVector<mlir::Value> sizes, strides;
  llvm::SmallVector<int64_t> box;
  /// 0, 32, 64 or 128.
  int64_t swizzleBytes;
  bool roundsToTf32 = false;
  std::vector<int64_t> walks = {};
};

} // namespace luminal::plan

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Plan/PlanAttrs.h.inc"

#define GET_OP_CLASSES
#include "Luminal/Dialect/Plan/PlanOps.h.inc"

namespace luminal::plan {

/// What a block function takes after its launch's operands.
constexpr unsigned kTaskParameters = 4;

/// The bytes that one element takes on the device. An `i1` takes one.
int64_t elementBytes(mlir::ShapedType type);

} // namespace luminal::plan

#endif // LUMINAL_DIALECT_PLAN_PLAN_H
