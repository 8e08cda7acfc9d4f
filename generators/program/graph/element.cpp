#include "program/graph/element.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "program/limits.h"

namespace tilewright::gen {
namespace {

// The fields of an IEEE 754 format narrower than a double.
struct Format {
  explicit Format(Element type)
      : fraction_bits(detail::row_of(storage_type(type)).fraction_bits),
        sign(std::uint64_t{1} << (bits_of(type) - 1)),
        infinity((sign - 1) >> fraction_bits << fraction_bits),
        bias(static_cast<int>(infinity >> fraction_bits) / 2) {}

  int fraction_bits;
  std::uint64_t sign;
  std::uint64_t infinity;
  int bias;
};

}  // namespace

std::uint64_t encode_float(double value, Element type) {
  if (type == Element::f64) return std::bit_cast<std::uint64_t>(value);
  const Format format(type);
  const std::uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | format.infinity | (std::uint64_t{1} << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | format.infinity;
  if (value == 0) return sign;
  // The significand keeps its leading one, which carries into the exponent field. That makes subnormals
  // and rounding up to the next power of two come out right with no special case.
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto significand = static_cast<std::uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const auto field = static_cast<std::uint64_t>(exponent + format.bias - 1);
  return sign | std::min((field << format.fraction_bits) + significand, format.infinity);
}

double decode_float(std::uint64_t bits, Element type) {
  if (type == Element::f64) return std::bit_cast<double>(bits);
  const Format format(type);
  const std::uint64_t magnitude = bits & (format.sign - 1);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (magnitude > format.infinity) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.infinity) return sign * std::numeric_limits<double>::infinity();
  const std::uint64_t field = std::max<std::uint64_t>(magnitude >> format.fraction_bits, 1);
  const std::uint64_t significand = magnitude - ((field - 1) << format.fraction_bits);
  return sign * std::ldexp(static_cast<double>(significand),
                           static_cast<int>(field) - format.bias - format.fraction_bits);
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
