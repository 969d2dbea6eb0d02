// Messages from their parts. Internal.
#ifndef LUMINAL_SUPPORT_CONCAT_H
#define LUMINAL_SUPPORT_CONCAT_H

#include <sstream>

namespace luminal {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  static_assert(!(std::is_same_v<Parts, unsigned char> || ...), "it would print as a character");
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::string counted(int64_t count, std::string_view noun) {
  return concat(std::to_string(count), ' ', noun, count == 1 ? "" : "s");
}

} // namespace luminal

#endif // LUMINAL_SUPPORT_CONCAT_H
