// Writes small kernels of f32 by hand, and gives them data.
#ifndef LUMINAL_TEST_UNIT_SEARCH_KERNELBUILDER_H
#define LUMINAL_TEST_UNIT_SEARCH_KERNELBUILDER_H

#include "Interpreter.h"

#include <gtest/gtest.h>

namespace luminal::search::byhand {

constexpr ElementType kF32 = ElementType::F32;

struct Builder : Kernel {
  Index axis(const Index &extent) { return Index::variable(addAxis({extent})); }
  Access buffer(const Index &elements, const Index &offset) {
    buffers.push_back({kF32, elements});
    return {static_cast<int>(buffers.size()) - 1, offset};
  }
  TermId load(const Access &access) { return addAccess({Op::Load, kF32}, access, {}); }
  void store(const Access &access, TermId value) {
    stores.push_back(addAccess({Op::Store, kF32}, access, {}, value));
  }
  TermId reduce(Op op, const Index &axis, TermId terms) {
    return add({op, kF32, axis.axes().first()}, {terms});
  }
  TermId times(TermId a, TermId b) { return apply(Op::Mul, a, b); }
  TermId scaled(TermId a, double factor) { return times(a, number(kF32, factor)); }
  TermId minus(TermId a, TermId b) { return apply(Op::Add, a, scaled(b, -1)); }
};

/// Buffers of varied numbers.
inline Memory memoryFor(const Kernel &kernel) {
  Memory memory;
  double angle = 0;
  for (const Buffer &buffer : kernel.buffers)
    for (double &value : memory.emplace_back(buffer.elements.constantTerm()))
      value = 9 * std::sin(angle += 1.7);
  return memory;
}

inline void expectNear(const std::vector<double> &got, const std::vector<double> &want) {
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_NEAR(got[i], want[i], 1e-11) << "element " << i;
}

} // namespace luminal::search::byhand

#endif // LUMINAL_TEST_UNIT_SEARCH_KERNELBUILDER_H
