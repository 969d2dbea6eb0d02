// Diagonals and triangles of matrices.
#include "Luminal/Frontend/Node.h"

namespace luminal::frontend {

static std::vector<Tensor> diagonalIndices(const Size &count, int64_t offset) {
  Tensor steps = iota({count}, 0, ElementType::I64);
  return {steps + Size(std::max<int64_t>(-offset, 0)), steps + Size(std::max<int64_t>(offset, 0))};
}

Tensor diagonal(const Tensor &x, const Size &count, int64_t offset) {
  return take(x, diagonalIndices(count, offset), -2, kTrusted);
}

Tensor putDiagonal(const Tensor &x, const Tensor &values, int64_t offset) {
  return put(x, diagonalIndices(values.size(-1), offset), values, -2, false, kTrusted);
}

Tensor triangle(const Tensor &x, const Size &offset, bool isUpper) {
  Shape matrix{x.size(-2), x.size(-1)};
  Tensor rows = iota(matrix, 0, ElementType::I64), columns = iota(matrix, 1, ElementType::I64);
  Tensor edge = offset == 0 ? rows : rows + offset;
  return where(isUpper ? columns < edge : edge < columns, false, x);
}

} // namespace luminal::frontend
