// Puts constants in for some terms, and folds what follows from them.
#ifndef LUMINAL_LIB_SEARCH_ALGEBRA_CONSTANTS_H
#define LUMINAL_LIB_SEARCH_ALGEBRA_CONSTANTS_H

#include "Luminal/Kernel/Kernel.h"

namespace luminal::search {

using Replacements = std::map<TermId, TermId>;

/// `id` with the terms in `known` put in, down to the nearest reductions and accesses. `known`
/// gains what is made on the way.
TermId simplified(Kernel &kernel, TermId id, Replacements &known);

/// What a maximum starts from.
TermId lowestOf(Kernel &kernel, ElementType type);
/// The negation of a mask.
TermId inverted(Kernel &kernel, TermId mask);
TermId isMinusInfinity(Kernel &kernel, TermId id);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_ALGEBRA_CONSTANTS_H
