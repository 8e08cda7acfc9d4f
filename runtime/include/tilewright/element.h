// The element types, as C++ types and as run-time values.
#pragma once

#if __cplusplus < 202002L
#error "tilewright's C++ headers need -std=c++20 or later. tilewright/c_api.h works without it."
#endif

#include <cstdint>
#include <type_traits>

#include "tilewright/element_types.h"

namespace tilewright {

/// The bits of an IEEE 754 binary16 number.
struct Float16 {
  std::uint16_t bits;
};

/// The upper 16 bits of an IEEE 754 binary32 number.
struct BFloat16 {
  std::uint16_t bits;
};

#define TILEWRIGHT_ROW(name, ...) name,
enum class ElementType : int { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW

/// The type as schedules and messages spell it.
constexpr const char* name_of(ElementType type) {
#define TILEWRIGHT_ROW(name, ...) \
  case ElementType::name: return #name;
  switch (type) { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) }
#undef TILEWRIGHT_ROW
  return "an unknown type";
}

/// The bytes that one element takes on its own.
constexpr int size_of(ElementType type) {
#define TILEWRIGHT_ROW(name, NAME, Type, bits, ...) \
  case ElementType::name: return ((bits) + 7) / 8;
  switch (type) { TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) }  // NOLINT(bugprone-branch-clone)
#undef TILEWRIGHT_ROW
  return 1;
}

namespace detail {

#define TILEWRIGHT_ROW(name, NAME, Type, ...) \
  constexpr ElementType type_at(const Type*) { return ElementType::name; }
TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW

}  // namespace detail

template <class T>
inline constexpr ElementType kElementType = detail::type_at(static_cast<const T*>(nullptr));

}  // namespace tilewright
