// The extensions of one context. They hang on its luminal dialect.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_TABLE_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_TABLE_H

#include "Formula.h"

#include "mlir/IR/DialectInterface.h"

namespace luminal::search {

struct ExtensionTable : mlir::DialectInterface::Base<ExtensionTable> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExtensionTable)
  explicit ExtensionTable(mlir::Dialect *dialect) : Base(dialect) {}

  /// Null if nothing was added.
  static ExtensionTable *find(mlir::MLIRContext *context);

  std::vector<OutsideRule> rules;
  /// Their sources are checked and prepared, and kept as bytecode: ops could outlive their
  /// dialects.
  std::vector<BlockOp> blockOps;
};

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_TABLE_H
