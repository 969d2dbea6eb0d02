#ifndef LUMINAL_SEARCH_INPLACE_H
#define LUMINAL_SEARCH_INPLACE_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// Whether the plan still gives the same if its buffers `read` and `written` are one.
bool mayOverwrite(const Plan &plan, int read, int written, const Options &options);

} // namespace luminal::search

#endif // LUMINAL_SEARCH_INPLACE_H
