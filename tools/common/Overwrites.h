// Keeps a tool from writing over a file that it reads, or twice to one file.
#ifndef LUMINAL_TOOLS_COMMON_OVERWRITES_H
#define LUMINAL_TOOLS_COMMON_OVERWRITES_H

#include <string>
#include <vector>

namespace luminal::tools {

struct NamedFile {
  /// What messages call it, such as "the report".
  const char *role;
  /// Empty if it was not given. "-" is whatever file the standard stream was redirected to.
  std::string path;
};

/// Throws if an output is one of the inputs or another output, by any spelling or link.
void refuseOverwrites(const std::vector<NamedFile> &outputs, const std::vector<NamedFile> &inputs);

} // namespace luminal::tools

#endif // LUMINAL_TOOLS_COMMON_OVERWRITES_H
