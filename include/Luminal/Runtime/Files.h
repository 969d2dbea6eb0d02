// Reading files, and writing them whole or not at all. The path "-" is a standard stream. Internal.
#ifndef LUMINAL_RUNTIME_FILES_H
#define LUMINAL_RUNTIME_FILES_H

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace luminal::runtime {

std::string readFile(const std::string &path);

/// A file's bytes, of which only those that are used are read, unless it is a pipe.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping.empty() ? std::string_view(copy) : mapping; }

private:
  std::string_view mapping;
  std::string copy;
};

/// What messages call the file at this path.
inline std::string displayName(const std::string &path) { return path == "-" ? "<stdin>" : path; }

/// Writes every byte to an open file. Returns false, with errno set, if it cannot.
bool writeAll(int descriptor, std::string_view bytes);

/// Whether the path names something that is written as it is and cannot be replaced: a pipe, a
/// device, or a file that this process has open, as `/dev/stdout` does.
bool isStream(const std::string &path);

/// The absolute path that writing to this one creates or replaces. It need not exist.
std::filesystem::path followLinks(const std::string &path);

/// A file that has no name until it is whole, so that no way of ending the process leaves a part.
/// A file system that has no such files, as NFS, gets a hidden one, and a later write to that
/// folder removes those that were abandoned. All errors are thrown as `std::system_error`.
class PendingFile {
public:
  PendingFile(std::filesystem::path target, std::filesystem::perms permissions);
  PendingFile(const PendingFile &) = delete;
  PendingFile &operator=(const PendingFile &) = delete;
  ~PendingFile();

  /// Sets the permissions, whatever the umask is.
  void setPermissions(std::filesystem::perms permissions) const;
  void append(std::string_view bytes) const;
  /// Puts it in the target's place at once.
  void commit();

private:
  std::filesystem::path target, hiddenName;
  int descriptor;
};

struct OutputFile {
  std::string path, contents;
};

/// No file is replaced until all are written. One that is replaced keeps its permissions.
void writeFiles(const std::vector<OutputFile> &files);

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_FILES_H
