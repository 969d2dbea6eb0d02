// Tensors from and to other libraries, by DLPack's Python protocol and its C exchange API.
#ifndef LUMINAL_LIB_PYTHON_RUNTIME_DLPACK_H
#define LUMINAL_LIB_PYTHON_RUNTIME_DLPACK_H

#include "Luminal/Runner/Buffer.h"

#include <pybind11/pybind11.h>

struct DLPackExchangeAPI;

namespace luminal::python {

/// Borrows the tensors of one call. A dense tensor is never copied, and a strided one on the host
/// is. An error reads on from the tensor's name: "holds uint8 elements, ...".
class Importer {
public:
  /// Tensors on a GPU are made ready for `stream`.
  explicit Importer(std::optional<runtime::Handle> stream) : chosenStream(stream) {}

  /// The fast way, through the exchange API of the value's type. If there is no stream yet, the
  /// library's current one is chosen. Nothing if the value needs `borrow`.
  std::optional<runtime::Buffer> borrowDirectly(pybind11::handle value);

  /// Through `__dlpack__`. Nothing if the value has none.
  std::optional<runtime::Buffer> borrow(pybind11::handle value);

  /// The default stream, unless another was chosen.
  runtime::Handle stream() const { return chosenStream.value_or(nullptr); }

  /// That of a library which lent a GPU's tensor and works on `stream()`. Empty if there is none.
  runtime::Allocator allocator(int gpu) const;

private:
  std::optional<runtime::Handle> chosenStream;
  const DLPackExchangeAPI *library = nullptr;
};

/// A tensor's axes, from the outermost in memory to the innermost.
using AxisOrder = std::vector<size_t>;

/// The memory of a tensor whose type has the exchange API, with the axes in that order, and uint8
/// as int8. Nothing unless the values lie there densely, on that GPU or the host. The caller must
/// keep the tensor, and use it on the library's current stream.
std::optional<runtime::Buffer> viewInOrder(pybind11::handle tensor, const AxisOrder &order,
                                           int gpu);

/// Where a plain tensor whose type has the exchange API starts.
char *dataOf(pybind11::handle tensor);

/// That of the library whose type of tensors this is.
runtime::Handle currentStream(pybind11::handle tensorType, int gpu);

/// DLPack's type and number of the buffer's device.
std::pair<int, int> dlpackDevice(const runtime::Buffer &buffer);

/// A capsule that shares the buffer's memory.
pybind11::capsule exportBuffer(const runtime::Buffer &buffer, bool isVersioned, bool isCopy);

} // namespace luminal::python

#endif // LUMINAL_LIB_PYTHON_RUNTIME_DLPACK_H
