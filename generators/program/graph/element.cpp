#include "program/graph/element.h"

#include <fmt/core.h>

#include <algorithm>

#include "contract/float_bits.h"
#include "program/limits.h"

namespace tilewright::gen {

std::uint64_t encode_float(double value, Element type) {
  return detail::encode_float(value, storage_type(type));
}

double decode_float(std::uint64_t bits, Element type) {
  return detail::decode_float(bits, storage_type(type));
}

std::string StaticType::text() const {
  std::string name(name_of(element));
  if (!is_tensor) return name;
  return "tensor<" + (extents.empty() ? "" : extents_text(extents) + "x") + name + ">";
}

std::string StaticType::fault() const {
  if (!is_tensor && !extents.empty()) return "a scalar has no extents";
  if (extents.size() > kMaxTensorRank) return rank_fault(extents.size());
  std::int64_t elements = 1;
  for (const std::int64_t extent : extents) {
    if (extent < 0 && extent != kDynamic) return fmt::format("{} has a negative extent", text());
    if (__builtin_mul_overflow(elements, std::max<std::int64_t>(extent, 1), &elements) ||
        elements > kMaxElements)
      return "this tensor is too large: its size in bytes does not fit in 64 bits";
  }
  return {};
}

std::string rank_fault(std::size_t rank) {
  return rank > kMaxTensorRank ? fmt::format("a tensor's rank may be at most {}", kMaxTensorRank) : "";
}

std::string extents_text(const std::vector<std::int64_t>& extents) {
  std::string text;
  for (const std::int64_t extent : extents) {
    if (!text.empty()) text += 'x';
    text += extent == StaticType::kDynamic ? "?" : std::to_string(extent);
  }
  return extents.empty() ? "scalar" : text;
}

}  // namespace tilewright::gen
