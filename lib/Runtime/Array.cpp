#include "Luminal/Runtime/Array.h"

#include "Luminal/Runtime/Error.h"

#include <bit>
#include <cstring>

namespace luminal::runtime {

using Kind = ArrayElement::Kind;

std::string ArrayElement::name() const {
  constexpr std::array kNames = {"float", "bfloat", "int", "uint", "bool", "void"};
  std::string name = kNames.at(static_cast<size_t>(kind));
  return kind == Kind::Bool ? name : concat(name, 8 * bytes);
}

int64_t countElements(const Shape &shape) {
  if (std::ssize(shape) > kMaxRank)
    throw Error("has ", shape.size(), " axes, but a tensor has at most ", kMaxRank);
  // An empty axis counts as 1, so that the strides of an empty tensor fit as well.
  int64_t room = kMaxElements, count = 1;
  for (int64_t size : shape) {
    room /= std::max<int64_t>(size, 1);
    if (room == 0)
      throw Error("is too large; a tensor has under 2^60 elements");
    count *= size;
  }
  return count;
}

template <size_t Bytes>
static char *gather(char *target, const char *source, const int64_t *sizes, const int64_t *strides,
                    size_t rank) {
  int64_t size = *sizes, step = *strides * static_cast<int64_t>(Bytes);
  if (rank > 1)
    for (int64_t i = 0; i < size; ++i)
      target = gather<Bytes>(target, source + i * step, sizes + 1, strides + 1, rank - 1);
  else
    for (int64_t i = 0; i < size; ++i, target += Bytes)
      std::memcpy(target, source + i * step, Bytes);
  return target;
}

void gatherElements(char *target, const char *source, const Shape &shape, const int64_t *strides,
                    int64_t elementBytes) {
  constexpr std::array kGathers = {gather<1>, gather<2>, gather<4>, gather<8>};
  kGathers[std::countr_zero<uint64_t>(elementBytes)](target, source, shape.data(), strides,
                                                     shape.size());
}

std::string convertFloats(std::string data, ElementType from, ElementType to) {
  if (from == to)
    return data;
  size_t fromBytes = bytesOf(from), toBytes = bytesOf(to), count = data.size() / fromBytes;
  std::string converted(count * toBytes, '\0');
  // A bf16 is the upper half of an f32. Copying it keeps even a NaN's bits.
  if (from == ElementType::BF16 && to == ElementType::F32) {
    for (size_t i = 0; i < count; ++i)
      std::memcpy(&converted[4 * i + 2], &data[2 * i], 2);
    return converted;
  }
  for (size_t i = 0; i < count; ++i)
    storeFloat(to, loadFloat(from, &data[i * fromBytes]), &converted[i * toBytes]);
  return converted;
}

static std::string convertIntegers(Array array, ElementType to) {
  auto [kind, fromBytes] = array.element;
  if (kind == Kind::Signed && fromBytes == bytesOf(to))
    return std::move(array.data);
  size_t toBytes = bytesOf(to), count = array.data.size() / fromBytes;
  std::string converted(count * toBytes, '\0');
  for (size_t i = 0; i < count; ++i) {
    const char *source = &array.data[i * fromBytes];
    int64_t value = 0;
    if (kind == Kind::Unsigned)
      std::memcpy(&value, source, fromBytes);
    else
      value = loadInteger(fromBytes, source);
    std::memcpy(&converted[i * toBytes], &value, toBytes);
    if (kind == Kind::Unsigned && value < 0)
      throw Error("holds ", static_cast<uint64_t>(value), ", which does not fit");
    if (loadInteger(bytesOf(to), &converted[i * toBytes]) != value)
      throw Error("holds ", value, ", which does not fit");
  }
  return converted;
}

HostTensor convertArray(Array array, ElementType type) {
  using enum ElementType;
  auto [kind, bytes] = array.element;
  HostTensor tensor{{type, array.shape}};
  if (kind == Kind::Float && isFloat(type)) {
    constexpr std::array kByQuarters = {F16, F32, F64};
    tensor.data = convertFloats(std::move(array.data), kByQuarters.at(bytes / 4), type);
  } else if ((kind == Kind::BrainFloat && isFloat(type)) ||
             (kind == Kind::Opaque && type == BF16)) {
    tensor.data = convertFloats(std::move(array.data), BF16, type);
  } else if (kind == Kind::Bool && type == I1) {
    tensor.data = std::move(array.data);
    for (char &flag : tensor.data)
      flag = flag != 0 ? 1 : 0;
  } else if ((kind == Kind::Signed || kind == Kind::Unsigned) && !isFloat(type) && type != I1) {
    tensor.data = convertIntegers(std::move(array), type);
  } else {
    throw Error("holds ", array.element.name(), " elements");
  }
  return tensor;
}

} // namespace luminal::runtime
