#include "Arguments.h"

#include "DLPack.h"

namespace py = pybind11;

namespace luminal::python {

using namespace runtime;

namespace {

std::string nameOf(const Function &function, Slot slot) {
  if (slot.isOutput)
    return concat("out[", slot.index, "]");
  const std::string &name = function.arguments[slot.index].name;
  return concat("argument ", slot.index, name.empty() ? "" : " ('" + name + "')");
}

template <typename... Parts>
[[noreturn]] void fail(const Function &function, Slot slot, const Parts &...parts) {
  throw Error::at(slot.isOutput ? function.place : function.arguments[slot.index].place,
                  nameOf(function, slot), " of @", function.name, " ", parts...);
}

const TensorType &typeOf(const Function &function, Slot slot) {
  return slot.isOutput ? function.results[slot.index].type : function.arguments[slot.index].type;
}

void checkBuffer(const Function &function, int gpu, Slot slot, const Buffer &buffer) {
  if (!buffer.isOnHost() && buffer.gpu != gpu)
    fail(function, slot, "is on ", deviceName(buffer.gpu), ", but the executable takes tensors on ",
         deviceName(gpu));
  const TensorType &declared = typeOf(function, slot);
  if (buffer.type.element != declared.element || !declared.admits(buffer.type.shape))
    fail(function, slot, "is ", buffer.type.str(), "; expected ", declared.str());
  if (slot.isOutput && buffer.whyUnwritable)
    fail(function, slot, buffer.whyUnwritable, ", so it cannot be written");
}

/// The runtime does this for a GPU's memory, but sees only its own copies of the host's.
void checkOverlaps(const Function &function, const Call &call) {
  struct Extent {
    DevicePointer start, end;
    Slot slot;
    bool isWritten;
  };
  std::vector<bool> isDonated(call.arguments.size());
  std::vector<Extent> extents;
  auto add = [&](const Buffer &buffer, Slot slot, bool isWritten) {
    if (buffer.isOnHost() && buffer.type.bytes() > 0)
      extents.push_back(
          {buffer.address(), buffer.address() + buffer.type.bytes(), slot, isWritten});
  };
  for (size_t i = 0; i < call.results.size(); ++i)
    if (std::optional<uint32_t> donor = function.results[i].donor)
      isDonated[*donor] = true;
    else if (call.results[i])
      add(*call.results[i], {i, true}, true);
  for (size_t i = 0; i < call.arguments.size(); ++i)
    add(call.arguments[i], {i}, isDonated[i]);
  std::ranges::sort(extents, {}, [](const Extent &extent) {
    return std::tuple(extent.start, extent.slot.isOutput, extent.slot.index);
  });
  const Extent *furthest = nullptr;
  for (const Extent &extent : extents) {
    if (furthest && extent.start < furthest->end && (extent.isWritten || furthest->isWritten))
      fail(function, extent.slot, "overlaps ", nameOf(function, furthest->slot),
           "; only arguments that are not donated may overlap");
    if (!furthest || extent.end > furthest->end)
      furthest = &extent;
  }
}

std::optional<Buffer> borrowDirectly(Importer &importer, py::handle value) {
  static const py::handle bufferType = py::type::of<Buffer>().release();
  if (py::type::handle_of(value).is(bufferType))
    return value.cast<Buffer>();
  return importer.borrowDirectly(value);
}

Buffer borrow(Importer &importer, py::handle value, ElementType declared, py::handle convert) {
  std::exception_ptr refusal;
  try {
    if (std::optional<Buffer> buffer = importer.borrow(value))
      return *std::move(buffer);
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_BufferError))
      throw;
    refusal = std::current_exception();
  }
  py::object converted = convert(value, infoOf(declared).numpyName);
  if (!converted.is_none())
    return converted.cast<Buffer>();
  if (refusal)
    std::rethrow_exception(refusal);
  throw Error("has the type ", Py_TYPE(value.ptr())->tp_name,
              "; expected a tensor with __dlpack__, or a number");
}

} // namespace

void rethrowNaming(const Function &function, Slot slot) {
  try {
    throw;
  } catch (const Error &error) {
    fail(function, slot, error.what());
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError))
      throw;
    std::string message = py::str(error.value());
    fail(function, slot, "cannot be read: ", message.substr(0, message.find('\n')));
  }
}

void checkCall(Runner &runner, Call &call) {
  const Function &function = runner.function();
  int gpu = runner.gpu();
  for (size_t i = 0; i < call.arguments.size(); ++i)
    checkBuffer(function, gpu, {i}, call.arguments[i]);
  bool writesHost = false;
  for (size_t i = 0; i < call.results.size(); ++i) {
    const std::optional<Buffer> &given = call.results[i];
    if (given) {
      checkBuffer(function, gpu, {i, true}, *given);
      writesHost |= given->isOnHost();
    }
    if (std::optional<uint32_t> donor = function.results[i].donor) {
      const Buffer &home = call.arguments[*donor];
      if (home.whyUnwritable)
        fail(function, {*donor}, home.whyUnwritable, ", so it cannot be updated in place");
      if (given && (home.data != given->data || home.gpu != given->gpu))
        fail(function, {i, true}, "is not the donated argument ", *donor,
             ", in which that result lives");
      writesHost |= home.isOnHost();
    }
  }
  if (writesHost)
    checkOverlaps(function, call);
  call.sizes = runner.sizesOf(call.arguments);
}

Call prepareCall(Runner &runner, const py::list &arguments, const py::list &out,
                 std::optional<Handle> stream, py::handle convert) {
  const Function &function = runner.function();
  checkArgumentCount(function, arguments.size());
  struct Given {
    py::handle value;
    Slot slot;
    std::optional<Buffer> buffer;
  };
  std::vector<Given> values;
  values.reserve(arguments.size() + out.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    values.push_back({arguments[i], {i}});
  for (size_t i = 0; i < std::min(out.size(), function.results.size()); ++i)
    if (!out[i].is_none())
      values.push_back({out[i], {i, true}});

  // The first pass may choose the stream, which the second must name.
  Importer importer(stream);
  for (Given &given : values)
    given.buffer =
        naming(function, given.slot, [&] { return borrowDirectly(importer, given.value); });
  Call call{.stream = importer.stream(), .allocate = importer.allocator(runner.gpu())};
  call.arguments.reserve(arguments.size());
  call.results.resize(function.results.size());
  for (Given &given : values) {
    if (!given.buffer)
      given.buffer = naming(function, given.slot, [&] {
        return borrow(importer, given.value, typeOf(function, given.slot).element, convert);
      });
    if (given.slot.isOutput)
      call.results[given.slot.index] = std::move(given.buffer);
    else
      call.arguments.push_back(std::move(*given.buffer));
  }
  checkCall(runner, call);
  return call;
}

} // namespace luminal::python
