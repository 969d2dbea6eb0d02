#include "Lines.h"

#include "llvm/BinaryFormat/Dwarf.h"

using namespace mlir;
using namespace mlir::LLVM;

/// PTX is ASCII, and ptxas takes no escapes in a file's name.
static DIFileAttr fileOf(FileLineColLoc place) {
  std::string name = place.getFilename().str();
  std::ranges::replace_if(
      name, [](char c) { return !llvm::isPrint(c) || c == '"' || c == '\\'; }, '?');
  return DIFileAttr::get(place.getContext(), name.empty() ? "?" : name, "");
}

void luminal::keepLines(gpu::GPUModuleOp kernels) {
  MLIRContext *context = kernels.getContext();
  auto distinct = [&] { return DistinctAttr::create(UnitAttr::get(context)); };
  DICompileUnitAttr unit;
  for (auto function : kernels.getOps<LLVMFuncOp>()) {
    auto start = function.getLoc()->findInstanceOf<FileLineColLoc>();
    if (function.isExternal() || !start ||
        function.getLoc()->findInstanceOf<FusedLocWith<DISubprogramAttr>>())
      continue;
    DIFileAttr file = fileOf(start);
    if (!unit)
      unit = DICompileUnitAttr::get(distinct(), llvm::dwarf::DW_LANG_C, file,
                                    StringAttr::get(context, "Luminal"), /*isOptimized=*/true,
                                    DIEmissionKind::DebugDirectivesOnly);
    auto scope = DISubprogramAttr::get(
        context, distinct(), unit, file, StringAttr::get(context, "kernel"), StringAttr(), file,
        start.getLine(), start.getLine(),
        DISubprogramFlags::Definition | DISubprogramFlags::Optimized,
        DISubroutineTypeAttr::get(context, llvm::dwarf::DW_CC_normal, {}), {}, {});
    // An op that came through calls gets the innermost place, and one without any the kernel's.
    DenseMap<Location, LocationAttr> scoped;
    function.getBody().walk([&](Operation *op) {
      LocationAttr &known = scoped[op->getLoc()];
      if (!known) {
        auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
        place = place ? place : start;
        known = FusedLoc::get(context, {place},
                              DILexicalBlockFileAttr::get(context, scope, fileOf(place), 0));
      }
      op->setLoc(known);
    });
    function->setLoc(FusedLoc::get(context, {start}, scope));
  }
}
