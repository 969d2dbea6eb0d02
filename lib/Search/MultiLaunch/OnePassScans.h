// Scans that read each element once.
#ifndef LUMINAL_LIB_SEARCH_MULTILAUNCH_ONEPASSSCANS_H
#define LUMINAL_LIB_SEARCH_MULTILAUNCH_ONEPASSSCANS_H

#include "LookBack.h"
#include "PrefixMasks.h"

namespace luminal::search {

/// Without a `shape`, a block walks along its rows and carries their totals from tile to tile. With
/// one, the tiles are blocks that look back. Nothing if some scans run forwards and others
/// backwards.
std::optional<std::vector<Kernel>> scanInOnePass(const Kernel &form, const std::vector<Scan> &scans,
                                                 int axis, std::optional<LookBack::Shape> shape);

} // namespace luminal::search

#endif // LUMINAL_LIB_SEARCH_MULTILAUNCH_ONEPASSSCANS_H
