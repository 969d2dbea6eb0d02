#include "Launcher.h"

#include "Arguments.h"
#include "Gil.h"

#include <pybind11/stl.h>

namespace py = pybind11;

namespace luminal::python {

using namespace runtime;

Launcher::Launcher(Runner &runner, py::handle library, std::vector<AxisOrder> arguments,
                   std::vector<Layout> results)
    : runner(runner), function(runner.function()), gpu(runner.gpu()),
      tensorType(library.attr("tensor_type")), byteType(library.attr("byte_type")),
      emptyStrided(library.attr("empty_strided")), copyIn(library.attr("copy_in")),
      copyBack(library.attr("copy_back")), argumentOrders(std::move(arguments)),
      resultLayouts(std::move(results)) {}

py::list Launcher::run(const py::args &values) const {
  checkArgumentCount(function, values.size());
  Call call{.stream = gpu == kHost ? nullptr : currentStream(tensorType, gpu),
            .returnsArrays = false};
  std::vector<Substitute> substitutes;
  call.arguments.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    py::handle value = PyTuple_GET_ITEM(values.ptr(), i);
    call.arguments.push_back(i < argumentOrders.size() ? bind(i, value, substitutes)
                                                       : carry(i, value));
  }
  call.results.resize(function.results.size());
  checkCall(runner, call);

  py::list tensors(resultLayouts.size());
  auto allocateResult = [&](size_t i, const Shape &stored) {
    py::object tensor;
    Buffer buffer = allocate({function.results[i].type.element, stored}, resultLayouts[i].first,
                             resultLayouts[i].second, tensor);
    PyList_SET_ITEM(tensors.ptr(), i, tensor.release().ptr());
    return buffer;
  };
  // The CPU learns a dynamic size only as it runs, so such a result is moved afterwards.
  std::vector<size_t> late;
  for (size_t i = 0; i < resultLayouts.size(); ++i) {
    const Shape &stored = call.sizes->results[i].shape;
    if (std::ranges::count(stored, kDynamicSize) == 0)
      call.results[i] = allocateResult(i, stored);
    else
      late.push_back(i);
  }
  py::object workspace;
  if (gpu != kHost && call.sizes->workspaceBytes > 0)
    call.workspace =
        allocate({ElementType::I8, {call.sizes->workspaceBytes}}, {0}, byteType, workspace);

  withoutGil([&] { runner.run(call); });

  for (size_t i : late) {
    const Buffer &computed = *call.results[i];
    char *target = allocateResult(i, computed.type.shape).data;
    // To give up the GIL can cost milliseconds, if another thread is waiting for it.
    constexpr int64_t kLongCopy = 1 << 20;
    auto copy = [&] { std::copy_n(computed.data, computed.type.bytes(), target); };
    computed.type.bytes() < kLongCopy ? copy() : withoutGil(copy);
    call.results[i].reset();
  }
  for (const Substitute &substitute : substitutes)
    if (std::ranges::count(function.results, substitute.argument, &Result::donor) > 0)
      copyBack(values[substitute.argument], substitute.copy);
  return tensors;
}

Buffer Launcher::bind(size_t argument, py::handle tensor,
                      std::vector<Substitute> &substitutes) const {
  const AxisOrder &order = argumentOrders[argument];
  if (std::optional<Buffer> buffer =
          naming(function, {argument}, [&] { return usable(tensor, order); }))
    return *std::move(buffer);
  substitutes.push_back({argument, copyIn(tensor, order)});
  return requireUsable(substitutes.back().copy, order);
}

/// The sizes are the number's positive part, its negative part if it may have one, and 0.
Buffer Launcher::carry(size_t argument, py::handle number) const {
  auto value = number.cast<int64_t>();
  Buffer buffer{.type = function.arguments[argument].type, .gpu = gpu, .followsStream = true};
  Shape &shape = buffer.type.shape;
  shape[0] = std::max<int64_t>(value, 0);
  if (shape.size() > 2)
    shape[1] = std::max<int64_t>(-value, 0);
  return buffer;
}

Buffer Launcher::allocate(TensorType type, const AxisOrder &order, py::handle dtype,
                          py::object &tensor) const {
  const Shape &stored = type.shape;
  py::tuple sizes(order.size()), strides(order.size());
  int64_t stride = 1;
  for (size_t place = order.size(); place-- > 0; stride *= std::max<int64_t>(stored[place], 1)) {
    PyTuple_SET_ITEM(sizes.ptr(), order[place], py::int_(stored[place]).release().ptr());
    PyTuple_SET_ITEM(strides.ptr(), order[place], py::int_(stride).release().ptr());
  }
  std::array words{sizes.ptr(), strides.ptr(), dtype.ptr()};
  tensor = py::reinterpret_steal<py::object>(
      PyObject_Vectorcall(emptyStrided.ptr(), words.data(), words.size(), nullptr));
  if (!tensor)
    throw py::error_already_set();
  return {.type = std::move(type), .data = dataOf(tensor), .gpu = gpu, .followsStream = true};
}

/// The runtime would copy a misaligned tensor itself, but wait for the GPU to free the copy.
std::optional<Buffer> Launcher::usable(py::handle tensor, const AxisOrder &order) const {
  std::optional<Buffer> buffer = viewInOrder(tensor, order, gpu);
  if (buffer && gpu != kHost && buffer->address() % kBufferAlignment != 0)
    buffer.reset();
  return buffer;
}

Buffer Launcher::requireUsable(py::handle tensor, const AxisOrder &order) const {
  std::optional<Buffer> buffer = usable(tensor, order);
  if (!buffer)
    throw Error("a new tensor is not dense, aligned and on ", deviceName(gpu));
  return *std::move(buffer);
}

} // namespace luminal::python
