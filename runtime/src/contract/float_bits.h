// Converts between doubles and the bits of any float in the table of types. It is for constants and test
// data: kernels convert for themselves.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "contract/types.h"

namespace tilewright::detail {

/// The fields of a float that is narrower than a double.
struct FloatFields {
  explicit FloatFields(ElementType type)
      : fraction_bits(row_of(type).fraction_bits),
        sign(std::uint64_t{1} << (row_of(type).bits - 1)),
        infinity((sign - 1) >> fraction_bits << fraction_bits),
        bias(static_cast<int>(infinity >> fraction_bits) / 2) {}

  int fraction_bits;
  std::uint64_t sign;
  std::uint64_t infinity;
  int bias;
};

/// The bits of the `type` that is nearest to `value`, with ties to even.
inline std::uint64_t encode_float(double value, ElementType type) {
  if (type == ElementType::f64) return std::bit_cast<std::uint64_t>(value);
  const FloatFields format(type);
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

inline double decode_float(std::uint64_t bits, ElementType type) {
  if (type == ElementType::f64) return std::bit_cast<double>(bits);
  if (type == ElementType::f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  const FloatFields format(type);
  const std::uint64_t magnitude = bits & (format.sign - 1);
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (magnitude > format.infinity) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.infinity) return sign * std::numeric_limits<double>::infinity();
  const std::uint64_t field = std::max<std::uint64_t>(magnitude >> format.fraction_bits, 1);
  const std::uint64_t significand = magnitude - ((field - 1) << format.fraction_bits);
  return sign * std::ldexp(static_cast<double>(significand),
                           static_cast<int>(field) - format.bias - format.fraction_bits);
}

}  // namespace tilewright::detail
