// mlir-opt with Luminal's dialects, passes and pipelines.
#include "CommandLine.h"
#include "Overwrites.h"

#include "Luminal/Dialect/Luminal/Source.h"
#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Debug.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace luminal;
using runtime::Error;
using tools::NamedFile;

namespace {

/// The files that passes are to read. MLIR does not tell what their options hold.
std::vector<NamedFile> findDatabases(llvm::ArrayRef<char *> words) {
  llvm::Regex option(R"(tuning-db=("[^"]*"|'[^']*'|\{[^}]*\}|[^ }]*))");
  std::vector<NamedFile> databases;
  llvm::SmallVector<llvm::StringRef> found;
  for (llvm::StringRef word : words)
    for (; option.match(word, &found); word = word.substr(found[0].end() - word.begin()))
      databases.push_back({"the tuning database", found[1].trim("\"'{}").str()});
  return databases;
}

std::string crashReproducerPath() {
  llvm::cl::Option *option =
      llvm::cl::getRegisteredOptions().lookup("mlir-pass-pipeline-crash-reproducer");
  return static_cast<llvm::cl::opt<std::string> *>(option)->getValue();
}

void checkFiles(const std::string &inputPath, const std::string &outputPath,
                const mlir::MlirOptMainConfig &config, std::vector<NamedFile> otherInputs) {
  std::vector<NamedFile> outputs{{"the reproducer", config.getReproducerFilename().str()},
                                 {"the crash reproducer", crashReproducerPath()},
                                 {"the remarks", config.getRemarksOutputFile()}};
  NamedFile program{"the program", inputPath}, output{"the output", outputPath};
  tools::refuseOverwrites(outputs, {program});
  // As with mlir-opt, the result may replace the program. But expected errors count as success,
  // and leave no result.
  if (config.shouldVerifyDiagnostics() || runtime::isStream(outputPath))
    otherInputs.push_back(program);
  otherInputs.push_back({"the IRDL file", config.getIrdlFile().str()});
  outputs.push_back(output);
  tools::refuseOverwrites(outputs, otherInputs);
}

/// Standard output gets each part of a split input as it is done, even if another fails.
int flushStandardOutput(mlir::LogicalResult result) {
  llvm::outs().flush();
  if (std::error_code code = llvm::outs().error()) {
    llvm::outs().clear_error();
    throw Error("cannot write to standard output: ", code.message());
  }
  return mlir::asMainReturnCode(result);
}

int run(int argc, char **argv) {
  llvm::cl::opt<std::string> sourceName(
      "source-name", llvm::cl::desc("What messages call the program; by default its path"));
#ifndef NDEBUG
  // An LLVM without assertions has no such option, even if Luminal is built with them.
  std::optional<llvm::cl::opt<std::string>> debugOnly;
  if (!llvm::cl::getRegisteredOptions().contains("debug-only"))
    debugOnly.emplace("debug-only", llvm::cl::desc("Show the decisions of one DEBUG_TYPE"),
                      llvm::cl::cb<void, const std::string &>([](const std::string &type) {
                        llvm::DebugFlag = true;
                        llvm::setCurrentDebugType(type.c_str());
                      }));
#endif
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  auto [inputPath, outputPath] =
      mlir::registerAndParseCLIOptions(argc, argv, "Luminal's pass driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return flushStandardOutput(mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));
  checkFiles(inputPath, outputPath, config, findDatabases({argv, argv + argc}));

  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = mlir::openInputFile(inputPath, &error);
  if (!input)
    throw Error(error);
  llvm::StringRef name = sourceName.empty() ? input->getBufferIdentifier() : sourceName;
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> source =
      decodeSource({input->getBuffer(), name}, registry);
  if (!source) {
    llvm::errs() << toString(source.takeError()) << "\n";
    return EXIT_FAILURE;
  }
  input = std::move(*source);

  if (outputPath == "-")
    return flushStandardOutput(mlir::MlirOptMain(llvm::outs(), std::move(input), registry, config));
  std::vector<runtime::OutputFile> files{{outputPath}};
  llvm::raw_string_ostream stream(files[0].contents);
  if (llvm::failed(mlir::MlirOptMain(stream, std::move(input), registry, config)))
    return EXIT_FAILURE;
  runtime::writeFiles(files);
  return EXIT_SUCCESS;
}

} // namespace

extern "C" int luminalOptMain(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv, /*InstallPipeSignalExitHandler=*/false);
  return tools::runTool("luminal-opt", [&] { return run(argc, argv); });
}
