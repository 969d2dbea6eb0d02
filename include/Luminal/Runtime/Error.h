// How the runtime and the tools report failure. Internal: the C API turns it into a status.
#ifndef LUMINAL_RUNTIME_ERROR_H
#define LUMINAL_RUNTIME_ERROR_H

#include "Luminal/Support/Concat.h"

#include <stdexcept>
#include <utility>

namespace luminal::runtime {

/// "1 input", "2 inputs".
inline std::string counted(size_t count, const char *noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(const Parts &...parts) : std::runtime_error(concat(parts...)) {}

  /// An error about a place in the user's files, such as "model.mlir:3:8".
  template <typename... Parts>
  static Error at(const std::string &place, const Parts &...parts) {
    Error error(place, place.empty() ? "" : ": error: ", parts...);
    error.placed = !place.empty();
    return error;
  }

  /// Whether `what()` already starts with a place and "error:".
  bool hasPlace() const { return placed; }

private:
  bool placed = false;
};

/// Runs `body`, and gives what it throws this place.
auto reportingAt(const std::string &place, const auto &body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error::at(place, error.what());
  }
}

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_ERROR_H
