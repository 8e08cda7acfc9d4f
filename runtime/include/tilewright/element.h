// The types that a tensor's elements may have, as C++ types and as run-time values.
#pragma once

#if __cplusplus < 202002L
#error "tilewright's C++ headers need -std=c++20 or later. tilewright/c_api.h works without it."
#endif

#include <cstdint>
#include <type_traits>

#include "tilewright/element_types.h"

namespace tilewright {

/// An f16: an IEEE 754 half-precision float. It only holds the number, and has no arithmetic.
struct Float16 {
  /// The number's binary16 encoding.
  std::uint16_t bits;
};

/// A bf16: a float with the range of an f32, and less precision. It only holds the number, and has no
/// arithmetic.
struct BFloat16 {
  /// The upper 16 bits of the number's encoding as an f32.
  std::uint16_t bits;
};

#define TILEWRIGHT_ROW(name, ...) name,
/// An element type, as a value. The names give the width in bits: f and bf are floats, i is a signed integer
/// and u is an unsigned one.
enum class ElementType : int { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW

/// The name of a type as schedules and messages spell it, such as "bf16".
constexpr const char* name_of(ElementType type) {
#define TILEWRIGHT_ROW(name, ...) \
  case ElementType::name: return #name;
  switch (type) { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) }
#undef TILEWRIGHT_ROW
  return "an unknown type";
}

/// The bytes that one element takes on its own.
constexpr int size_of(ElementType type) {
// A hexadecimal digit for each type. Every address is worked out from this, and a switch would branch in
// each.
#define TILEWRIGHT_ROW(name, NAME, Type, bits, ...) \
  | std::uint64_t{((bits) + 7) / 8 - 1} << 4 * static_cast<int>(ElementType::name)
  constexpr std::uint64_t kSizesLessOne = 0 TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW);
#undef TILEWRIGHT_ROW
  const auto index = static_cast<unsigned>(type);
  return index < 16 ? static_cast<int>(kSizesLessOne >> 4 * index & 15) + 1 : 1;
}

namespace detail {

#define TILEWRIGHT_ROW(name, NAME, Type, ...) \
  constexpr ElementType type_at(const Type*) { return ElementType::name; }
TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW

}  // namespace detail

/// The ElementType of a C++ type. For example, `kElementType<float>` is `ElementType::f32`.
template <class T>
inline constexpr ElementType kElementType = detail::type_at(static_cast<const T*>(nullptr));

}  // namespace tilewright
