// luminal.Tensor: its operators, indexing and methods, with NumPy's habits.
#include "Bindings.h"

#include "Luminal/Frontend/Node.h"

namespace luminal::frontend {

using namespace py::literals;
using Class = py::class_<Tensor>;

/// None for every axis, or one, or several.
using AxisChoice = std::optional<std::variant<int, Axes>>;

static Axes axesOf(const Tensor &x, const AxisChoice &choice) {
  if (!choice)
    return axisRange(0, x.rank());
  return choice->index() == 0 ? Axes{std::get<int>(*choice)} : std::get<Axes>(*choice);
}

static Tensor fromPython(const py::object &value) {
  if (py::isinstance<Tensor>(value))
    return value.cast<Tensor>();
  if (py::isinstance<py::bool_>(value))
    return value.cast<bool>();
  if (py::isinstance<py::int_>(value) || py::isinstance<NamedSize>(value))
    return value.cast<Size>();
  if (py::isinstance<py::float_>(value))
    return value.cast<double>();
  py::object array = py::module_::import("numpy").attr("asarray")(value);
  array = array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="));
  return constant(array.attr("tobytes")().cast<std::string>(), array.attr("shape").cast<Shape>(),
                  array.attr("dtype").cast<ElementType>());
}

static Tensor subscript(const Tensor &whole, const py::object &key) {
  py::tuple entries = py::isinstance<py::tuple>(key) ? py::tuple(key) : py::make_tuple(key);
  auto isNumber = [](py::handle entry) {
    return py::isinstance<NamedSize>(entry) ||
           (py::detail::make_caster<int64_t>().load(entry, false) &&
            !py::isinstance<py::bool_>(entry));
  };
  int unnamed = whole.rank(), ellipses = 0;
  bool hasTensors = false;
  for (py::handle entry : entries) {
    if (entry.is(py::ellipsis()))
      ++ellipses;
    else if (!entry.is_none())
      --unnamed, hasTensors |= !isNumber(entry) && !py::isinstance<py::slice>(entry);
  }
  if (unnamed < 0 || ellipses > 1)
    throw Error("too many indices for a tensor of shape ", describe(whole.shape()));

  Tensor x = whole;
  std::vector<OptionalTensor> indices;
  for (py::handle entry : entries) {
    auto axis = static_cast<int>(indices.size());
    if (entry.is(py::ellipsis())) {
      indices.resize(axis + unnamed);
    } else if (entry.is_none()) {
      x = unsqueeze(x, axis), indices.emplace_back();
    } else if (py::isinstance<py::slice>(entry)) {
      auto bound = [&](const char *name) { return entry.attr(name).cast<std::optional<Size>>(); };
      int64_t step = entry.attr("step").cast<std::optional<int64_t>>().value_or(1);
      x = slice(x, axis, bound("start"), bound("stop"), step), indices.emplace_back();
    } else if (isNumber(entry)) {
      Tensor row = pick(x, axis, entry.cast<Size>());
      // Beside a tensor, NumPy counts a number as one too, which decides where their axes go.
      x = hasTensors ? unsqueeze(row, axis) : row;
      if (hasTensors)
        indices.emplace_back(cast(0, ElementType::I32));
    } else {
      indices.emplace_back(fromPython(py::reinterpret_borrow<py::object>(entry)));
    }
  }
  return index(x, indices, {.wraps = true});
}

using Binary = Tensor (*)(const Tensor &, const Tensor &);

static void bindOperators(Class &tensor) {
  auto bind = [&](const std::string &name, Binary apply, bool isReflected = true) {
    tensor.def(("__" + name + "__").c_str(), apply, py::is_operator());
    if (isReflected)
      tensor.def(("__r" + name + "__").c_str(),
                 [apply](const Tensor &b, const Tensor &a) { return apply(a, b); },
                 py::is_operator());
  };
  // clang-format off
  for (auto [name, apply] : std::initializer_list<std::pair<const char *, Binary>>{
           {"add", operator+}, {"sub", operator-}, {"mul", operator*}, {"truediv", operator/},
           {"floordiv", floorDivide}, {"mod", remainder}, {"pow", pow}, {"matmul", matmul},
           {"and", operator&}, {"or", operator|}, {"xor", operator^},
           {"lshift", operator<<}, {"rshift", operator>>}})
    bind(name, apply);
  for (auto [name, apply] : std::initializer_list<std::pair<const char *, Binary>>{
           {"lt", operator<}, {"le", operator<=}, {"gt", operator>}, {"ge", operator>=},
           {"eq", equal}, {"ne", [](const Tensor &a, const Tensor &b) { return !equal(a, b); }}})
    bind(name, apply, false);
  // clang-format on
  tensor.def("__neg__", [](const Tensor &x) { return -x; })
      .def("__invert__", [](const Tensor &x) { return ~x; })
      .def("__abs__", [](const Tensor &x) { return abs(x); })
      .def("__getitem__", subscript)
      .def("__hash__", [](const Tensor &x) { return reinterpret_cast<intptr_t>(&x.node()); })
      .def("__bool__", [](const Tensor &) -> bool {
        throw Error("a tensor has no value until its program runs; use luminal.where");
      });
  // Without these, NumPy would take the operator, and Python would iterate by index until it
  // failed.
  for (const char *name : {"__array_ufunc__", "__iter__"})
    tensor.attr(name) = py::none();
}

static void bindReductions(Class &tensor) {
  using Reduction = Tensor (*)(const Tensor &, const Axes &, bool);
  // clang-format off
  for (auto [name, reduce] : std::initializer_list<std::pair<const char *, Reduction>>{
           {"sum", sum}, {"mean", mean}, {"prod", prod}, {"max", max}, {"min", min},
           {"any", any}, {"all", all}})
    // clang-format on
    tensor.def(
        name,
        [apply = reduce](const Tensor &x, const AxisChoice &axis, bool keep) {
          return apply(x, axesOf(x, axis), keep);
        },
        "axis"_a = py::none(), "keepdims"_a = false);
  tensor.def(
      "var",
      [](const Tensor &x, const AxisChoice &axis, bool keep, double correction) {
        return variance(x, axesOf(x, axis), keep, correction);
      },
      "axis"_a = py::none(), "keepdims"_a = false, "ddof"_a = 0);
  for (auto [name, find] : {std::pair("argmax", &argmax), std::pair("argmin", &argmin)})
    tensor.def(
        name,
        [apply = find](const Tensor &x, std::optional<int> axis, bool keep) {
          if (axis)
            return apply(x, *axis, keep);
          return reshape(apply(reshape(x, {-1}), 0, false), Shape(keep ? x.rank() : 0, 1));
        },
        "axis"_a = py::none(), "keepdims"_a = false);
  tensor.def("cumsum", cumsum, "axis"_a).def("cumprod", cumprod, "axis"_a);
}

/// f(1, 2) and f((1, 2)) alike.
template <typename List>
static List listOf(const py::args &arguments) {
  bool isNested = arguments.size() == 1 && (py::isinstance<py::tuple>(arguments[0]) ||
                                            py::isinstance<py::list>(arguments[0]));
  return isNested ? arguments[0].cast<List>() : arguments.cast<List>();
}

static Tensor transpose(const Tensor &x, Axes axes) {
  for (int axis = axes.empty() ? x.rank() : 0; axis > 0; --axis)
    axes.push_back(axis - 1);
  return permute(x, axes);
}

void bindTensor(py::module_ &module) {
  Class tensor(module, "Tensor", "A value of a program that is being recorded.");
  tensor.def(py::init(&fromPython), "value"_a)
      .def_property_readonly("shape",
                             [](const Tensor &x) { return py::tuple(py::cast(x.shape())); })
      .def_property_readonly("dtype", &Tensor::dtype)
      .def_property_readonly("ndim", &Tensor::rank)
      .def_property_readonly("T", [](const Tensor &x) { return transpose(x, {}); })
      .def_property_readonly("mT", [](const Tensor &x) { return swapAxes(x, -1, -2); })
      .def("__repr__",
           [](const Tensor &x) {
             return "Tensor(shape=" + describe(x.shape()) + ", dtype=" + nameOf(x.dtype()) + ")";
           })
      .def("astype", cast, "dtype"_a)
      .def("view", bitcast, "dtype"_a)
      .def("reshape",
           [](const Tensor &x, const py::args &shape) { return reshape(x, listOf<Shape>(shape)); })
      .def("transpose",
           [](const Tensor &x, const py::args &axes) { return transpose(x, listOf<Axes>(axes)); })
      .def("swapaxes", swapAxes)
      .def(
          "squeeze",
          [](const Tensor &x, const std::variant<int, Axes> &axis) {
            return squeeze(x, axesOf(x, axis));
          },
          "axis"_a);
  bindOperators(tensor);
  bindReductions(tensor);
  py::implicitly_convertible<py::object, Tensor>();
}

} // namespace luminal::frontend
