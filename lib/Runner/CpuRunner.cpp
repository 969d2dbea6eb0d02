// Runs on the CPU reference, which is a library of its own because it needs LLVM.
#include "Luminal/Reference/Reference.h"
#include "Luminal/Runner/Interrupt.h"
#include "Luminal/Runner/Report.h"
#include "Luminal/Runner/Runner.h"

#include <dlfcn.h>
#include <span>

namespace luminal::runtime {

namespace {

/// The library stays loaded, as LLVM cannot be unloaded. Its symbols are kept from other libraries
/// that bring an LLVM of their own.
class ReferenceLibrary {
  void *library;

  void *find(const char *name) const {
    if (!library)
      throw Error("cannot load the CPU reference, which needs MLIR and LLVM 22: ", dlerror());
    void *symbol = dlsym(library, name);
    if (!symbol)
      throw Error("the CPU reference has no ", name, "; it is from another build");
    return symbol;
  }

public:
  explicit ReferenceLibrary(const std::string &path)
      : library(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {}

#define LUMINAL_ENTRY(member, name)                                                                \
  decltype(&(name)) const member = reinterpret_cast<decltype(&(name))>(find(#name))
  LUMINAL_ENTRY(open, luminalReferenceOpen);
  LUMINAL_ENTRY(close, luminalReferenceClose);
  LUMINAL_ENTRY(error, luminalReferenceError);
  LUMINAL_ENTRY(function, luminalReferenceFunction);
  LUMINAL_ENTRY(arguments, luminalReferenceArguments);
  LUMINAL_ENTRY(donation, luminalReferenceDonation);
  LUMINAL_ENTRY(results, luminalReferenceResults);
  LUMINAL_ENTRY(takeResult, luminalReferenceTakeResult);
  LUMINAL_ENTRY(run, luminalReferenceRun);
#undef LUMINAL_ENTRY
};

TensorType typeOf(const LuminalReferenceTensor &tensor) {
  if (auto type = findType(std::string_view(tensor.elementType), &ElementInfo::name))
    return {*type, Shape(tensor.shape, tensor.shape + tensor.rank)};
  throw Error("the CPU reference names the unknown type ", tensor.elementType);
}

class CpuRunner final : public Runner {
public:
  CpuRunner(const std::string &library, std::string_view source, const std::string &name,
            const std::string &function)
      : reference(library), program(reference.open(source.data(), source.size(), name.c_str(),
                                                   function.c_str(), isInterrupted),
                                    reference.close) {
    throwAnyError();
    LuminalReferenceLabel label = reference.function(program.get());
    signature = {label.name, label.place};
    for (const LuminalReferenceTensor &result : list(reference.results)) {
      signature.results.push_back({typeOf(result)});
      declared->results.push_back(typeOf(result));
    }
    for (const LuminalReferenceTensor &argument : list(reference.arguments)) {
      size_t index = signature.arguments.size();
      if (int64_t result = reference.donation(program.get(), index); result >= 0)
        signature.results.at(result).donor = index;
      signature.arguments.push_back({typeOf(argument), argument.label.place, argument.label.name});
    }
  }

  const Function &function() const override { return signature; }

  std::shared_ptr<const CallSizes> sizesOf(const std::vector<Buffer> &) override {
    return declared;
  }

  void run(Call &call) override {
    std::scoped_lock lock(mutex);
    std::vector<Buffer> aligned = compute(call.arguments);
    std::span<const LuminalReferenceTensor> results = list(reference.results);
    if (fitInPlace(results, call)) {
      for (size_t i = 0; i < results.size(); ++i)
        std::copy_n(static_cast<const char *>(results[i].data), call.results[i]->type.bytes(),
                    call.results[i]->data);
      for (size_t i = 0; i < results.size(); ++i)
        std::free(reference.takeResult(program.get(), i));
      return;
    }
    std::vector<Buffer> computed = take(results);
    for (size_t i = 0; i < computed.size(); ++i)
      call.placeResult(signature, i, computed[i].type);
    for (size_t i = 0; i < computed.size(); ++i) {
      if (call.results[i])
        std::copy_n(computed[i].data, computed[i].type.bytes(), call.results[i]->data);
      else
        call.results[i] = std::move(computed[i]);
    }
  }

  std::string report() override { return writeReport(nullptr, signature, {"cpu"}); }

private:
  /// Gives the copies of misaligned arguments, in which results may lie.
  std::vector<Buffer> compute(const std::vector<Buffer> &arguments) {
    std::vector<Buffer> aligned;
    inputs.clear();
    for (const Buffer &argument : arguments) {
      const TensorType &type = argument.type;
      const char *data = argument.address() % bytesOf(type.element) == 0
                             ? argument.data
                             : aligned.emplace_back(copyTo(argument, kHost)).data;
      inputs.push_back(
          {infoOf(type.element).name, std::ssize(type.shape), type.shape.data(), data});
    }
    if (reference.run(program.get(), inputs.data(), inputs.size()) != 0)
      throwAnyError();
    return aligned;
  }

  /// Whether the caller has given each result a place, and none of those is an argument.
  bool fitInPlace(std::span<const LuminalReferenceTensor> results, const Call &call) const {
    for (size_t i = 0; i < results.size(); ++i)
      if (!call.results[i] || signature.results[i].donor ||
          !std::ranges::equal(call.results[i]->type.shape,
                              std::span(results[i].shape, results[i].rank)))
        return false;
    return true;
  }

  /// Each result gets memory of its own.
  std::vector<Buffer> take(std::span<const LuminalReferenceTensor> results) {
    std::vector<Buffer> buffers;
    buffers.reserve(results.size());
    for (const LuminalReferenceTensor &result : results) {
      TensorType type{signature.results[buffers.size()].type.element,
                      Shape(result.shape, result.shape + result.rank)};
      char *data = static_cast<char *>(const_cast<void *>(result.data));
      void *taken = reference.takeResult(program.get(), buffers.size());
      buffers.push_back(taken ? adoptHostMemory(std::move(type), taken)
                              : copyTo({std::move(type), data}, kHost));
    }
    return buffers;
  }

  std::span<const LuminalReferenceTensor> list(decltype(&luminalReferenceResults) read) const {
    size_t count = 0;
    const LuminalReferenceTensor *tensors = read(program.get(), &count);
    return {tensors, count};
  }

  void throwAnyError() const {
    if (const char *diagnostics = reference.error(program.get()))
      throw Diagnostics(diagnostics);
  }

  ReferenceLibrary reference;
  std::unique_ptr<LuminalReference, decltype(&luminalReferenceClose)> program;
  Function signature;
  std::shared_ptr<CallSizes> declared = std::make_shared<CallSizes>();
  CallMutex mutex;
  /// Kept for its memory.
  std::vector<LuminalReferenceTensor> inputs;
};

} // namespace

std::unique_ptr<Runner> compileForCpu(const std::string &library, std::string_view source,
                                      const std::string &name, const std::string &function) {
  return std::make_unique<CpuRunner>(library, source, name, function);
}

} // namespace luminal::runtime
