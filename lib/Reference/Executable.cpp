// Runs the stages: their buffers, and the functions that generated code calls.
#include "Executable.h"

#include "Luminal/Dialect/Luminal/Utils.h"
#include "Luminal/Support/MapToVector.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/ScopeExit.h"

#include <csetjmp>

using namespace mlir;

namespace luminal::cpu {

/// The run in progress. Generated code has no destructors, so a `longjmp` may leave it at any call.
struct Run {
  DenseSet<void *> &buffers;
  Interrupt isInterrupted;
  std::jmp_buf exit;
  std::optional<int32_t> failedCheck;
  size_t refusedBytes = 0;
  unsigned polls = 0;
};

namespace {

// Upstream's lowering passes only a size to the allocator.
thread_local Run *currentRun = nullptr;

/// The caller's function may have made a run of its own, as a signal handler in Python can.
bool stopsNow(Run &run) {
  bool stops = run.isInterrupted();
  currentRun = &run;
  return stops;
}

void *allocate(size_t bytes) {
  void *buffer = std::malloc(std::max<size_t>(bytes, 1));
  if (!buffer) {
    currentRun->refusedBytes = bytes;
    std::longjmp(currentRun->exit, 1);
  }
  currentRun->buffers.insert(buffer);
  return buffer;
}

void check(int32_t holds, int32_t number) {
  if (holds)
    return;
  currentRun->failedCheck = number;
  std::longjmp(currentRun->exit, 1);
}

void poll() {
  // A short loop of dynamic size polls too, and reading the clock would take longer than it does.
  constexpr unsigned pollsPerClock = 16;
  if (++currentRun->polls % pollsPerClock == 0 && stopsNow(*currentRun))
    std::longjmp(currentRun->exit, 1);
}

template <const llvm::fltSemantics &(*semantics)()>
uint16_t roundTo(double value) {
  APFloat number(value);
  bool inexact = false;
  number.convert(semantics(), APFloat::rmNearestTiesToEven, &inexact);
  return static_cast<uint16_t>(number.bitcastToAPInt().getZExtValue());
}

/// On a processor without bf16, LLVM selects between two of them as floats, and narrows the choice
/// with this call. It loses nothing, and comes back in the low half of a float's register.
float narrowChosenBF16(float widened) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(widened) >> 16);
}

SmallVector<HostFunction> hostFunctions() {
  auto address = [](auto *function) { return reinterpret_cast<void *>(function); };
  return {{"_mlir_memref_to_llvm_alloc", address(&allocate)},
          {checkName, address(&check)},
          {pollName, address(&poll)},
          {roundToF16Name, address(&roundTo<APFloat::IEEEhalf>)},
          {roundToBF16Name, address(&roundTo<APFloat::BFloat>)},
          {"__truncsfbf2", address(&narrowChosenBF16)}};
}

/// A memref descriptor is the allocation, the data, an offset, the sizes and then the strides.
constexpr size_t allocationWord = 0, dataWord = 1, firstSizeWord = 3;

Words describe(Array array) {
  auto address = reinterpret_cast<int64_t>(array.data);
  Words words{address, address, 0};
  llvm::append_range(words, array.shape);
  for (size_t axis = 0; axis < array.shape.size(); ++axis)
    words.push_back(llvm::product_of(array.shape.subspan(axis + 1)));
  return words;
}

/// Whether the function ran to its end.
bool call(Entry entry, const int64_t *inputs, int64_t *outputs, Run &run) {
  if (stopsNow(run))
    return false;
  if (setjmp(run.exit) != 0)
    return false;
  entry(inputs, outputs);
  return true;
}

} // namespace

Array Executable::bytesOf(ElementsAttr constant) {
  ArrayRef<int64_t> shape = constant.getShapedType().getShape();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
    return {shape, resource.getRawHandle().getBlob()->getData().data()};
  auto dense = cast<DenseElementsAttr>(constant);
  if (!dense.getElementType().isInteger(1))
    return {shape, dense.getRawData().data()};
  auto bits = dense.getValues<bool>();
  return {shape, unpackedMasks.emplace_back(bits.begin(), bits.end()).data()};
}

std::unique_ptr<Executable> Executable::compile(ModuleOp module, func::FuncOp function,
                                                Interrupt isInterrupted) {
  std::unique_ptr<Executable> self(new Executable(function.getLoc(), function.getFunctionType()));
  std::optional<Lowered> lowered = lowerToRoutines(module, function, isInterrupted);
  if (!lowered)
    return nullptr;
  self->lowered = std::move(*lowered);
  for (ElementsAttr constant : self->lowered.constants)
    self->constants.push_back(self->bytesOf(constant));

  // A batch shares the fixed cost of LLVM, and bounds the wait for an interruption.
  constexpr size_t batchSize = 16;
  for (MutableArrayRef<Routines::value_type> rest = self->lowered.routines; !rest.empty();) {
    size_t count = std::min(rest.size(), batchSize);
    if (isInterrupted() || failed(self->compileBatch(module, rest.take_front(count))))
      return nullptr;
    rest = rest.drop_front(count);
  }
  return self;
}

