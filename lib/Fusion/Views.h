#ifndef LUMINAL_LIB_FUSION_VIEWS_H
#define LUMINAL_LIB_FUSION_VIEWS_H

#include "Graph.h"

namespace luminal::search {

/// The coordinates in its operand of the element that an op which `rearranges` has at `at`.
std::vector<Index> sourceOfView(Graph &graph, const Ranges &ranges, mlir::Operation *view,
                                const std::vector<Index> &at);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_VIEWS_H
