// Each kernel's best candidates as programs of their own, for luminal-tune to time. Internal.
#ifndef LUMINAL_SEARCH_CANDIDATES_H
#define LUMINAL_SEARCH_CANDIDATES_H

#include "Luminal/Search/Options.h"
#include "mlir/IR/BuiltinOps.h"

namespace luminal::search {

struct CandidateRequest {
  /// Of each kernel, beside a library's.
  unsigned count = 16;
  /// What every run-time size of an argument is taken to be.
  unsigned dynamicSize = 2048;
};

/// JSON, as docs/tuning.md describes it, for a module that `--luminal-prepare` has left.
mlir::FailureOr<std::string> listCandidates(mlir::ModuleOp module, const Options &options,
                                            const CandidateRequest &request);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_CANDIDATES_H
