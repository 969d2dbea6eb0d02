// For the fuzzer: legal choices that replace the best ones, where `Options::randomSeed` is set. The
// model's estimates stay true.
#ifndef LUMINAL_LIB_SEARCH_RANDOMCHOICES_H
#define LUMINAL_LIB_SEARCH_RANDOMCHOICES_H

#include "Luminal/Search/Plan.h"

namespace luminal::search {

/// A random schedule that fits. The plan's cycles are a random rank, so that the choices above it
/// are random too.
Plan planLaunchAtRandom(const Kernel &kernel, const Options &options);
/// One of `count` offers, half the time.
std::optional<size_t> pickOfferAtRandom(const Kernel &kernel, const Options &options, size_t count);
/// Into how many parts to split a reduction. Half the time it is 0.
int pickPartsAtRandom(const Kernel &kernel, const Options &options);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_RANDOMCHOICES_H
