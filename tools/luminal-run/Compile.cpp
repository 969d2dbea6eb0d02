// Gets a bundle, from the file itself or from luminal-compile.
#include "Run.h"

#include "Luminal/Runner/Runner.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "Luminal/Runtime/Process.h"

#include <cerrno>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace luminal::tools {

using namespace runtime;

namespace {

/// A file without a name, so that nothing is left behind however the tool ends.
struct MemoryFile {
  explicit MemoryFile(std::string_view contents) {
    if (descriptor < 0 || !writeAll(descriptor, contents) || lseek(descriptor, 0, SEEK_SET) != 0)
      throw Error("cannot make a file in memory: ", std::strerror(errno));
  }
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile() { close(descriptor); }

  int descriptor = memfd_create("luminal", MFD_CLOEXEC);
};

} // namespace

std::string compile(const Request &request, const std::vector<std::string> &flags) {
  // A pipe cannot be read a second time, so its contents go to the compiler's standard input.
  bool isFile = request.path != "-" && !request.path.starts_with("/dev/std") &&
                std::filesystem::is_regular_file(request.path);
  MemoryFile input(isFile ? std::string_view() : request.program), output("");

  std::vector<std::string> words{installedFile("bin/luminal-compile")};
  for (const auto &[name, flag] : request.given)
    words.push_back(flag);
  words.insert(words.end(), flags.begin(), flags.end());
  if (!request.function.empty())
    words.push_back("--function=" + request.function);
  words.insert(words.end(), {"--", isFile ? request.path : "-"});
  std::optional<int> status = runProcess(words, input.descriptor, output.descriptor);
  if (!status)
    throw Error("'", request.path, "' is not a bundle, and ", words[0],
                " cannot be run to compile it: ", std::strerror(errno));
  if (status != 0)
    throw Diagnostics(""); // The compiler has printed them.
  return readFile(concat("/proc/self/fd/", output.descriptor));
}

Bundle obtainBundle(const Request &request) {
  if (!request.isBundle())
    return readBundle(compile(request), request.path);
  Bundle bundle = readBundle(request.program, displayName(request.path));
  if (!request.given.empty())
    throw Error::at(request.path, "this bundle is already compiled, for ", bundle.chip, " with ",
                    bundle.multiprocessors, " multiprocessors; give ",
                    request.given.begin()->second, " to luminal-compile");
  return bundle;
}

} // namespace luminal::tools
