// The C interface: reads a program, picks its function and checks arguments against it.
#include "Luminal/Reference/Reference.h"

#include "Executable.h"

#include "Luminal/Dialect/Luminal/Luminal.h"
#include "Luminal/Dialect/Luminal/Passes.h"
#include "Luminal/Dialect/Luminal/Source.h"
#include "Luminal/Pipelines/Registration.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Pass/PassManager.h"

#include <set>

using namespace mlir;
using luminal::cpu::Array;
using luminal::cpu::Executable;
using luminal::cpu::Interrupt;

static DialectRegistry dialects() {
  // The compiler's, so that both parse the same programs. A foreign op is then rejected by its
  // name.
  DialectRegistry registry;
  luminal::registerDialects(registry);
  luminal::cpu::registerLoweringInterfaces(registry);
  return registry;
}

/// The public function of that name. With no name it is @main, or else the only one.
static func::FuncOp findFunction(ModuleOp module, StringRef name, StringRef fileName) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  if (name.empty() && functions.size() == 1)
    return functions.front();
  StringRef wanted = name.empty() ? "main" : name;
  if (auto function = module.lookupSymbol<func::FuncOp>(wanted))
    return function;
  InFlightDiagnostic error = emitError(FileLineColLoc::get(module.getContext(), fileName, 1, 1));
  error << "the program has no public function @" << wanted;
  for (func::FuncOp function : functions)
    error << (function == functions.front() ? "; it has @" : ", @") << function.getName();
  return {};
}

struct LuminalReference {
  explicit LuminalReference(int (*isInterrupted)()) : isInterrupted(isInterrupted) {
    context.printOpOnDiagnostic(false);
  }

  /// Does an open or a run, and keeps its error.
  void attempt(function_ref<LogicalResult(Interrupt &)> work) {
    Interrupt interrupt(isInterrupted);
    diagnostics.clear();
    results = declaredResults;
    hasFailed = interrupt.poll() || failed(work(interrupt));
    if (interrupt.hasStopped())
      diagnostics = "error: interrupted\n";
  }

  LogicalResult open(StringRef source, StringRef fileName, StringRef functionName,
                     Interrupt &interrupt) {
    OwningOpRef<ModuleOp> module = luminal::parseProgram({source, fileName}, sources, context);
    PassManager passes(&context);
    passes.addPass(luminal::createLuminalPrepare());
    if (!module || interrupt.poll() || failed(passes.run(*module)) || interrupt.poll())
      return failure();
    func::FuncOp function = findFunction(*module, functionName, fileName);
    if (!function)
      return failure();
    for (auto other : llvm::make_early_inc_range(module->getOps<func::FuncOp>()))
      if (other != function)
        other.erase();

    type = function.getFunctionType();
    location = function.getLoc();
    arguments = describe(type.getInputs());
    label = {keep(function.getName()), keep(luminal::placeOf(location))};
    for (auto [tensor, argument] : llvm::zip(arguments, function.getArguments()))
      tensor.label = {keep(luminal::argumentName(function, argument.getArgNumber())),
                      keep(luminal::placeOf(argument.getLoc()))};
    for (unsigned index = 0; index < arguments.size(); ++index) {
      auto result = function.getArgAttrOfType<IntegerAttr>(index, luminal::donatedToAttrName);
      donations.push_back(result ? result.getInt() : -1);
    }
    results = declaredResults = describe(type.getResults());
    executable = Executable::compile(*module, function, interrupt);
    return success(executable != nullptr);
  }

  LogicalResult run(ArrayRef<LuminalReferenceTensor> given, Interrupt &interrupt) {
    if (given.size() != arguments.size())
      return emitError(location) << "expected " << arguments.size() << " argument(s), but got "
                                 << given.size();
    SmallVector<Array> arrays;
    for (auto [index, tensor] : llvm::enumerate(given)) {
      arrays.push_back({ArrayRef(tensor.shape, tensor.rank), tensor.data});
      if (failed(checkArgument(index, tensor.elementType, arrays.back().shape)))
        return failure();
    }
    std::optional<SmallVector<Array>> computed = executable->run(arrays, interrupt);
    if (!computed)
      return failure();
    for (auto [result, array] : llvm::zip(results, *computed)) {
      result.shape = array.shape.data();
      result.data = array.data;
    }
    return success();
  }

