// The types that a program declares, and the bits of its floats.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rules/element.h"

namespace tilewright::gen {

// The bits of the `type` nearest to `value`, ties to even.
std::uint64_t encode_float(double value, Element type);
double decode_float(std::uint64_t bits, Element type);

// What is known of a value before the program runs.
struct StaticType {
  static constexpr std::int64_t kDynamic = -1;

  Element element = Element::index;
  bool is_tensor = false;
  std::vector<std::int64_t> extents;

  bool operator==(const StaticType&) const = default;
  std::string text() const;
  // Why no value can have this type; or nothing.
  std::string fault() const;
};

// Why no tensor can have this rank; or nothing.
std::string rank_fault(std::size_t rank);

// "2x?x4"; "scalar" for no extents.
std::string extents_text(const std::vector<std::int64_t>& extents);

}  // namespace tilewright::gen
