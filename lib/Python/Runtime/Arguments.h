// From a caller's Python values to buffers that fit a function.
#ifndef LUMINAL_LIB_PYTHON_RUNTIME_ARGUMENTS_H
#define LUMINAL_LIB_PYTHON_RUNTIME_ARGUMENTS_H

#include "Luminal/Runner/Runner.h"

#include <pybind11/pybind11.h>

namespace luminal::python {

/// An argument, or an entry of `out`.
struct Slot {
  size_t index;
  bool isOutput = false;
};

/// In a handler: throws the exception again, as an error that starts with the slot's name.
[[noreturn]] void rethrowNaming(const runtime::Function &function, Slot slot);

auto naming(const runtime::Function &function, Slot slot, const auto &work) {
  try {
    return work();
  } catch (const std::exception &) {
    rethrowNaming(function, slot);
  }
}

/// Throws, naming the buffer, unless all have the right types and devices and those that get
/// written can be. Then works out the call's sizes.
void checkCall(runtime::Runner &runner, runtime::Call &call);

/// A checked call. `out` is empty, or has a tensor or None for each result. `convert(value, dtype)`
/// makes a buffer of a value that DLPack cannot carry, or gives None.
runtime::Call prepareCall(runtime::Runner &runner, const pybind11::list &arguments,
                          const pybind11::list &out, std::optional<runtime::Handle> stream,
                          pybind11::handle convert);

} // namespace luminal::python

#endif // LUMINAL_LIB_PYTHON_RUNTIME_ARGUMENTS_H
