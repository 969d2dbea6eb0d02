#include "Gil.h"

#include "Luminal/Runner/Interrupt.h"

#include <pybind11/pybind11.h>

#include <unistd.h>

namespace luminal::python {

static void takeGil(PyThreadState *state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Python is exiting, and ends its daemon threads by unwinding them. Our callers' destructors
    // need the GIL, so the thread waits for the end of the process, as it does from Python 3.14 on.
    while (true)
      pause();
  }
}

void withoutGil(const std::function<void()> &work) {
  PyThreadState *state = PyEval_SaveThread();
  runtime::Watch watch([state] {
    takeGil(state);
    bool raised = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    return raised;
  });
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  takeGil(state);
  if (watch.isStopped)
    throw pybind11::error_already_set();
  if (failure)
    std::rethrow_exception(failure);
}

void withoutAnyGil(const std::function<void()> &work) {
  if (Py_IsInitialized() && PyGILState_Check())
    withoutGil(work);
  else
    work();
}

} // namespace luminal::python
