#include "Scan.h"

#include "Luminal/Dialect/Luminal/Depth.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using llvm::StringRef;
using llvm::Twine;

namespace luminal {
namespace {

/// The length of the token, string or comment that `text` starts with.
size_t measureToken(StringRef text) {
  auto word = [&](StringRef punctuation) {
    auto continues = [&](char c) { return llvm::isAlnum(c) || punctuation.contains(c); };
    return std::min(text.find_if_not(continues, 1), text.size());
  };
  char first = text[0];
  if (first == '"') {
    size_t at = 1;
    while (at < text.size() && text[at] != '"' && text[at] != '\n')
      at += text[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text.size());
  }
  if (text.starts_with("//"))
    return std::min(text.find_first_of("\r\n"), text.size());
  if (text.starts_with("->"))
    return 2;
  // A number ends before any letter, as in `%0mod 2`.
  bool isSigil = StringRef("%#!^").contains(first);
  if (llvm::isDigit(first) || (isSigil && text.size() > 1 && llvm::isDigit(text[1])))
    return std::min(text.find_if_not(llvm::isDigit, 1), text.size());
  if (isSigil)
    return word("_.$-");
  return llvm::isAlpha(first) || first == '_' || first == '@' ? word("_.$") : 1;
}

class Scanner {
public:
  explicit Scanner(unsigned mostBrackets) : mostBrackets(mostBrackets) {}

  /// What is wrong with the text once this token follows, or nothing.
  std::string read(StringRef token) {
    char first = token[0];
    if (first == '\x1B')
      return "this is a terminal's colour code; save the program without them";
    if (!llvm::isASCII(first) && previous.end() == token.begin() &&
        (previous.starts_with('%') || previous.starts_with('@')))
      return "a name in MLIR is ASCII; only a function's may have other letters, in quotes: "
             "@\"...\"";
    if (llvm::isSpace(first) || token.starts_with("//"))
      return "";
    followAliases(token);
    followBrackets(token);
    countOperators(token);
    previous = token;

    if (open.size() > mostBrackets)
      return ("brackets are nested more than " + Twine(mostBrackets) + " deep").str();
    if (operators > kMostDepth)
      return ("an affine expression has more than " + Twine(kMostDepth) + " operators").str();
    if (defined && defined->second > kMostDepth)
      return ("through its aliases, " + defined->first() + " is nested more than " +
              Twine(kMostDepth) + " deep")
          .str();
    return "";
  }

private:
  struct Bracket {
    char character;
    /// The attributes, types and locations that are open. `loc(` only leads in to one.
    unsigned depth;
  };

  unsigned depth() const { return open.empty() ? 0 : open.back().depth; }

  void followBrackets(StringRef token) {
    char c = token[0];
    if (StringRef("([{<").contains(c))
      return open.push_back({c, depth() + (previous != "loc")});
    if (open.empty())
      return;
    // In `d0 >= 0` and `d0 <= 0` they are no brackets.
    bool endsAngles = open.back().character == '<' && (c == '>' || (c == '=' && previous == "<"));
    if (endsAngles || StringRef(")]}").contains(c))
      open.pop_back();
  }

  /// MLIR's parser recurses at each operator, and an expression holds none of these separators.
  void countOperators(StringRef token) {
    if (StringRef(",:=[{\"").contains(token[0]))
      operators = 0;
    else if (llvm::is_contained<StringRef>({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token))
      ++operators;
  }

  void followAliases(StringRef token) {
    auto isAlias = [](StringRef name) { return name.starts_with('#') || name.starts_with('!'); };
    if (open.empty() && token == "=" && isAlias(previous)) {
      defined = &*aliases.insert_or_assign(previous, 0).first;
      return;
    }
    // Outside brackets a definition goes on only after one of these.
    if (open.empty() && !llvm::isDigit(token[0]) && !StringRef("=:-([{<").contains(token[0]) &&
        !llvm::is_contained<StringRef>({"=", ":", "->"}, previous))
      defined = nullptr;
    if (defined)
      defined->second =
          std::max(defined->second,
                   isAlias(token) ? std::max(depth(), 1U) + aliases.lookup(token) : depth());
  }

  unsigned mostBrackets;
  StringRef previous;
  llvm::SmallVector<Bracket> open;
  unsigned operators = 0;
  /// How deep each is.
  llvm::StringMap<unsigned> aliases;
  /// The alias whose definition this is.
  llvm::StringMapEntry<unsigned> *defined = nullptr;
};

} // namespace

std::optional<TextProblem> scanText(StringRef text, unsigned mostBrackets) {
  Scanner scanner(mostBrackets);
  for (size_t at = 0; at < text.size();) {
    StringRef token = text.substr(at, measureToken(text.substr(at)));
    if (std::string problem = scanner.read(token); !problem.empty())
      return TextProblem{problem, at};
    at += token.size();
  }
  return std::nullopt;
}

} // namespace luminal
