// What the fuzzers of the runtime's parsers share.
#ifndef LUMINAL_TEST_FUZZ_FUZZING_H
#define LUMINAL_TEST_FUZZ_FUZZING_H

#include "Luminal/Runtime/Array.h"
#include "Luminal/Runtime/Error.h"

#include <cstdlib>

namespace luminal::runtime {

inline void require(bool condition) {
  if (!condition)
    std::abort();
}

/// Whether `body` ran to its end. An `Error` is how bad input is refused; any other exception is a
/// finding.
bool accepts(const auto &body) {
  try {
    body();
    return true;
  } catch (const Error &) {
    return false;
  }
}

/// The array as each element type that takes it.
inline std::vector<HostTensor> conversionsOf(const Array &array) {
  std::vector<HostTensor> tensors;
  for (const ElementInfo &element : kElementTypes)
    if (accepts([&] { tensors.push_back(convertArray(array, element.type)); }))
      require(std::ssize(tensors.back().data) == tensors.back().type.bytes());
  return tensors;
}

} // namespace luminal::runtime

#endif // LUMINAL_TEST_FUZZ_FUZZING_H