LogicalResult Executable::compileBatch(ModuleOp declarations,
                                       MutableArrayRef<Routines::value_type> routines) {
  OwningOpRef<ModuleOp> module = declarations.clone();
  for (auto [index, routine] : llvm::enumerate(routines)) {
    routine->setName("routine" + std::to_string(entries.size() + index));
    module->push_back(routine.release());
  }
  bool hasLongLoops = false;
  if (failed(lowerToLLVM(*module, hasLongLoops)))
    return failure();
  llvm::Error error = jit ? llvm::Error::success() : Jit::create(hostFunctions()).moveInto(jit);
  if (!error)
    error = jit->add(*module, /*optimise=*/hasLongLoops, entries);
  if (error)
    return emitError(location) << "cannot compile for this CPU: " << toString(std::move(error));
  return success();
}

Array Executable::arrayIn(size_t slot) const {
  return {ArrayRef(descriptors[slot]).slice(firstSizeWord, lowered.schedule.ranks[slot]),
          std::bit_cast<const void *>(descriptors[slot][dataWord])};
}

bool Executable::callRoutine(const Stage &stage, Run &run) {
  auto wordsOf = [&](size_t slot) { return firstSizeWord + 2 * lowered.schedule.ranks[slot]; };
  SmallVector<int64_t, 32> outputs(llvm::sum_of(llvm::map_range(stage.outputs, wordsOf)));
  SmallVector<int64_t, 64> inputs;
  for (size_t slot : stage.inputs)
    llvm::append_range(inputs, descriptors[slot]);
  llvm::append_range(inputs,
                     describe({std::array{std::ssize(stage.numbers)}, stage.numbers.data()}));
  if (!call(entries[stage.routine], inputs.data(), outputs.data(), run))
    return false;
  ArrayRef<int64_t> words = outputs;
  for (size_t slot : stage.outputs) {
    descriptors[slot].assign(words.take_front(wordsOf(slot)));
    words = words.drop_front(wordsOf(slot));
  }
  return true;
}

bool Executable::contract(const Stage &stage, Run &run) {
  // Only a size of it is asked for.
  if (stage.outputs.empty())
    return true;
  auto inputs = llvm::map_to_vector(stage.inputs, [&](size_t slot) { return arrayIn(slot); });
  SmallVector<int64_t> shape = stage.contraction->resultShape(inputs);
  size_t bytes = llvm::product_of(shape) * sizeof(double);
  void *sums = std::calloc(std::max<size_t>(bytes, 1), 1);
  if (!sums) {
    run.refusedBytes = bytes;
    return false;
  }
  buffers.insert(sums);
  descriptors[stage.outputs.front()] = describe({shape, sums});
  return stage.contraction->run(inputs, static_cast<double *>(sums), run.isInterrupted);
}

FailureOr<std::vector<Array>> Executable::run(std::span<const Array> arguments,
                                              Interrupt isInterrupted) {
  llvm::scope_exit cleanUp([&] { llvm::for_each(std::exchange(buffers, {}), std::free); });
  descriptors.clear();
  for (Array array : llvm::concat<const Array>(arguments, constants))
    descriptors.push_back(describe(array));
  descriptors.resize(lowered.schedule.ranks.size());

  Run run{buffers, isInterrupted};
  auto runStage = [&](const Stage &stage) {
    if (!(stage.contraction ? contract(stage, run) : callRoutine(stage, run)))
      return false;
    // A scalar that folded to a constant is in the code's own memory.
    for (size_t slot : stage.released)
      if (auto *buffer = std::bit_cast<void *>(descriptors[slot][allocationWord]);
          buffers.erase(buffer))
        std::free(buffer);
    return true;
  };
  if (!llvm::all_of(lowered.schedule.stages, runStage)) {
    if (run.refusedBytes > 0)
      return emitError(location) << "out of memory: a tensor needs " << run.refusedBytes
                                 << " bytes";
    if (!run.failedCheck)
      return failure();
    const SizeCheck &failed = lowered.checks[*run.failedCheck];
    InFlightDiagnostic error = emitError(failed.location) << failed.message;
    for (auto [index, argument, declared] : llvm::enumerate(arguments, type.getInputs()))
      if (auto tensor = cast<ShapedType>(declared); !tensor.hasStaticShape())
        error.attachNote() << "argument " << index << " is "
                           << tensor.clone({argument.shape.data(), argument.shape.size()});
    return error;
  }

  std::vector<Array> results =
      mapToVector(lowered.schedule.results, [&](size_t slot) { return arrayIn(slot); });
  for (const ValueCheck &check : lowered.valueChecks) {
    if ((*static_cast<const uint8_t *>(results[check.failed].data) & 1) == 0)
      continue;
    InFlightDiagnostic error = emitError(check.location) << check.message;
    if (check.value)
      error << " " << *static_cast<const int64_t *>(results[*check.value].data);
    return error;
  }
  results.resize(type.getNumResults());
  // A result that is in no buffer of its own, as a folded constant, is copied to one.
  for (auto [result, declared] : llvm::zip(results, type.getResults()))
    if (!buffers.erase(const_cast<void *>(result.data))) {
      size_t bytes = llvm::product_of(result.shape) * luminal::bytesOf(elementOf(declared));
      result.data = std::memcpy(llvm::safe_malloc(bytes), result.data, bytes);
    }
  return results;
}

} // namespace luminal::cpu
