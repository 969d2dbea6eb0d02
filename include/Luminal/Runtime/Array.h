// Arrays as users' files hold them, in more element types than the language has. Internal.
#ifndef LUMINAL_RUNTIME_ARRAY_H
#define LUMINAL_RUNTIME_ARRAY_H

#include "Luminal/Runtime/Tensor.h"

namespace luminal::runtime {

struct ArrayElement {
  /// `Opaque` is two bytes without a type, which is how NumPy saves ml_dtypes' bfloat16.
  enum class Kind : uint8_t { Float, BrainFloat, Signed, Unsigned, Bool, Opaque };
  Kind kind = Kind::Float;
  int64_t bytes = 0;

  /// As NumPy names it: "float32".
  std::string name() const;
};

/// Dense, row-major and little-endian.
struct Array {
  ArrayElement element;
  Shape shape;
  std::string data;
};

/// Throws if the shape is past the limits on a tensor's rank and size. The error reads on from the
/// array's name: "has 13 axes, ...".
int64_t countElements(const Shape &shape);

/// Rounds floats to a float type, and converts integers to an integer type that holds them all.
/// Otherwise it throws an error that reads on from the array's name: "holds int32 elements".
HostTensor convertArray(Array array, ElementType type);

/// Copies elements of 1, 2, 4 or 8 bytes into row-major order. The strides count elements.
void gatherElements(char *target, const char *source, const Shape &shape, const int64_t *strides,
                    int64_t elementBytes);
std::string convertFloats(std::string data, ElementType from, ElementType to);

} // namespace luminal::runtime

#endif // LUMINAL_RUNTIME_ARRAY_H
