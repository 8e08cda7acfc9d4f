// The table of tilewright/element_types.h, as data.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>

#include "tilewright/matmul.h"

namespace tilewright::detail {

enum class Encoding : std::uint8_t { ieee_float, brain_float, signed_int, unsigned_int };

struct TypeRow {
  ElementType type;
  int bits;
  Encoding encoding;
  int fraction_bits;

  constexpr bool is_float() const {
    return encoding == Encoding::ieee_float || encoding == Encoding::brain_float;
  }
};

#define TILEWRIGHT_ROW(name, NAME, Type, bits, encoding, fraction) \
  {ElementType::name, bits, Encoding::encoding, fraction},
inline constexpr TypeRow kTypes[] = {TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)};
#undef TILEWRIGHT_ROW

/// Whether a number from a C caller or a file is an ElementType.
constexpr bool is_element_type(int number) { return number >= 0 && number < std::ssize(kTypes); }

constexpr const TypeRow& row_of(ElementType type) { return kTypes[static_cast<int>(type)]; }

/// Kernels widen such a type to f32 to compute with it.
constexpr bool is_narrow_float(ElementType type) { return row_of(type).is_float() && row_of(type).bits < 32; }

constexpr std::optional<ElementType> type_named(std::string_view name) {
  for (const TypeRow& row : kTypes) {
    if (name == name_of(row.type)) return row.type;
  }
  return std::nullopt;
}

/// What the stock library multiplies one type of rhs with.
struct RhsRow {
  constexpr RhsRow(ElementType rhs_type, ElementType sum_type, std::initializer_list<ElementType> lhs_types)
      : rhs(rhs_type), sum(sum_type) {
    for (const ElementType type : lhs_types) lhs_[count_++] = type;
  }

  /// The rules of the first decide how the rhs is packed.
  constexpr std::span<const ElementType> lhs() const { return {lhs_, count_}; }

  ElementType rhs;
  ElementType sum;

 private:
  ElementType lhs_[std::size(kTypes)] = {};
  std::size_t count_ = 0;
};

namespace rhs_rows {
using enum ElementType;
#define TILEWRIGHT_ROW(rhs, options, sum, ...) {rhs, sum, {__VA_ARGS__}},
inline constexpr RhsRow kRhsTypes[] = {TILEWRIGHT_RHS_TYPES(TILEWRIGHT_ROW)};
#undef TILEWRIGHT_ROW
}  // namespace rhs_rows
using rhs_rows::kRhsTypes;

constexpr bool kernels_suit_each_rhs() {
  for (const RhsRow& row : kRhsTypes) {
    const bool is_i8_layer = row.rhs == ElementType::i8 && row.sum == ElementType::i32;
    if (is_quantized(row.rhs) ? !is_i8_layer : !row_of(row.sum).is_float()) return false;
  }
  return true;
}
static_assert(kernels_suit_each_rhs(), "the stages are written for float sums, and for i8 with i32 sums");

/// Null for a type that no rhs has.
constexpr const RhsRow* find_rhs_row(ElementType rhs) {
  for (const RhsRow& row : kRhsTypes) {
    if (row.rhs == rhs) return &row;
  }
  return nullptr;
}

}  // namespace tilewright::detail
