// A value as its user knows it: by its name and its place in the program's text.
#include "Parts.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace luminal::search {
namespace {

/// A line may hold a constant of any length.
constexpr size_t kLongestExcerpt = 160;

bool isNameCharacter(char c) { return llvm::isAlnum(c) || StringRef("_.$-").contains(c); }

/// The parser drops names. An argument's place is its name's, and an op's is just after `%name =`.
StringRef nameAt(StringRef text, size_t offset) {
  if (text[offset] != '%') {
    StringRef before = text.take_front(offset).rtrim();
    if (!before.consume_back("="))
      return {};
    before = before.rtrim();
    offset = before.size();
    while (offset > 0 && (isNameCharacter(before[offset - 1]) || before[offset - 1] == ':'))
      --offset;
    if (offset == 0 || text[offset - 1] != '%')
      return {};
    --offset;
  }
  return text.substr(offset, 1 + text.drop_front(offset + 1).take_while(isNameCharacter).size());
}

SourcePlace lookUp(FileLineColLoc location, const llvm::SourceMgr *sources) {
  if (!sources || sources->getNumBuffers() == 0 || location.getColumn() == 0)
    return {location};
  const llvm::MemoryBuffer &file = *sources->getMemoryBuffer(sources->getMainFileID());
  if (isBytecode(file) || location.getFilename() != file.getBufferIdentifier())
    return {location};
  const char *line =
      sources->getBufferInfo(sources->getMainFileID()).getPointerForLineNumber(location.getLine());
  if (!line)
    return {location};
  size_t start = line - file.getBufferStart(), offset = start + location.getColumn() - 1;
  if (offset >= file.getBufferSize())
    return {location};
  StringRef name = nameAt(file.getBuffer(), offset);
  // The name may be far along its line, as a late argument's is.
  const char *first = name.empty() ? file.getBufferStart() + offset : name.data();
  return {location, name,
          file.getBuffer()
              .substr(first - file.getBufferStart(), kLongestExcerpt)
              .take_until([](char c) { return c == '\n' || c == '\r'; })};
}

void appendPlaces(Location location, const llvm::SourceMgr *sources,
                  std::vector<SourcePlace> &places) {
  while (auto call = dyn_cast<CallSiteLoc>(location)) {
    appendPlaces(call.getCallee(), sources, places);
    location = call.getCaller();
  }
  if (auto place = location->findInstanceOf<FileLineColLoc>())
    places.push_back(lookUp(place, sources));
}

std::string describeNumber(Value value) {
  SplatElementsAttr splat;
  if (!matchPattern(value, m_Constant(&splat)))
    return "";
  if (splat.getElementType().isInteger(1))
    return splat.getSplatValue<bool>() ? "true" : "false";
  if (splat.getElementType().isInteger())
    return std::to_string(splat.getSplatValue<APInt>().getSExtValue());
  return describeReal(splat.getSplatValue<FloatAttr>().getValueAsDouble());
}

} // namespace

ExplainedValue explainValue(Value value, const llvm::SourceMgr *sources) {
  ExplainedValue explained{value.getLoc()};
  appendPlaces(value.getLoc(), sources, explained.places);
  if (!explained.places.empty())
    explained.name = explained.places[0].name;
  if (auto named = value.getLoc()->findInstanceOf<NameLoc>(); named && explained.name.empty())
    explained.name = named.getName().str();

  Operation *op = value.getDefiningOp();
  explained.op = op ? op->getName().stripDialect() : "argument";
  auto type = cast<ShapedType>(value.getType());
  for (int64_t size : type.getShape())
    explained.type += (ShapedType::isDynamic(size) ? "?" : std::to_string(size)) + "x";
  explained.type += nameOf(elementOf(type));
  explained.number = describeNumber(value);
  return explained;
}

std::optional<ChosenValue> findValue(const Explanation &explanation, StringRef nameOrLine) {
  unsigned line = 0;
  bool isLine = !nameOrLine.getAsInteger(10, line);
  auto isChosen = [&](StringRef name) {
    return !isLine && (name == nameOrLine || (name.consume_front("%") && name == nameOrLine));
  };
  auto isHere = [&](const SourcePlace &place) {
    return isLine ? place.location.getLine() == line : isChosen(place.name);
  };
  for (auto [number, function] : llvm::enumerate(explanation.functions)) {
    // A call stands for the last value that it computes.
    std::optional<ChosenValue> called;
    FileLineColLoc call;
    for (auto [index, value] : llvm::enumerate(function.values)) {
      auto place = llvm::find_if(value.places, isHere);
      bool found = place != value.places.end();
      if (!called && (isChosen(value.name) || (found && place == value.places.begin())))
        return ChosenValue{number, index};
      if (found && (!called || place->location == call)) {
        called = {number, index};
        call = place->location;
      }
    }
    if (called)
      return called;
  }
  return std::nullopt;
}

} // namespace luminal::search
