// Reads what luminal-tune found. Internal.
#ifndef LUMINAL_SEARCH_DATABASE_H
#define LUMINAL_SEARCH_DATABASE_H

#include "Luminal/Search/Options.h"
#include "mlir/IR/Location.h"

namespace luminal::search {

/// Each kernel that has a best recipe or a failed one, for this chip and this compiler.
mlir::FailureOr<TunedKernels> readTuningDatabase(const std::string &path, const Chip &chip,
                                                 mlir::Location loc);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_DATABASE_H
