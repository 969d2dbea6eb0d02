// --luminal-outline: in a module with foreign code, gathers the luminal ops in marked functions.
#include "Prepare.h"

#include "Luminal/Dialect/Luminal/Graphs.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Dialect/Luminal/Passes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace luminal {
#define GEN_PASS_DEF_LUMINALOUTLINE
#include "Luminal/Dialect/Luminal/Passes.h.inc"
} // namespace luminal

using namespace mlir;
using namespace luminal;
using func::FuncOp;

namespace {

/// `function` and all that it calls, if they all look like graphs. Else nothing.
SetVector<Operation *> findCallees(FuncOp function, SymbolTable &symbols) {
  SetVector<Operation *> found;
  found.insert(function);
  for (size_t next = 0; next < found.size(); ++next) {
    auto each = cast<FuncOp>(found[next]);
    if (!luminal::detail::looksLikeGraph(each))
      return {};
    for (auto call : each.getOps<func::CallOp>())
      found.insert(symbols.lookup(call.getCallee()));
  }
  return found;
}

bool isProgram(ModuleOp module, SymbolTable &symbols) {
  return !module->hasAttr(mixedAttrName) && llvm::all_of(module.getOps(), [&](Operation &op) {
    auto function = dyn_cast<FuncOp>(op);
    return function && (function.isExternal() || luminal::detail::looksLikeGraph(function)) &&
           llvm::none_of(function.getOps<func::CallOp>(), [&](func::CallOp call) {
             return symbols.lookup<FuncOp>(call.getCallee()).isExternal();
           });
  });
}

DenseSet<Attribute> findNamedSymbols(ModuleOp module) {
  DenseSet<Attribute> names;
  module.walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](SymbolRefAttr use) { names.insert(use.getRootReference()); });
  });
  return names;
}

/// A public function that is a program by itself, and that nothing here calls, stays one.
LogicalResult markWholeFunctions(ModuleOp module, SymbolTable &symbols) {
  DenseSet<Attribute> named = findNamedSymbols(module);
  SmallVector<FuncOp> whole;
  SetVector<Operation *> inlined;
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (!function.isPublic() || named.contains(function.getSymNameAttr()))
      continue;
    SetVector<Operation *> callees = findCallees(function, symbols);
    if (llvm::any_of(callees, [](Operation *each) {
          return llvm::any_of(llvm::make_pointer_range(cast<FuncOp>(each).getOps()), isLuminalOp);
        })) {
      whole.push_back(function);
      inlined.insert_range(callees);
    }
  }
  if (failed(luminal::detail::inlineCalls(module, whole)))
    return failure();
  for (FuncOp function : whole)
    function->setAttr(graphAttrName, UnitAttr::get(module.getContext()));
  inlined.remove_if([](Operation *function) { return cast<FuncOp>(function).isPublic(); });
  for (bool erases = !inlined.empty(); erases;) {
    named = findNamedSymbols(module);
    erases = inlined.remove_if([&](Operation *function) {
      bool isUnused = !named.contains(SymbolTable::getSymbolName(function));
      if (isUnused)
        symbols.erase(function);
      return isUnused;
    });
  }
  return success();
}

/// Each luminal op must stand where a call could. MLIR looks up no symbol through an op of an
/// unknown dialect that has one region, since that might be a table of symbols.
LogicalResult checkPlaces(ModuleOp module) {
  WalkResult walk = module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (op != module && op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (!isLuminalOp(op))
      return WalkResult::advance();
    if (op->getParentOp() == module)
      return emitError(op->getLoc()) << op->getName() << " stands outside a function";
    for (Operation *around = op->getParentOp(); around != module; around = around->getParentOp())
      if (!around->getDialect() && around->getNumRegions() == 1)
        return emitError(op->getLoc())
               << op->getName() << " stands in " << around->getName()
               << ", from which MLIR allows no call unless its dialect is registered";
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

struct LuminalOutline : luminal::impl::LuminalOutlineBase<LuminalOutline> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    if (isProgram(module, symbols))
      return markAllAnalysesPreserved();
    if (failed(checkPlaces(module)) || failed(markWholeFunctions(module, symbols)))
      return signalPassFailure();
    module->setAttr(mixedAttrName, UnitAttr::get(&getContext()));
    for (Operation &op : module.getOps())
      if (!op.hasAttr(graphAttrName))
        luminal::detail::outlineIslands(&op, symbols);
  }
};

} // namespace
