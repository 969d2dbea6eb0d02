// An entry is three lines and then its contents:
//
//   luminal cache 1
//   a checksum of the key and of all that follows this line
//   the length of the warnings, which the bundle follows
#include "Cache.h"

#include "Luminal/Runtime/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/stat.h>

using llvm::StringRef;
namespace fs = llvm::sys::fs;

namespace luminal::tools {
namespace {

constexpr llvm::StringLiteral kFirstLine = "luminal cache 1\n";
constexpr uint64_t kMostBytes = uint64_t{1} << 30, kMostEntries = 4096;
constexpr unsigned kMostPercentOfFreeSpace = 10;

std::string checksumOf(StringRef key, StringRef contents) {
  llvm::BLAKE3 hash;
  hash.update(key);
  hash.update(contents);
  return llvm::toHex(hash.final(), true) + "\n";
}

} // namespace

std::optional<Cache> Cache::find() {
  using llvm::sys::Process;
  if (std::optional<std::string> folder = Process::GetEnv("LUMINAL_CACHE_DIR"))
    return folder->empty() ? std::nullopt : std::optional(Cache(*folder));
  // A base that is empty or relative counts as unset.
  if (std::string base = Process::GetEnv("XDG_CACHE_HOME").value_or(""); base.starts_with('/'))
    return Cache(base + "/luminal");
  if (llvm::SmallString<128> home; llvm::sys::path::home_directory(home) && home.starts_with("/"))
    return Cache((home + "/.cache/luminal").str());
  return std::nullopt;
}

/// LLVM prunes only files with this prefix, so the folder's other files are safe.
std::string Cache::pathOf(StringRef key) const { return folder + "/llvmcache-" + key.str(); }

std::optional<CacheEntry> Cache::load(StringRef key) const {
  std::string path = pathOf(key);
  fs::file_status status;
  if (fs::status(path, status) || !fs::is_regular_file(status) ||
      status.getSize() > 2 * kMostCachedBytes)
    return std::nullopt;
  // It is read and not mapped, so that it cannot change once it has been checked.
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  StringRef rest = file ? (*file)->getBuffer() : "";
  size_t length = 0;
  if (!rest.consume_front(kFirstLine) ||
      !rest.consume_front(checksumOf(key, rest.split('\n').second)) ||
      rest.consumeInteger(10, length) || !rest.consume_front("\n"))
    return std::nullopt;
  // Eviction goes by the time of access, which few file systems keep by themselves.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return CacheEntry{rest.take_front(length).str(), rest.substr(length).str()};
}

void Cache::store(StringRef key, StringRef warnings, StringRef bundle) const {
  // Entries hold programs' constants, which are for their owner's eyes.
  if (warnings.size() + bundle.size() > kMostCachedBytes ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  std::string contents = (llvm::Twine(warnings.size()) + "\n" + warnings + bundle).str();
  try {
    using std::filesystem::perms;
    runtime::PendingFile file(pathOf(key), perms::owner_read | perms::owner_write);
    file.append(kFirstLine.str() + checksumOf(key, contents));
    file.append(contents);
    file.commit();
  } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): pruning may make room
  }

  using std::chrono::seconds;
  llvm::pruneCache(folder, {.Interval = seconds(0),
                            .Expiration = seconds(0),
                            .MaxSizePercentageOfAvailableSpace = kMostPercentOfFreeSpace,
                            .MaxSizeBytes = kMostBytes,
                            .MaxSizeFiles = kMostEntries});
}

} // namespace luminal::tools
