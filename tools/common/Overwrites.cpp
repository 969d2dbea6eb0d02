#include "Overwrites.h"

#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"

#include <filesystem>
#include <map>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

namespace luminal::tools {
namespace {

/// A file's device and inode. For one that does not exist yet, its folder's and its name.
using Identity = std::tuple<dev_t, ino_t, std::string>;

/// Nothing for a pipe or a device, which holds nothing to lose, and for a path that leads nowhere.
std::optional<Identity> identify(const std::string &path, int standardStream) {
  struct stat status{};
  if (path.empty())
    return std::nullopt;
  if ((path == "-" ? fstat(standardStream, &status) : stat(path.c_str(), &status)) == 0)
    return S_ISREG(status.st_mode) ? std::optional(Identity{status.st_dev, status.st_ino, ""})
                                   : std::nullopt;
  std::filesystem::path target = runtime::followLinks(path);
  if (path == "-" || stat(target.parent_path().c_str(), &status) != 0)
    return std::nullopt;
  return Identity{status.st_dev, status.st_ino, target.filename()};
}

std::string describe(const NamedFile &file, const char *standardStream) {
  return file.path == "-" ? luminal::concat(file.role, " on standard ", standardStream)
                          : luminal::concat(file.role, " '", file.path, "'");
}

} // namespace

void refuseOverwrites(const std::vector<NamedFile> &outputs, const std::vector<NamedFile> &inputs) {
  std::map<Identity, const NamedFile *> written;
  for (const NamedFile &output : outputs) {
    std::optional<Identity> identity = identify(output.path, STDOUT_FILENO);
    if (!identity)
      continue;
    auto [first, isNew] = written.try_emplace(*identity, &output);
    // What goes to one stream comes one after the other.
    if (!isNew && !(runtime::isStream(output.path) && runtime::isStream(first->second->path)))
      throw runtime::Error("one file is named for two outputs: ",
                           describe(*first->second, "output"), " and ", describe(output, "output"));
  }
  for (const NamedFile &input : inputs)
    if (std::optional<Identity> identity = identify(input.path, STDIN_FILENO);
        identity && written.contains(*identity))
      throw runtime::Error(describe(*written[*identity], "output"), " would overwrite ",
                           describe(input, "input"), "; name another file");
}

} // namespace luminal::tools
