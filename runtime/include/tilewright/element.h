// The element types, as C++ types and as run-time values.
#pragma once

#if __cplusplus < 202002L
#error "tilewright's C++ headers need -std=c++20 or later. tilewright/c_api.h works without it."
#endif

#include <cstdint>
#include <type_traits>

namespace tilewright {

/// The bits of an IEEE 754 binary16 number.
struct Float16 {
  std::uint16_t bits;
};

/// The upper 16 bits of an IEEE 754 binary32 number.
struct BFloat16 {
  std::uint16_t bits;
};

enum class ElementType : int { f32, f64, f16, bf16, i8, u8, i16, i32, i64 };

/// The type as schedules and messages spell it.
constexpr const char* name_of(ElementType type) {
  switch (type) {
    case ElementType::f32: return "f32";
    case ElementType::f64: return "f64";
    case ElementType::f16: return "f16";
    case ElementType::bf16: return "bf16";
    case ElementType::i8: return "i8";
    case ElementType::u8: return "u8";
    case ElementType::i16: return "i16";
    case ElementType::i32: return "i32";
    case ElementType::i64: return "i64";
  }
  return "an unknown type";
}

/// Bytes in one element.
constexpr int size_of(ElementType type) {
  switch (type) {
    case ElementType::i8:
    case ElementType::u8: return 1;
    case ElementType::f16:
    case ElementType::bf16:
    case ElementType::i16: return 2;
    case ElementType::f32:
    case ElementType::i32: return 4;
    case ElementType::f64:
    case ElementType::i64: return 8;
  }
  return 1;
}

namespace detail {
constexpr ElementType type_at(const float*) { return ElementType::f32; }
constexpr ElementType type_at(const double*) { return ElementType::f64; }
constexpr ElementType type_at(const Float16*) { return ElementType::f16; }
constexpr ElementType type_at(const BFloat16*) { return ElementType::bf16; }
constexpr ElementType type_at(const std::int8_t*) { return ElementType::i8; }
constexpr ElementType type_at(const std::uint8_t*) { return ElementType::u8; }
constexpr ElementType type_at(const std::int16_t*) { return ElementType::i16; }
constexpr ElementType type_at(const std::int32_t*) { return ElementType::i32; }
constexpr ElementType type_at(const std::int64_t*) { return ElementType::i64; }
}  // namespace detail

template <class T>
inline constexpr ElementType kElementType = detail::type_at(static_cast<const T*>(nullptr));

}  // namespace tilewright
