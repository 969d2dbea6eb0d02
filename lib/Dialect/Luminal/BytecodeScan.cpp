// Only a reader can tell how deep bytecode is, so the file is read once on trial.
#include "Scan.h"

#include "Luminal/Dialect/Luminal/Depth.h"
#include "Luminal/Dialect/Luminal/Source.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/thread.h"

using namespace mlir;

namespace luminal {
namespace {

/// Bytecode holds affine maps and sets as text that ends with a zero, and may bracket each
/// operator.
std::string scanAffineText(StringRef bytes) {
  for (size_t at = 0; (at = bytes.find("affine_", at)) != StringRef::npos;) {
    StringRef text = bytes.slice(at, bytes.find('\0', at));
    if (text.starts_with("affine_map<") || text.starts_with("affine_set<"))
      if (std::optional<TextProblem> found = scanText(text, kMostDepth))
        return found->message;
    at += text.size();
  }
  return "";
}

/// MLIR puts off an attribute or type whose parts are deep, and then retries the whole chain for
/// every few links. That takes minutes for a long chain, and for ever if a damaged one is a cycle.
/// The entries that are put off in a row are about as many as the chain is long.
class ChainWatch {
public:
  ChainWatch(MLIRContext &context, BytecodeReaderConfig &config) {
    const auto *builtin =
        context.getLoadedDialect("builtin")->getRegisteredInterface<BytecodeDialectInterface>();
    config.attachAttributeCallback(
        [this, builtin](DialectBytecodeReader &reader, StringRef dialect, Attribute &entry) {
          return watch(dialect, [&] { return entry = builtin->readAttribute(reader); });
        });
    config.attachTypeCallback(
        [this, builtin](DialectBytecodeReader &reader, StringRef dialect, Type &entry) {
          return watch(dialect, [&] { return entry = builtin->readType(reader); });
        });
  }

  bool hasGivenUp() const { return putOff > 2 * kMostDepth; }

private:
  /// Success without an entry leaves it to its dialect.
  LogicalResult watch(StringRef dialect, const auto &read) {
    if (dialect != "builtin" || hasGivenUp())
      return failure(hasGivenUp());
    bool isRead = static_cast<bool>(read());
    putOff = isRead ? 0 : putOff + 1;
    return success(isRead);
  }

  unsigned putOff = 0;
};

std::string readOnTrial(llvm::MemoryBufferRef file, const DialectRegistry &registry) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) { return success(); });
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  ChainWatch chains(context, config.getBytecodeReaderConfig());
  Block top;
  if (failed(readBytecodeFile(file, &top, config)) && chains.hasGivenUp())
    return "a location, attribute or type is nested more than " + std::to_string(kMostDepth) +
           " deep";
  for (Operation &op : top)
    if (std::optional<TooDeep> found = findTooDeep(&op)) {
      std::string place = placeOf(found->place);
      // Destroying them from the outside would visit each op once for every region around it.
      top.dropAllReferences();
      top.walk([](Operation *inner) { inner->erase(); });
      return found->message + (place.empty() ? "" : "; it is from " + place);
    }
  return "";
}

} // namespace

std::string scanBytecode(llvm::MemoryBufferRef file, const DialectRegistry &registry) {
  std::string problem = scanAffineText(file.getBuffer());
  if (!problem.empty())
    return problem;
  // MLIR recurses over regions, so the stack has room for a level in every byte. Only the pages
  // that are touched take memory.
  constexpr size_t kLeastStack = 8 << 20, kMostStack = 256 << 20, kStackPerByte = 1024;
  std::optional<unsigned> stack =
      std::min(kLeastStack + kStackPerByte * file.getBufferSize(), kMostStack);
  llvm::thread(stack, [&] { problem = readOnTrial(file, registry); }).join();
  return problem;
}

} // namespace luminal
