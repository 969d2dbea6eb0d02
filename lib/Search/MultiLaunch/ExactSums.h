// An accumulating scatter of f32 whose result does not depend on the order of its atomics.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_EXACTSUMS_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_EXACTSUMS_H

#include "Draft.h"

namespace luminal::search {

/// The form's only store must be such a scatter, with one index.
bool maySumExactly(const Kernel &form);
/// `rows` are the positions that the index chooses from.
std::vector<Kernel> sumExactly(const Kernel &form, const Index &rows);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_EXACTSUMS_H
