#include "Error.h"
#include "Ptx/Lexer.h"
#include "Ptx/Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

namespace luminal::emulator::syntax {
namespace {

constexpr unsigned kMaximumNesting = 64;
constexpr uint64_t kMaximumVariableBytes = uint64_t{1} << 31;

template <typename T, typename... Base>
bool parseWhole(std::string_view text, T &value, Base... base) {
  auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text), token(lexer.next()) {}

  Module module() {
    Module module;
    expect(".version");
    std::string_view version = token.text;
    expect(Token::Number, "a version such as 8.0");
    const char *dot = std::from_chars(version.begin(), version.end(), module.version.first).ptr;
    if (dot != version.end())
      std::from_chars(dot + 1, version.end(), module.version.second);
    target(module);
    expect(".address_size");
    expect("64");
    while (token.kind != Token::End) {
      if (skipAnnotation() || take(".visible") || take(".extern") || take(".weak") ||
          take(".common"))
        continue;
      if (token.text == ".entry" || token.text == ".func")
        function(module);
      else
        variables(module.variables);
    }
    return module;
  }

private:
  std::string_view advance() { return std::exchange(token, lexer.next()).text; }

  bool take(std::string_view text) {
    if (token.text != text)
      return false;
    advance();
    return true;
  }

  [[noreturn]] void expected(const std::string &what) const {
    rejectPtx(
        token.line, "expected ", what, " but found ",
        (token.kind == Token::End ? "the end of the text" : "'" + std::string(token.text) + "'"));
  }

  void expect(std::string_view text) {
    if (!take(text))
      expected("'" + std::string(text) + "'");
  }

  std::string expect(Token::Kind kind, const char *what) {
    if (token.kind != kind)
      expected(what);
    return std::string(advance());
  }

  void checkNesting(unsigned depth) const {
    if (depth > kMaximumNesting)
      rejectPtx(token.line, "brackets nest more than ", kMaximumNesting, " deep");
  }

  void target(Module &module) {
    expect(".target");
    std::string_view name = token.text;
    module.isArchitectureSpecific = name.ends_with('a');
    name.remove_suffix(module.isArchitectureSpecific ? 1 : 0);
    if (!name.starts_with("sm_") || !parseWhole(name.substr(3), module.capability))
      expected("a target such as sm_80");
    advance();
    while (take(","))
      expect(Token::Name, "a target option");
  }

  /// Skips debug information and hints, which do not change what a program does.
  bool skipAnnotation() {
    if (token.text == ".loc" || token.text == ".file") {
      for (unsigned line = token.line; token.line == line && token.kind != Token::End;)
        advance();
      return true;
    }
    if (token.text != ".section" && token.text != ".pragma")
      return false;
    std::string_view last = token.text == ".section" ? "}" : ";";
    while (token.kind != Token::End && token.text != last)
      advance();
    expect(last);
    return true;
  }

  Operand number() {
    bool negative = take("-");
    if (token.kind != Token::Number)
      expected("a number");
    std::string_view text = token.text;
    int prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
    Operand number{Operand::Integer};
    bool valid = false;
    if (prefix == 'f' || prefix == 'd') {
      number.kind = prefix == 'f' ? Operand::Single : Operand::Double;
      valid = parseWhole(text.substr(2), number.value, 16);
    } else if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
      double value = 0;
      valid = parseWhole(text, value);
      number.kind = Operand::Double;
      number.value = std::bit_cast<uint64_t>(value);
    } else {
      text.remove_suffix(text.ends_with('U') ? 1 : 0);
      valid = prefix == 'x' || prefix == 'b'
                  ? parseWhole(text.substr(2), number.value, prefix == 'x' ? 16 : 2)
                  : parseWhole(text, number.value, text[0] == '0' ? 8 : 10);
    }
    if (!valid)
      expected("a number of at most 64 bits");
    advance();
    if (negative && number.kind == Operand::Integer)
      number.value = -number.value;
    else if (negative)
      number.value ^= uint64_t{1} << (number.kind == Operand::Single ? 31 : 63);
    return number;
  }

  uint64_t count() {
    Operand value = number();
    if (value.kind != Operand::Integer || value.value > kMaximumVariableBytes)
      rejectPtx(token.line, "expected a count of at most 2^31");
    return value.value;
  }

  std::vector<Operand> operands(std::string_view close, unsigned depth) {
    checkNesting(depth);
    std::vector<Operand> list;
    if (take(close))
      return list;
    do {
      list.push_back(operand(depth));
      if (take("|"))
        list.back() = Operand{.kind = Operand::Pair, .elements = {list.back(), operand(depth)}};
    } while (take(","));
    expect(close);
    return list;
  }

  Operand operand(unsigned depth) {
    if (take("{"))
      return {.kind = Operand::Vector, .elements = operands("}", depth + 1)};
    if (take("("))
      return {.kind = Operand::List, .elements = operands(")", depth + 1)};
    if (!take("["))
      return scalar();
    Operand address = scalar();
    address.kind = Operand::Address;
    if (take(",")) {
      expect("{");
      address.elements = operands("}", depth + 1);
    }
    expect("]");
    return address;
  }

  Operand scalar() {
    if (token.kind == Token::Number || token.text == "-")
      return number();
    Operand name;
    name.negated = take("!");
    name.name = expect(Token::Name, "an operand");
    // Only global variables may be named in an initialiser, and their addresses are generic.
    if (name.name == "generic" && take("(")) {
      name.name = expect(Token::Name, "a variable");
      expect(")");
    }
    if (token.kind == Token::Directive)
      name.name += advance();
    if (take("+") || token.text == "-")
      name.value = number().value;
    return name;
  }

