// The types of a tensor's elements, for the compiler, the front end and the runtime. Internal.
#ifndef LUMINAL_SUPPORT_ELEMENTTYPE_H
#define LUMINAL_SUPPORT_ELEMENTTYPE_H

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace luminal {

/// In the order of promotion, which is also that of `kElementTypes`.
enum class ElementType : uint8_t { I1, I8, I32, I64, F16, BF16, F32, F64 };

struct ElementInfo {
  ElementType type;
  /// As MLIR spells it, and as NumPy and PyTorch do.
  const char *name, *numpyName;
  /// In a .npy file, which has bf16 as f32.
  const char *npyDescriptor;
  int bytes;
  /// Of a float, the stored bits of its significand. Otherwise 0.
  int fractionBits;
  /// Bundles and the C API know it by this number, which must never change.
  int storedAs;
};

inline constexpr std::array kElementTypes = {
    ElementInfo{ElementType::I1, "i1", "bool", "|b1", 1, 0, 7},
    ElementInfo{ElementType::I8, "i8", "int8", "|i1", 1, 0, 6},
    ElementInfo{ElementType::I32, "i32", "int32", "<i4", 4, 0, 5},
    ElementInfo{ElementType::I64, "i64", "int64", "<i8", 8, 0, 4},
    ElementInfo{ElementType::F16, "f16", "float16", "<f2", 2, 10, 2},
    ElementInfo{ElementType::BF16, "bf16", "bfloat16", "<f4", 2, 7, 3},
    ElementInfo{ElementType::F32, "f32", "float32", "<f4", 4, 23, 1},
    ElementInfo{ElementType::F64, "f64", "float64", "<f8", 8, 52, 0}};

inline const ElementInfo &infoOf(ElementType type) { return kElementTypes[static_cast<int>(type)]; }
inline std::string nameOf(ElementType type) { return infoOf(type).name; }
inline int bytesOf(ElementType type) { return infoOf(type).bytes; }
inline bool isFloat(ElementType type) { return infoOf(type).fractionBits > 0; }
inline bool isHalf(ElementType type) { return isFloat(type) && bytesOf(type) == 2; }

/// The type that has `value` in one column of the table.
std::optional<ElementType> findType(const auto &value, auto column) {
  const auto *found = std::ranges::find(kElementTypes, value, column);
  return found == kElementTypes.end() ? std::nullopt : std::optional(found->type);
}

} // namespace luminal

#endif // LUMINAL_SUPPORT_ELEMENTTYPE_H
