#ifndef LUMINAL_LIB_TRANSFORMS_GRAPH_LAYOUTS_H
#define LUMINAL_LIB_TRANSFORMS_GRAPH_LAYOUTS_H

#include "Luminal/Dialect/Luminal/Utils.h"

namespace luminal {

/// The images that are read best with their channels last, each with the axis that those have now.
/// There are none unless a matmul reads one.
llvm::MapVector<mlir::Value, int64_t> findImages(mlir::func::FuncOp function,
                                                 const llvm::DenseSet<mlir::Operation *> &fixed);

/// Has the image's users read it through a permutation that puts its channels last. Gives that one.
PermuteOp passChannelsLast(mlir::Value image, int64_t channels);

/// Has the users read a matrix through a pad that makes its rows whole lines. Gives that one, or
/// null if the rows are short, aligned already, or of run-time length.
PadOp passAlignedRows(mlir::Value matrix);

} // namespace luminal

#endif // LUMINAL_LIB_TRANSFORMS_GRAPH_LAYOUTS_H
