// As `llvm::map_to_vector`, but it gives a `std::vector` and needs no LLVM. Internal.
#ifndef LUMINAL_SUPPORT_MAPTOVECTOR_H
#define LUMINAL_SUPPORT_MAPTOVECTOR_H

#include <vector>

namespace luminal {

auto mapToVector(auto &&range, const auto &function) {
  std::vector<std::decay_t<decltype(function(*range.begin()))>> results;
  if constexpr (requires { range.size(); })
    results.reserve(range.size());
  for (auto &&element : range)
    results.push_back(function(element));
  return results;
}

} // namespace luminal

#endif // LUMINAL_SUPPORT_MAPTOVECTOR_H