  LogicalResult checkArgument(size_t index, StringRef elementType, ArrayRef<int64_t> shape) {
    auto declared = cast<RankedTensorType>(type.getInput(index));
    const LuminalReferenceTensor &known = arguments[index];
    if (elementType == known.elementType &&
        llvm::all_of(shape, [](int64_t size) { return size >= 0; }) &&
        (shape == ArrayRef(known.shape, known.rank) ||
         (succeeded(verifyCompatibleShape(shape, declared.getShape())) &&
          luminal::isLuminalTensor(declared.clone(shape)))))
      return success();
    InFlightDiagnostic error = emitError(location) << "argument " << index << " is tensor<";
    for (int64_t size : shape)
      error << size << "x";
    return error << elementType << ">; expected " << declared;
  }

  std::vector<LuminalReferenceTensor> describe(TypeRange types) {
    std::vector<LuminalReferenceTensor> tensors;
    for (Type each : types) {
      auto tensor = cast<RankedTensorType>(each);
      std::string element;
      llvm::raw_string_ostream(element) << tensor.getElementType();
      MutableArrayRef<int64_t> shape = tensor.getShape().copy(shapes);
      std::ranges::replace(shape, ShapedType::kDynamic, -1);
      tensors.push_back({keep(element), tensor.getRank(), shape.data(), nullptr});
    }
    return tensors;
  }

  const char *keep(StringRef text) { return texts.insert(text.str()).first->c_str(); }

  int (*isInterrupted)();
  MLIRContext context{dialects(), MLIRContext::Threading::DISABLED};
  llvm::SourceMgr sources;
  std::string diagnostics;
  llvm::raw_string_ostream diagnosticStream{diagnostics};
  SourceMgrDiagnosticHandler handler{sources, &context, diagnosticStream};
  bool hasFailed = false;

  FunctionType type;
  Location location = UnknownLoc::get(&context);
  llvm::BumpPtrAllocator shapes;
  std::set<std::string> texts;
  LuminalReferenceLabel label{"", ""};
  std::vector<LuminalReferenceTensor> arguments, declaredResults, results;
  std::vector<int64_t> donations;
  std::unique_ptr<Executable> executable;
};

LuminalReference *luminalReferenceOpen(const void *source, size_t size, const char *fileName,
                                       const char *function, int (*isInterrupted)()) {
  auto *program = new LuminalReference(isInterrupted);
  program->attempt([&](Interrupt &interrupt) {
    return program->open({static_cast<const char *>(source), size}, fileName, function, interrupt);
  });
  return program;
}

void luminalReferenceClose(LuminalReference *program) { delete program; }

const char *luminalReferenceError(const LuminalReference *program) {
  return program->hasFailed ? program->diagnostics.c_str() : nullptr;
}

LuminalReferenceLabel luminalReferenceFunction(const LuminalReference *program) {
  return program->label;
}

const LuminalReferenceTensor *luminalReferenceArguments(const LuminalReference *program,
                                                        size_t *count) {
  *count = program->arguments.size();
  return program->arguments.data();
}

int64_t luminalReferenceDonation(const LuminalReference *program, size_t argument) {
  return argument < program->donations.size() ? program->donations[argument] : -1;
}

const LuminalReferenceTensor *luminalReferenceResults(const LuminalReference *program,
                                                      size_t *count) {
  *count = program->results.size();
  return program->results.data();
}

void *luminalReferenceTakeResult(LuminalReference *program, size_t index) {
  if (index >= program->results.size() || !program->results[index].data)
    return nullptr;
  return program->executable->release(std::exchange(program->results[index].data, nullptr));
}

int luminalReferenceRun(LuminalReference *program, const LuminalReferenceTensor *arguments,
                        size_t count) {
  // A program that did not open keeps that error.
  if (program->executable)
    program->attempt(
        [&](Interrupt &interrupt) { return program->run({arguments, count}, interrupt); });
  return program->hasFailed ? 1 : 0;
}
