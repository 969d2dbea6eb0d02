// The CPU reference: compiles a program with a JIT and runs it on host buffers. Internal.
//
// Tools that link no LLVM open libLuminalReference.so with dlopen. Some of them carry their own C++
// library, so no exception may cross this interface.
#ifndef LUMINAL_REFERENCE_REFERENCE_H
#define LUMINAL_REFERENCE_REFERENCE_H

#include "Luminal/Runtime/Bundle.h"

#include <span>

namespace luminal::cpu {

/// Dense row-major elements. An i1 is one byte, 0 or 1.
struct Array {
  std::span<const int64_t> shape;
  const void *data;
};

/// Whether to stop. It is asked often, on the caller's thread, and a yes must last until the call
/// ends. A program whose run was interrupted can run again.
using Interrupt = int (*)();

class Reference {
public:
  virtual ~Reference() = default;
  /// The arguments must fit the signature. None is written, not even a donated one. The caller must
  /// `free` each result's data, and their shapes last until the next run.
  virtual std::vector<Array> run(std::span<const Array> arguments) = 0;

  /// It has no plan.
  runtime::Function signature;
  /// Why compiling or the latest run failed, ready to print. Empty if it did not.
  std::string error;
};

/// Compiles one function of MLIR text or bytecode. An empty `function` is @main, or else the only
/// public one. The caller deletes the result, which cannot run if it has an error.
extern "C" Reference *luminalReferenceOpen(std::string_view source, std::string_view fileName,
                                           std::string_view function, Interrupt isInterrupted);

} // namespace luminal::cpu

#endif // LUMINAL_REFERENCE_REFERENCE_H
