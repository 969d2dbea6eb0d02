// The parts of an explanation, and the phrases that its text, remarks and page share.
#ifndef LUMINAL_LIB_FUSION_EXPLAIN_PARTS_H
#define LUMINAL_LIB_FUSION_EXPLAIN_PARTS_H

#include "Explain.h"

#include "Luminal/Fusion/Explanation.h"
#include "Luminal/Support/Concat.h"

namespace luminal::search {

/// `sources` may be null.
ExplainedValue explainValue(mlir::Value value, const llvm::SourceMgr *sources);

/// Fills in the rules, the launches and the cost.
void explainPlan(const Plan &plan, const Options &options, ExplainedKernel &kernel);

/// Fills in the refused rules and, for a page, the e-graph. Gives the class of each imported term.
/// `nameOf` gives the name of the value that an imported term computes, or nothing.
std::map<TermId, int> explainAlgebra(const Decision &decision, bool isForPage,
                                     llvm::function_ref<std::string(TermId)> nameOf,
                                     ExplainedKernel &kernel);

void emitRemarks(const ExplainedFunction &function);

/// "12,345".
std::string withCommas(double number);
/// To six digits.
std::string describeReal(double number);
/// "model.mlir:3:8, from model.mlir:20:9" for a value of a function that line 20 calls.
std::string describePlace(const ExplainedValue &value);
/// "%y : 4x8xf32, %z : 4xf32".
std::string describeStores(const ExplainedFunction &function, const ExplainedGroup &group);
/// "%y (line 3)".
std::string mention(const ExplainedValue &value);
/// Where a kernel's groups are, as "lines 30, 61, 92".
std::string describeRepeats(const ExplainedFunction &function, const ExplainedKernel &kernel);
/// A whole sentence, with the reason.
std::string describeFusion(const ExplainedFunction &function, const MissedFusion &fusion);
/// The value at whose place a kernel is told.
const ExplainedValue &headOf(const ExplainedFunction &function, const ExplainedKernel &kernel);

/// See `ExplainedLaunch::counts`.
llvm::json::Value explainCounts(const Launch &launch, const Options &options);

} // namespace luminal::search

#endif // LUMINAL_LIB_FUSION_EXPLAIN_PARTS_H
