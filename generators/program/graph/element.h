// The types of scalars and of tensor elements, and the bits of their values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen {

enum class Element : std::uint8_t { i1, i8, i16, i32, i64, index, f16, bf16, f32, f64 };

std::string_view name_of(Element type);
std::optional<Element> element_named(std::string_view name);
int bits_of(Element type);
// An i1 is stored in a byte, as 0 or 1.
inline int bytes_of(Element type) { return (bits_of(type) + 7) / 8; }
inline bool is_float(Element type) { return type >= Element::f16; }

// The bits of the `type` nearest to `value`, ties to even.
std::uint64_t encode_float(double value, Element type);
double decode_float(std::uint64_t bits, Element type);

// A type as the program writes it.
struct WrittenType {
  static constexpr std::int64_t kDynamic = -1;

  Element element = Element::index;
  bool is_tensor = false;
  std::vector<std::int64_t> extents;

  bool operator==(const WrittenType&) const = default;
  std::string text() const;
};

// "2x?x4"; "scalar" for no extents.
std::string extents_text(const std::vector<std::int64_t>& extents);

}  // namespace tilewright::gen
