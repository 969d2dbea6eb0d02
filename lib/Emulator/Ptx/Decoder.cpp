// Turns a kernel's statements into instructions. Control flow is handled here, and every other
// opcode in Instructions/. Calls are inlined, so the machine needs no stack.

#include "Instructions/Opcodes.h"
#include "Machine/Warpgroup.h"
#include "Sanitizer/Hazards.h"

#include <algorithm>

namespace luminal::emulator {
namespace {

using syntax::Operand;
using syntax::Operation;

constexpr size_t kMaximumInstructions = 1 << 22, kMaximumCallDepth = 32;

class Decoder {
public:
  Decoder(const syntax::Module &source, const Module &module, uint64_t dynamicSharedStart)
      : source(source), module(module), symbols(kernel, source, module, dynamicSharedStart) {}

  void run(const syntax::Function &function) {
    kernel.name = function.name;
    kernel.requiredThreads = function.requiredThreads;
    kernel.maximumThreads = function.maximumThreads;
    kernel.requiredCluster = function.requiredCluster;
    kernel.needsCluster = function.needsCluster;
    kernel.maximumClusterBlocks = function.maximumClusterBlocks;
    symbols.enterScope();
    for (const syntax::Variable &parameter : function.parameters)
      symbols.declareKernelParameter(parameter);
    decodeFunction(function);
    kernel.code.push_back({.flow = Flow::Exit});
    for (Instruction &instruction : kernel.code)
      if (instruction.flow == Flow::Branch)
        instruction.target = labelPositions[instruction.target];
    findJoins(kernel.code);
    excuseGuesses(kernel.code);
    shareRows(kernel, symbols.registers);
    watchFragments(kernel);
    kernel.entryRegisters = registersAtEntry(function, kernel.code);
  }

  const syntax::Module &source;
  const Module &module;
  Kernel kernel;
  Symbols symbols;

private:
  /// Until the end, a branch's target is one of these: an index into `labelPositions`.
  using LabelId = uint32_t;
  struct Label {
    LabelId id;
    const syntax::Label *source;
  };
  /// A function that is being decoded.
  struct Frame {
    const syntax::Function *function;
    LabelId end;
    std::vector<std::unordered_map<std::string_view, Label>> labelScopes;
  };

  LabelId newLabel() {
    labelPositions.push_back(0);
    return labelPositions.size() - 1;
  }

  void placeLabel(LabelId label) { labelPositions[label] = kernel.code.size(); }

  Label findLabel(const Form &form, const std::string &name) const {
    const auto &scopes = frames.back().labelScopes;
    for (size_t depth = scopes.size(); depth-- > 0;)
      if (auto found = scopes[depth].find(name); found != scopes[depth].end())
        return found->second;
    form.reject("there is no label '", name, "'");
  }

  void emit(Instruction instruction) {
    if (kernel.code.size() == kMaximumInstructions)
      rejectPtx(instruction.line, "the kernel is too long once its calls are inlined");
    instruction.text = module.lineText(instruction.line);
    kernel.code.push_back(std::move(instruction));
  }

  void emitBranch(Instruction instruction, LabelId target) {
    instruction.flow = Flow::Branch;
    instruction.target = target;
    emit(std::move(instruction));
  }

  /// For what becomes several instructions: the lanes whose guard fails go round all of them.
  LabelId emitBypass(Instruction guarded) {
    LabelId after = newLabel();
    guarded.negatesGuard = !guarded.negatesGuard;
    if (guarded.isGuarded)
      emitBranch(guarded, after);
    return after;
  }

  void decodeFunction(const syntax::Function &function) {
    frames.push_back({&function, newLabel()});
    decodeScope(function.body);
    placeLabel(frames.back().end);
    frames.pop_back();
  }

  void decodeScope(const syntax::Scope &scope) {
    symbols.enterScope();
    auto &labels = frames.back().labelScopes.emplace_back();
    for (const syntax::Statement &statement : scope.statements)
      if (const auto *label = std::get_if<syntax::Label>(&statement))
        labels[label->name] = {newLabel(), label};
    for (const syntax::Statement &statement : scope.statements) {
      if (const auto *operation = std::get_if<Operation>(&statement))
        decodeOperation(*operation);
      else if (const auto *variable = std::get_if<syntax::Variable>(&statement))
        symbols.declare(*variable);
      else if (const auto *label = std::get_if<syntax::Label>(&statement))
        placeLabel(frames.back().labelScopes.back()[label->name].id);
      else
        decodeScope(std::get<syntax::Scope>(statement));
    }
    frames.back().labelScopes.pop_back();
    symbols.leaveScope();
  }

