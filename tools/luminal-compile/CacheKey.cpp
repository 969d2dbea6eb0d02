// All that a compilation depends on, as one hash.
#include "Cache.h"

#include "Luminal/Fusion/Tuning.h"
#include "Luminal/Target/Identity.h"
#include "Luminal/Target/Ptx.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir;

namespace luminal::tools {
namespace {

class Key {
public:
  /// Each field comes with its length, so that no two lists of fields run together alike.
  template <typename... Fields>
  void add(const Fields &...fields) {
    (addField(fields), ...);
  }

  /// Whatever writes or replaces a file moves its change time, which no one can set back.
  bool addStamp(const std::string &path) {
    struct stat status{};
    bool exists = stat(path.c_str(), &status) == 0;
    add(path, status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
        status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    return exists;
  }

  std::string str() { return llvm::toHex(hash.final(), true); }

private:
  void addField(int64_t number) { hash.update(std::to_string(number) + ";"); }
  void addField(StringRef text) {
    add(text.size());
    hash.update(text);
  }

  llvm::BLAKE3 hash;
};

/// The tool itself and the libraries that it has loaded, LLVM and MLIR among them.
bool addCompiler(Key &key) {
  key.add(compilerIdentity(), LLVM_VERSION_STRING);
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *key) {
        static_cast<Key *>(key)->addStamp(library->dlpi_name);
        return 0;
      },
      &key);
  return key.addStamp("/proc/self/exe");
}

/// The file may be a script that calls the real one, so it is asked for its version too.
bool addPtxas(Key &key) {
  std::string ptxas = findPtxas();
  if (!key.addStamp(ptxas))
    return true;
  SmallString<128> log;
  if (llvm::sys::fs::createTemporaryFile("luminal", "log", log))
    return false;
  llvm::FileRemover remover(log);
  int status = llvm::sys::ExecuteAndWait(ptxas, {ptxas, "--version"}, std::nullopt,
                                         {StringRef(), log.str(), log.str()});
  auto version = llvm::MemoryBuffer::getFile(log);
  if (status < 0 || !version)
    return false;
  key.add(status, (*version)->getBuffer());
  return true;
}

/// Every variable of the project's, so that a new one counts by itself. The emulator's and the
/// cache's own are known not to reach the compiler.
void addEnvironment(Key &key) {
  std::set<StringRef> variables;
  for (char **entry = environ; *entry; ++entry)
    if (StringRef text = *entry; text.starts_with("LUMINAL_") &&
                                 !text.starts_with("LUMINAL_EMULATOR_") &&
                                 !text.starts_with("LUMINAL_CACHE_"))
      variables.insert(text);
  key.add(variables.size());
  for (StringRef variable : variables)
    key.add(variable);
}

/// What the database chooses and rules out, and not its bytes, which change with every result.
bool addTunedRecipes(Key &key, const Flags &flags, MLIRContext &context) {
  // The search reads it again, and reports what is wrong with it.
  ScopedDiagnosticHandler quiet(&context, [&](Diagnostic &diagnostic) {
    key.add(diagnostic.str());
    return success();
  });
  FailureOr<search::TunedKernels> kernels = search::readTuningDatabase(
      flags.compiler.tuningDatabase, flags.target(), UnknownLoc::get(&context));
  if (failed(kernels))
    return false;
  for (const auto &[kernel, tuned] : *kernels) {
    key.add(kernel, tuned.wasTried, tuned.best.has_value(), tuned.failed.size());
    if (const auto &best = tuned.best)
      key.add(best->recipe, best->measured, std::bit_cast<int64_t>(best->microseconds));
    for (const std::string &recipe : tuned.failed)
      key.add(recipe);
  }
  return true;
}

} // namespace

std::optional<std::string> cacheKeyOf(StringRef program, const Flags &flags, MLIRContext &context) {
  if (program.size() > kMostCachedBytes)
    return std::nullopt;
  Key key;
  // The bundle's messages name the program's file.
  key.add(program, flags.sourceName, flags.shaping.size());
  for (const auto &[option, value] : flags.shaping)
    key.add(option, value);
  addEnvironment(key);
  key.addStamp(findLibdevice());
  if (!addCompiler(key) || (flags.emit == "bundle" && !addPtxas(key)) ||
      (!flags.compiler.tuningDatabase.empty() && !addTunedRecipes(key, flags, context)))
    return std::nullopt;
  return key.str();
}

} // namespace luminal::tools
