// The types of a program's scalars and tensor elements, which [[map]] rules name too: the element types, and
// two more that are stored as one of those.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "contract/types.h"

namespace tilewright::gen {

#define TILEWRIGHT_ROW(name, ...) name,
enum class Element : std::uint8_t { i1, index, TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW) };
#undef TILEWRIGHT_ROW

constexpr Element element_of(ElementType type) {
  return static_cast<Element>(static_cast<int>(Element::index) + 1 + static_cast<int>(type));
}

/// An i1 is stored in a byte, as 0 or 1.
constexpr ElementType storage_type(Element type) {
  if (type == Element::i1) return ElementType::u8;
  if (type == Element::index) return ElementType::i64;
  return static_cast<ElementType>(static_cast<int>(type) - static_cast<int>(Element::index) - 1);
}

constexpr std::string_view name_of(Element type) {
  return type == Element::i1 ? "i1" : type == Element::index ? "index" : name_of(storage_type(type));
}

/// A program's integers have no sign: its operations say how they read them. So no name gives an unsigned
/// type.
constexpr std::optional<Element> element_named(std::string_view name) {
  for (const Element own : {Element::i1, Element::index}) {
    if (name == name_of(own)) return own;
  }
  const std::optional<ElementType> type = detail::type_named(name);
  if (!type || detail::row_of(*type).encoding == detail::Encoding::unsigned_int) return std::nullopt;
  return element_of(*type);
}

constexpr int bits_of(Element type) {
  return type == Element::i1 ? 1 : detail::row_of(storage_type(type)).bits;
}
constexpr int bytes_of(Element type) { return size_of(storage_type(type)); }
constexpr bool is_float(Element type) { return detail::row_of(storage_type(type)).is_float(); }

}  // namespace tilewright::gen
