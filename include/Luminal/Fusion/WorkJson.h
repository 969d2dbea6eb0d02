// Counted work as JSON, in which measurements keep it.
#ifndef LUMINAL_FUSION_WORKJSON_H
#define LUMINAL_FUSION_WORKJSON_H

#include "Luminal/Search/Cost/Work.h"
#include "llvm/Support/JSON.h"

namespace luminal::search {

/// Counts that have their default are left out.
llvm::json::Value toJSON(const Work &work);
llvm::json::Value toJSON(const Scope &scope);

/// These fail on a name that is no count.
bool fromJSON(const llvm::json::Value &json, Work &work, llvm::json::Path path);
bool fromJSON(const llvm::json::Value &json, Scope &scope, llvm::json::Path path);

} // namespace luminal::search

#endif // LUMINAL_FUSION_WORKJSON_H
