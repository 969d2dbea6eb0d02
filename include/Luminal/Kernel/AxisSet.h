// A set of a kernel's loop axes. Internal.
#ifndef LUMINAL_KERNEL_AXISSET_H
#define LUMINAL_KERNEL_AXISSET_H

#include <bit>
#include <compare>
#include <cstdint>
#include <vector>

namespace luminal {

class AxisSet {
public:
  static constexpr int kCapacity = 64;

  AxisSet() = default;
  AxisSet(std::initializer_list<int> axes) {
    for (int axis : axes)
      insert(axis);
  }

  void insert(int axis) { bits |= uint64_t{1} << axis; }
  bool contains(int axis) const { return axis >= 0 && (bits >> axis & 1); }
  bool includes(AxisSet other) const { return (other.bits & ~bits) == 0; }
  bool empty() const { return bits == 0; }
  int size() const { return std::popcount(bits); }
  int first() const { return std::countr_zero(bits); }
  int last() const { return kCapacity - 1 - std::countl_zero(bits); }
  /// How many of the set's axes come before `axis`.
  int positionOf(int axis) const { return std::popcount(bits & ((uint64_t{1} << axis) - 1)); }

  AxisSet with(int axis) const { return *this | AxisSet{axis}; }
  AxisSet without(int axis) const { return *this - AxisSet{axis}; }
  AxisSet operator|(AxisSet other) const { return fromBits(bits | other.bits); }
  AxisSet operator&(AxisSet other) const { return fromBits(bits & other.bits); }
  AxisSet operator-(AxisSet other) const { return fromBits(bits & ~other.bits); }
  AxisSet &operator|=(AxisSet other) { return *this = *this | other; }
  auto operator<=>(const AxisSet &) const = default;

  struct Iterator {
    uint64_t rest;
    int operator*() const { return std::countr_zero(rest); }
    void operator++() { rest &= rest - 1; }
    bool operator==(const Iterator &) const = default;
  };
  Iterator begin() const { return {bits}; }
  static Iterator end() { return {0}; }

private:
  static AxisSet fromBits(uint64_t bits) {
    AxisSet set;
    set.bits = bits;
    return set;
  }
  uint64_t bits = 0;
};

/// The axes of each set in turn.
inline std::vector<int> inOrder(std::initializer_list<AxisSet> sets) {
  std::vector<int> order;
  for (AxisSet set : sets)
    for (int axis : set)
      order.push_back(axis);
  return order;
}

/// The most axes that a finished kernel has: the highest rank of a tensor.
constexpr int kMaxKernelAxes = 12;

} // namespace luminal

#endif // LUMINAL_KERNEL_AXISSET_H
