#include "Luminal/Target/Ptx.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

static std::string contentsOf(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

/// Given no time for a source file, or 0, ptxas puts the one on disk into the cubin.
static void writeWithFixedTimes(llvm::raw_ostream &stream, StringRef ptx) {
  for (StringRef line : llvm::split(ptx.rtrim('\n'), '\n'))
    stream << line << (line.starts_with("\t.file\t") ? ", 1, 0\n" : "\n");
}

std::string luminal::findPtxas() {
  std::optional<std::string> chosen = llvm::sys::Process::GetEnv("LUMINAL_PTXAS");
  std::string ptxas = chosen.value_or(LUMINAL_PTXAS);
  if (ptxas.empty() || (!chosen && !fs::can_execute(ptxas)))
    return "";
  auto onPath = llvm::sys::findProgramByName(ptxas);
  return onPath ? *onPath : ptxas;
}

FailureOr<luminal::Assembled> luminal::assemblePtx(StringRef ptx, const Chip &chip,
                                                   Location location) {
  std::string ptxas = findPtxas();
  if (!ptx.contains(".entry") || ptxas.empty())
    return Assembled();

  SmallString<128> folder;
  if (std::error_code problem = fs::createUniqueDirectory("luminal", folder))
    return emitError(location, "cannot make a temporary folder for ptxas: ") << problem.message();
  llvm::scope_exit cleanUp([&] { std::ignore = fs::remove_directories(folder); });
  std::string source = (folder + "/kernels.ptx").str(), cubin = (folder + "/kernels.cubin").str(),
              logPath = (folder + "/log").str();
  if (llvm::Error problem = llvm::writeToOutput(source, [&](llvm::raw_ostream &stream) {
        writeWithFixedTimes(stream, ptx);
        return llvm::Error::success();
      }))
    return emitError(location, "cannot write the PTX for ptxas: ") << toString(std::move(problem));

  std::string architecture = "-arch=" + std::string(chip.name), problem;
  auto assemble = [&](StringRef level) {
    return llvm::sys::ExecuteAndWait(
        ptxas, {ptxas, architecture, source, "-o", cubin, "-lineinfo", level}, std::nullopt,
        {StringRef(), StringRef(logPath), StringRef(logPath)}, 0, 0, &problem);
  };
  int status = assemble("-O3");
  // ptxas 12.9 crashes while it optimises some `wgmma` loops that run out of registers.
  for (const char *level : {"-O1", "-O0"})
    if (constexpr int kCrashed = -2;
        status == kCrashed && StringRef(problem).contains("Segmentation"))
      if (status = assemble(level); status == 0)
        return Assembled{contentsOf(cubin),
                         ptxas + " crashed, so some kernels were assembled with " + level +
                             " and may be slower; a newer ptxas in LUMINAL_PTXAS may not crash"};
  if (status == 0)
    return Assembled{contentsOf(cubin)};
  if (status < 0)
    return emitError(location, "cannot run ptxas at '") << ptxas << "': " << problem;
  std::string log = StringRef(contentsOf(logPath)).trim().str();
  if (StringRef(log).contains("gpu-name") || StringRef(log).contains("Unsupported .version"))
    return Assembled{"", ptxas + " is too old for " + std::string(chip.name) +
                             ", so the bundle has PTX only"};
  return emitError(location, "ptxas rejected the kernels:\n") << log;
}