  Operation operation(std::string opcode, unsigned line) {
    Operation operation{.opcode = std::move(opcode), .line = line};
    while (token.kind == Token::Directive)
      operation.modifiers.emplace_back(advance().substr(1));
    operation.operands = operands(";", 0);
    return operation;
  }

  /// The part of a declaration that comes before the names.
  Variable attributes() {
    Variable variable{.line = token.line};
    auto space = token.kind == Token::Directive ? findSpace(token.text.substr(1)) : std::nullopt;
    if (!space)
      expected("a declaration");
    advance();
    variable.space = *space;
    // What follows .ptr describes the memory pointed to, not the variable.
    bool describesPointee = false;
    while (token.kind == Token::Directive) {
      if (take(".align")) {
        uint64_t alignment = count();
        if (!std::has_single_bit(alignment))
          rejectPtx(variable.line, "an alignment must be a power of two");
        if (!describesPointee)
          variable.alignment = std::max(variable.alignment, alignment);
      } else if (auto type = findType(token.text.substr(1))) {
        variable.type = *type;
        variable.bytes = type->bytes();
        variable.alignment = std::max(variable.alignment, variable.bytes);
        advance();
      } else if (token.text == ".ptr" || (describesPointee && findSpace(token.text.substr(1)))) {
        describesPointee = true;
        advance();
      } else {
        break;
      }
    }
    if (variable.bytes == 0)
      expected("a type");
    return variable;
  }

  static void flatten(Operand value, std::vector<Operand> &into) {
    if (value.kind != Operand::Vector)
      into.push_back(std::move(value));
    else
      for (Operand &element : value.elements)
        flatten(std::move(element), into);
  }

  Variable declarator(Variable variable) {
    variable.name = expect(Token::Name, "a name");
    if (take("<")) {
      variable.registers = count();
      expect(">");
    }
    while (take("[")) {
      variable.bytes *= token.text == "]" ? 0 : count();
      if (variable.bytes > kMaximumVariableBytes)
        rejectPtx(variable.line, "'", variable.name, "' is larger than 2 GiB");
      expect("]");
    }
    if (take("=")) {
      flatten(operand(0), variable.initialiser);
      uint64_t given = variable.initialiser.size() * variable.type.bytes();
      if (variable.bytes == 0)
        variable.bytes = given;
      if (given > variable.bytes)
        rejectPtx(variable.line, "'", variable.name, "' has more initialisers than elements");
    }
    return variable;
  }

  template <typename Element>
  void variables(std::vector<Element> &into) {
    Variable common = attributes();
    do
      into.emplace_back(declarator(common));
    while (take(","));
    expect(";");
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!take("(") || take(")"))
      return list;
    do {
      if (token.text != ".param")
        expected("'.param'");
      list.push_back(declarator(attributes()));
    } while (take(","));
    expect(")");
    return list;
  }

  Dim3 extents() {
    Dim3 extents = {1, 1, 1};
    size_t axis = 0;
    do
      extents[axis++] = count();
    while (axis < extents.size() && take(","));
    return extents;
  }

  Scope scope(unsigned depth) {
    checkNesting(depth);
    Scope body;
    while (!take("}")) {
      unsigned line = token.line;
      if (skipAnnotation())
        continue;
      if (take("{")) {
        body.statements.emplace_back(scope(depth + 1));
      } else if (token.kind == Token::Directive) {
        variables(body.statements);
      } else if (take("@")) {
        Operand guard = scalar();
        Operation guarded = operation(expect(Token::Name, "an instruction"), line);
        guarded.guard = std::move(guard);
        body.statements.emplace_back(std::move(guarded));
      } else if (std::string name = expect(Token::Name, "an instruction"); !take(":")) {
        body.statements.emplace_back(operation(std::move(name), line));
      } else {
        Label label{std::move(name)};
        if (take(".branchtargets"))
          label.targets = operands(";", 0);
        body.statements.emplace_back(std::move(label));
      }
    }
    return body;
  }

  void function(Module &module) {
    Function function;
    function.isKernel = advance() == ".entry";
    function.results = parameters();
    function.name = expect(Token::Name, "a function's name");
    function.parameters = parameters();
    while (true) {
      if (take(".reqntid"))
        function.requiredThreads = extents();
      else if (take(".maxntid"))
        function.maximumThreads = extents();
      else if (take(".reqnctapercluster"))
        function.requiredCluster = extents();
      else if (take(".explicitcluster"))
        function.needsCluster = true;
      else if (take(".maxclusterrank"))
        function.maximumClusterBlocks = count();
      else if (take(".minnctapersm"))
        function.minimumBlocks = count();
      else if (take(".maxnreg"))
        function.maximumRegisters = count();
      else if (!take(".noreturn") && !skipAnnotation())
        break;
    }
    if (module.capability < 90 &&
        (function.requiredCluster || function.needsCluster || function.maximumClusterBlocks))
      rejectPtx(token.line, "clusters need .target sm_90 or later");
    if (take(";"))
      return;
    expect("{");
    function.body = scope(0);
    module.functions.push_back(std::move(function));
  }

  Lexer lexer;
  Token token;
};

} // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

} // namespace luminal::emulator::syntax
