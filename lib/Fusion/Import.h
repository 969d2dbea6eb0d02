// Axes, not views: walks back from stored values with an index until it reaches other buffers.
#ifndef LUMINAL_LIB_FUSION_IMPORT_H
#define LUMINAL_LIB_FUSION_IMPORT_H

#include "Graph.h"

namespace luminal::search {

struct Rewritten {
  Kernel kernel;
  /// For each of the kernel's size variables, its place among the graph's numbers.
  std::vector<int> sizes;
  /// The outside rules that made it.
  std::vector<std::string> rules;
};

struct Imported : Rewritten {
  /// The value in each of the kernel's buffers.
  llvm::SmallVector<mlir::Value> buffers;
  /// What the graph's outside rules offer in its place.
  std::vector<Rewritten> rewritten;
  std::vector<Outweighed> outweighed;
};

/// The kernel that stores `roots`, and loads `inputs`. Each root and each reduction has axes of its
/// own. Nothing if the kernel would be too large. `computed` gets the position of each value
/// with each term that computes it.
std::optional<Imported> importKernel(Graph &graph, llvm::ArrayRef<mlir::Value> roots,
                                     llvm::ArrayRef<mlir::Value> inputs,
                                     std::vector<std::pair<int, TermId>> *computed = nullptr);

/// `axes` of `input`, innermost last. If what `input` reads is contiguous along another of them and
/// not along the last, that one moves to the end. `loaded` are the values that the kernel loads.
llvm::SmallVector<int64_t> inMemoryOrder(mlir::Value input, llvm::ArrayRef<int64_t> axes,
                                         llvm::ArrayRef<mlir::Value> loaded);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_IMPORT_H
