// Compiles a program to a bundle, to PTX or to Metal.
#include "Cache.h"
#include "Compile.h"
#include "Manifest.h"
#include "Progress.h"

#include "Luminal/Dialect/Luminal/Source.h"
#include "Luminal/Pipelines/Registration.h"
#include "Luminal/Runner/Report.h"
#include "Luminal/Runtime/Error.h"
#include "Luminal/Runtime/Files.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"

using namespace mlir;
using namespace luminal;
using namespace luminal::tools;
using runtime::Error;
using runtime::OutputFile;

namespace {

/// Writes each diagnostic to a stream as it is printed, and passes it on.
struct DiagnosticRecorder : SourceMgrDiagnosticHandler {
  DiagnosticRecorder(llvm::SourceMgr &sources, MLIRContext &context, raw_ostream &stream)
      : SourceMgrDiagnosticHandler(sources, &context, stream) {
    setHandler([this](Diagnostic &diagnostic) {
      emitDiagnostic(diagnostic);
      return failure();
    });
  }
};

class Compilation {
public:
  Compilation(const Flags &flags, MLIRContext &context)
      : flags(flags), context(context), name(flags.sourceName),
        file(std::make_unique<runtime::MappedFile>(flags.path)) {}

  LogicalResult run() {
    if (runtime::looksLikeBundle(file->bytes()))
      throw Error::at(name, "this is a bundle, which is already compiled; expected a .mlir file");
    if (flags.emitsListing())
      return writeListing();
    std::optional<Cache> cache = flags.given.contains("no-cache") ? std::nullopt : Cache::find();
    std::optional<std::string> key = cache ? currentKey() : std::nullopt;
    // Only a search can be explained.
    if (cache && key && !flags.explains())
      if (std::optional<CacheEntry> entry = cache->load(*key)) {
        llvm::errs() << entry->warnings;
        write(runtime::readBundle(entry->bundle, name));
        return success();
      }

    std::string warnings;
    llvm::raw_string_ostream stream(warnings);
    DiagnosticRecorder recorder(sources, context, stream);
    OwningOpRef<ModuleOp> module = parse();
    if (!key)
      file.reset();
    if (!module)
      return failure();
    FailureOr<runtime::Bundle> bundle = [&] {
      ProgressLine progress(context, flags.progress);
      return compile(*module, flags, flags.explains() ? &explanation : nullptr);
    }();
    if (failed(bundle))
      return failure();

    write(*bundle);
    // A file that changed meanwhile, as a database under tuning does, may have been read either
    // way.
    if (cache && key && currentKey() == key)
      cache->store(*key, warnings, writeBundle(*bundle));
    return success();
  }

private:
  std::optional<std::string> currentKey() { return cacheKeyOf(file->bytes(), flags, context); }

  OwningOpRef<ModuleOp> parse() { return parseProgram({file->bytes(), name}, sources, context); }

  LogicalResult writeListing() {
    OwningOpRef<ModuleOp> module = parse();
    if (!module)
      return failure();
    FailureOr<std::string> listing =
        (flags.emit == "phases" ? listPhases : listCandidates)(*module, flags);
    if (failed(listing))
      return failure();
    runtime::writeFiles({{flags.output, std::move(*listing)}});
    return success();
  }

  std::string drawPage() const {
    if (flags.chosenValue.empty())
      return writePage(explanation, name, std::nullopt);
    std::optional<search::ChosenValue> chosen = findValue(explanation, flags.chosenValue);
    if (!chosen)
      throw Error("--explain-value is '", flags.chosenValue,
                  "', but no value of the graph has that name or line; values that are unused, "
                  "folded or equal to an earlier one are gone before the search");
    return writePage(explanation, name, chosen);
  }

  std::string writeReport(const runtime::Bundle &bundle) const {
    const runtime::Function &function = bundle.findFunction(flags.function);
    runtime::RunRecord call;
    if (flags.shapes)
      call.sizes = std::make_shared<runtime::CallSizes>(computeSizes(function, *flags.shapes));
    return runtime::writeReport(&bundle, function, call);
  }

  void write(const runtime::Bundle &bundle) const {
    std::vector<OutputFile> files;
    if (!flags.output.empty())
      files.push_back({flags.output, flags.emit == "bundle"   ? writeBundle(bundle)
                                     : flags.emit == "report" ? writeReport(bundle)
                                                              : bundle.ptx});
    if (!flags.manifest.empty())
      files.push_back({flags.manifest, writeManifest(bundle)});
    if (!flags.report.empty())
      files.push_back({flags.report, writeReport(bundle)});
    if (!flags.page.empty())
      files.push_back({flags.page, drawPage()});
    if (!flags.counts.empty())
      files.push_back({flags.counts, writeCounts(explanation)});
    runtime::writeFiles(files);
    if (flags.explainsInText)
      llvm::errs() << writeText(explanation);
  }

  const Flags &flags;
  MLIRContext &context;
  std::string name;
  std::unique_ptr<runtime::MappedFile> file;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics{sources, &context};
  search::Explanation explanation{&sources, !flags.page.empty()};
};

int run(int argc, char **argv) {
  std::optional<Flags> flags = parseFlags(argc, argv);
  if (!flags)
    return EXIT_SUCCESS;
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  return succeeded(Compilation(*flags, context).run()) ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace

extern "C" int luminalCompileMain(int argc, char **argv) {
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  // LLVM has only process-wide switches for these, which are for a tool to set and not for a
  // library. 32-bit shared-memory addresses save registers and fold into their loads. GVN's search
  // for repeated loads takes up to a quarter of the time, and a tile is loaded once anyway.
  const char *llvmArguments[] = {argv[0], "--nvptx-short-ptr", "--enable-gvn-memdep=false"};
  llvm::cl::ParseCommandLineOptions(std::size(llvmArguments), llvmArguments, "", &llvm::nulls());
  return runTool("luminal-compile", [&] { return run(argc, argv); });
}
