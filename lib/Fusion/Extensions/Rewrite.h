// What outside rules make of a kernel.
//
// They run before the e-graph, whose extraction counts ops: that would pass over a right side
// that has more ops and is faster, and only the model can tell.
#ifndef LUMINAL_LIB_FUSION_EXTENSIONS_REWRITE_H
#define LUMINAL_LIB_FUSION_EXTENSIONS_REWRITE_H

#include "Import.h"

#include "Luminal/Search/Planner.h"

namespace luminal::search {

/// A kernel for each rule that applies, and one for all of them together. No rule looks into the
/// `fixed` terms.
std::vector<Rewritten> applyOutsideRules(const Kernel &kernel, llvm::ArrayRef<OutsideRule> rules,
                                         const std::set<TermId> &fixed);

/// Makes the fastest of its rewritten kernels the imported one, unless that is as fast.
void takeFastestRewrite(Imported &imported, Planner &planner);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXTENSIONS_REWRITE_H
