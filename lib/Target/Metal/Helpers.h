// The few scalar functions that kernels need and Metal lacks. A file has only those that it calls.
#ifndef LUMINAL_LIB_TARGET_METAL_HELPERS_H
#define LUMINAL_LIB_TARGET_METAL_HELPERS_H

#include "llvm/ADT/StringRef.h"

namespace luminal::metal::helper {

inline constexpr llvm::StringLiteral kAs = R"(
// The same address in the same space, as a pointer to T.
template <typename T, typename U> inline device T *as(device U *p) {
  return reinterpret_cast<device T *>(p);
}
template <typename T, typename U> inline const device T *as(const device U *p) {
  return reinterpret_cast<const device T *>(p);
}
template <typename T, typename U> inline threadgroup T *as(threadgroup U *p) {
  return reinterpret_cast<threadgroup T *>(p);
}
)";
inline constexpr llvm::StringLiteral kMaximum = R"(
// Unlike max(), it keeps a NaN and puts +0 above -0.
inline float maximum(float a, float b) {
  if (a == b)
    return as_type<float>(as_type<uint>(a) & as_type<uint>(b));
  return a > b || isnan(a) ? a : b;
}
)";
inline constexpr llvm::StringLiteral kRemainder = R"(
// Metal leaves % undefined for a negative operand, but its division truncates.
template <typename T> inline T signed_remainder(T a, T b) { return T(a - a / b * b); }
)";
inline constexpr llvm::StringLiteral kToInteger = R"(
// Truncates and saturates. NaN gives 0.
template <typename T> inline T to_integer(float x) {
  const T most = T(~ulong(0) >> (65 - 8 * sizeof(T))), least = T(-most - 1);
  return isnan(x) ? T(0) : x <= float(least) ? least : x >= -float(least) ? most : T(x);
}
)";
inline constexpr llvm::StringLiteral kAddToHalfWord = R"(
// There are no 16-bit atomics, so this swaps the whole word around the element.
template <typename T> inline void add_atomically(device T *buffer, long index, T term) {
  device atomic_uint *word = reinterpret_cast<device atomic_uint *>(buffer) + index / 2;
  uint shift = uint(index % 2) * 16u;
  uint before = atomic_load_explicit(word, memory_order_relaxed), after;
  do {
    T sum = T(float(as_type<T>(ushort(before >> shift))) + float(term));
    after = (before & ~(0xffffu << shift)) | (uint(as_type<ushort>(sum)) << shift);
  } while (!atomic_compare_exchange_weak_explicit(word, &before, after, memory_order_relaxed,
                                                  memory_order_relaxed));
}
)";
inline constexpr llvm::StringLiteral kAddToLong = R"(
// There is no 64-bit atomic addition. The halves are right once every carry has arrived.
inline void add_atomically(device ulong *buffer, long index, ulong term) {
  device atomic_uint *words = reinterpret_cast<device atomic_uint *>(buffer + index);
  uint before = atomic_fetch_add_explicit(words, uint(term), memory_order_relaxed);
  uint carry = before + uint(term) < before ? 1u : 0u;
  atomic_fetch_add_explicit(words + 1, uint(term >> 32) + carry, memory_order_relaxed);
}
)";

} // namespace luminal::metal::helper

#endif // LUMINAL_LIB_TARGET_METAL_HELPERS_H
