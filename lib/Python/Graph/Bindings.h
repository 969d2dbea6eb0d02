// What the parts of luminal._graph share: how sizes, element types and axes come from Python.
#ifndef LUMINAL_PYTHON_GRAPH_BINDINGS_H
#define LUMINAL_PYTHON_GRAPH_BINDINGS_H

#include "Luminal/Frontend/Ops.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <variant>

namespace luminal::frontend {

namespace py = pybind11;

/// Python's `Size`. A size that is known is an `int` there.
struct NamedSize {
  Size size;
};

void bindTensor(py::module_ &module);
void bindFunctions(py::module_ &module);

} // namespace luminal::frontend

template <>
struct pybind11::detail::type_caster<luminal::frontend::Size> {
  using Size = luminal::frontend::Size;
  using NamedSize = luminal::frontend::NamedSize;
  PYBIND11_TYPE_CASTER(Size, const_name("int | str | Size"));

  bool load(handle source, bool) {
    make_caster<int64_t> number;
    if (isinstance<NamedSize>(source))
      value = source.cast<NamedSize>().size;
    else if (isinstance<str>(source))
      value = Size::named(source.cast<std::string>());
    else if (number.load(source, false))
      value = cast_op<int64_t>(number);
    else
      return false;
    return true;
  }

  static handle cast(const Size &size, return_value_policy, handle) {
    return (size.isStatic() ? int_(size.constantTerm()) : pybind11::cast(NamedSize{size}))
        .release();
  }
};

template <>
struct pybind11::detail::type_caster<luminal::ElementType> {
  using ElementType = luminal::ElementType;
  PYBIND11_TYPE_CASTER(ElementType, const_name("str"));

  bool load(handle source, bool) {
    if (source.is_none())
      return false;
    std::string name = str(isinstance<type>(source) ? module_::import("numpy").attr("dtype")(source)
                                                    : reinterpret_borrow<object>(source));
    value = luminal::frontend::parseDType(name.substr(name.starts_with("torch.") ? 6 : 0));
    return true;
  }

  static handle cast(ElementType type, return_value_policy, handle) {
    return str(nameOf(type)).release();
  }
};

#endif // LUMINAL_PYTHON_GRAPH_BINDINGS_H
