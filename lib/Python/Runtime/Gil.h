// Long work without Python's lock, which a signal handler can still stop.
#ifndef LUMINAL_LIB_PYTHON_RUNTIME_GIL_H
#define LUMINAL_LIB_PYTHON_RUNTIME_GIL_H

#include <functional>

namespace luminal::python {

/// Releases the GIL around `work`, which must not touch Python. If a signal handler raises
/// meanwhile, that exception is thrown in place of whatever `work` throws.
void withoutGil(const std::function<void()> &work);

/// For a destructor that may have to wait: releases the GIL only if this thread holds it.
void withoutAnyGil(const std::function<void()> &work);

} // namespace luminal::python

#endif // LUMINAL_LIB_PYTHON_RUNTIME_GIL_H
