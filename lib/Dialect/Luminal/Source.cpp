#include "Luminal/Dialect/Luminal/Source.h"

#include "Scan.h"

#include "Luminal/Dialect/Luminal/Depth.h"
#include "Luminal/Dialect/Luminal/Luminal.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;

namespace {

struct Problem {
  std::string message;
  unsigned line = 1, column = 1;
};

Problem problemAt(StringRef text, size_t offset, const Twine &message) {
  StringRef before = text.take_front(offset);
  return {message.str(), static_cast<unsigned>(before.count('\n') + 1),
          static_cast<unsigned>(offset - before.rfind('\n'))};
}

/// Null if there is a problem.
std::unique_ptr<llvm::MemoryBuffer> decode(llvm::MemoryBufferRef file,
                                           const DialectRegistry &registry, Problem &problem) {
  StringRef text = file.getBuffer();
  if (isBytecode(file)) {
    // The copy is aligned as resources need.
    auto copy = llvm::MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier());
    problem = {luminal::scanBytecode(*copy, registry), 0, 0};
    return problem.message.empty() ? std::move(copy) : nullptr;
  }
  // Windows PowerShell's `>` writes UTF-16.
  std::string converted;
  if (ArrayRef<char> bytes(text.data(), text.size()); llvm::hasUTF16ByteOrderMark(bytes)) {
    if (bytes.size() % 2 != 0 || !llvm::convertUTF16ToUTF8String(bytes, converted)) {
      problem = {"the file starts as UTF-16 but does not go on so; save it as UTF-8"};
      return nullptr;
    }
    text = converted;
  }
  text.consume_front("\xEF\xBB\xBF");
  if (text.take_front(2).contains('\0')) {
    problem = {"the file is neither text in UTF-8 nor MLIR bytecode"};
    return nullptr;
  }
  if (std::optional<luminal::TextProblem> found = luminal::scanText(text, luminal::kMostBrackets)) {
    problem = problemAt(text, found->offset, found->message);
    return nullptr;
  }
  return llvm::MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier());
}

} // namespace

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
luminal::decodeSource(llvm::MemoryBufferRef file, const DialectRegistry &registry) {
  Problem problem;
  if (std::unique_ptr<llvm::MemoryBuffer> buffer = decode(file, registry, problem))
    return buffer;
  return llvm::createStringError(file.getBufferIdentifier() + ":" + Twine(problem.line) + ":" +
                                 Twine(problem.column) + ": error: " + problem.message);
}

OwningOpRef<ModuleOp> luminal::parseProgram(llvm::MemoryBufferRef file, llvm::SourceMgr &sources,
                                            MLIRContext &context) {
  Problem problem;
  std::unique_ptr<llvm::MemoryBuffer> buffer = decode(file, context.getDialectRegistry(), problem);
  if (!buffer) {
    emitError(
        FileLineColLoc::get(&context, file.getBufferIdentifier(), problem.line, problem.column),
        problem.message);
    return nullptr;
  }
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

std::string luminal::placeOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return (place.getFilename().getValue() + ":" + Twine(place.getLine()) + ":" +
          Twine(place.getColumn()))
      .str();
}

StringRef luminal::argumentName(FunctionOpInterface function, unsigned index) {
  auto name = function.getArgAttrOfType<StringAttr>(index, nameAttrName);
  return name ? name.getValue() : "";
}