  void decodeOperation(const Operation &operation) {
    Form form(operation, symbols);
    const std::string &opcode = operation.opcode;
    if (opcode == "bra" || opcode == "brx" || opcode == "call" || opcode == "ret")
      form.take("uni");
    if (opcode == "bra") {
      LabelId target = findLabel(form, form.next().name).id;
      emitBranch(form.finish(), target);
    } else if (opcode == "brx") {
      decodeTableBranch(form);
    } else if (opcode == "call") {
      decodeCall(form);
    } else if (opcode == "ret" && frames.size() > 1) {
      emitBranch(form.finish(), frames.back().end);
    } else if (opcode == "ret" || opcode == "exit") {
      form.instruction.flow = Flow::Exit;
      emit(form.finish());
    } else {
      decodeOpcode(opcode, form);
      emit(form.finish());
    }
  }

  /// `brx.idx` becomes a comparison and a branch for each entry, and a trap for other indices.
  void decodeTableBranch(Form &form) {
    form.requireOneOf({"idx"});
    Operand index = form.next(), sink{.name = "_"};
    const syntax::Label &table = *findLabel(form, form.next().name).source;
    LabelId after = emitBypass(form.finish());
    unsigned line = form.instruction.line;
    for (uint64_t i = 0; i < table.targets.size(); ++i) {
      Operand entry{.kind = Operand::Integer, .value = i};
      decodeOperation({"setp", {"eq", "u32"}, {sink, index, entry}, std::nullopt, line});
      emitBranch({.isGuarded = true, .guard = kSinkRow, .line = line},
                 findLabel(form, table.targets[i].name).id);
    }
    decodeOperation({.opcode = "trap", .line = line});
    placeLabel(after);
  }

  void decodeCall(Form &form) {
    auto nextList = [&] {
      bool present = form.operandsLeft() > 0 && form.peek().kind == Operand::List;
      return present ? std::span(form.next().elements) : std::span<const Operand>();
    };
    auto results = nextList();
    const std::string &name = form.next().name;
    auto arguments = nextList();
    if (name == "__assertfail" && results.empty()) {
      std::vector<Symbol> variables;
      for (const Operand &argument : arguments)
        variables.push_back(symbols.find(argument.name, form.instruction.line));
      decodeAssertion(form, variables);
      return emit(form.finish());
    }
    const syntax::Function &callee = findCallee(form, name);
    if (results.size() != callee.results.size() || arguments.size() != callee.parameters.size())
      form.reject("the call does not match the parameters of '", callee.name, "'");

    // The callee's parameters are other names for the caller's `.param` variables.
    std::vector<std::pair<std::string, Symbol>> aliases;
    auto alias = [&](std::span<const Operand> actual, std::span<const syntax::Variable> formal) {
      for (size_t i = 0; i < actual.size(); ++i) {
        aliases.emplace_back(formal[i].name, symbols.find(actual[i].name, form.instruction.line));
        form.require(aliases.back().second.space == Space::Local);
      }
    };
    alias(results, callee.results);
    alias(arguments, callee.parameters);

    LabelId after = emitBypass(form.finish());
    symbols.enterScope();
    for (const auto &[formal, symbol] : aliases)
      symbols.bind(formal, symbol);
    decodeFunction(callee);
    symbols.leaveScope();
    placeLabel(after);
  }

  const syntax::Function &findCallee(const Form &form, const std::string &name) const {
    auto callee = std::find_if(
        source.functions.begin(), source.functions.end(),
        [&](const syntax::Function &each) { return each.name == name && !each.isKernel; });
    if (callee == source.functions.end())
      form.reject("the module does not define a function '", name, "'");
    for (const Frame &frame : frames)
      if (frame.function == &*callee)
        form.reject("'", name, "' is recursive, which the emulator does not support");
    if (frames.size() > kMaximumCallDepth)
      form.reject("calls nest more than ", kMaximumCallDepth, " deep");
    if (labelPositions.size() > kMaximumInstructions)
      form.reject("the kernel makes too many calls to inline");
    return *callee;
  }

  std::deque<Frame> frames;
  std::vector<uint32_t> labelPositions;
};

} // namespace

Kernel decodeKernel(const syntax::Function &function, const syntax::Module &source,
                    const Module &module) {
  Decoder first(source, module, 0);
  first.run(function);
  if (first.kernel.staticSharedBytes == 0 || first.symbols.dynamicSharedAlignment == 0)
    return std::move(first.kernel);
  // Only now is it known where dynamic shared memory starts.
  uint64_t start = alignUp(first.kernel.staticSharedBytes, first.symbols.dynamicSharedAlignment);
  Decoder second(source, module, start);
  second.run(function);
  second.kernel.staticSharedBytes = start;
  return std::move(second.kernel);
}

} // namespace luminal::emulator
