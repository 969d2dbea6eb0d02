// Runs a program on one library's tensors, and gives that library's tensors back. It is what
// `torch.compile` calls, so an ordinary call runs no Python.
#ifndef LUMINAL_LIB_PYTHON_RUNTIME_LAUNCHER_H
#define LUMINAL_LIB_PYTHON_RUNTIME_LAUNCHER_H

#include "DLPack.h"

#include "Luminal/Runner/Runner.h"

namespace luminal::python {

class Launcher {
public:
  /// An order, and the library's dtype.
  using Layout = std::pair<AxisOrder, pybind11::object>;

  /// `library` is a `Library` of _runtime.pyi. The function's first arguments are tensors with
  /// these orders, and the rest are empty and carry a number each. Its first results have these
  /// layouts, and the rest are donated. The runner must outlive the launcher.
  Launcher(runtime::Runner &runner, pybind11::handle library, std::vector<AxisOrder> arguments,
           std::vector<Layout> results);

  /// Takes a tensor or an int for each argument, and gives the results that are not donated.
  pybind11::list run(const pybind11::args &values) const;

private:
  /// A tensor that the program cannot use where it is, and the copy that it uses instead.
  struct Substitute {
    size_t argument;
    pybind11::object copy;
  };

  runtime::Buffer bind(size_t argument, pybind11::handle tensor,
                       std::vector<Substitute> &substitutes) const;
  runtime::Buffer carry(size_t argument, pybind11::handle number) const;
  /// A new tensor of the library, which goes to `tensor`. `stored` has the axes in memory's order.
  runtime::Buffer allocate(runtime::TensorType type, const AxisOrder &order, pybind11::handle dtype,
                           pybind11::object &tensor) const;
  std::optional<runtime::Buffer> usable(pybind11::handle tensor, const AxisOrder &order) const;
  runtime::Buffer requireUsable(pybind11::handle tensor, const AxisOrder &order) const;

  runtime::Runner &runner;
  const runtime::Function &function;
  int gpu;
  pybind11::object tensorType, byteType, emptyStrided, copyIn, copyBack;
  std::vector<AxisOrder> argumentOrders;
  std::vector<Layout> resultLayouts;
};

} // namespace luminal::python

#endif // LUMINAL_LIB_PYTHON_RUNTIME_LAUNCHER_H
