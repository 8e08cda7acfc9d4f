// What matmul's elementwise stages compute for one element. The names are those of StageArguments.
#pragma once

#include "algorithms/numbers.h"

namespace tilewright::gen {

/// scale * from + other_scale * other. A factor of 0 leaves other out, whatever it holds.
inline Halide::Expr scale_add(const Halide::Expr& from, const Halide::Expr& scale, const Halide::Expr& other,
                              const Halide::Expr& other_scale, const Halide::Expr& factor) {
  const Halide::Expr scaled = times(from, scale);
  return choose(factor == 0, scaled, plus(scaled, times(widen(from.type(), other), other_scale)));
}

/// from + factor * (row_zero + offset) * other, wrapping at 32 bits.
inline Halide::Expr add_products(const Halide::Expr& from, const Halide::Expr& factor,
                                 const Halide::Expr& row_zero, const Halide::Expr& offset,
                                 const Halide::Expr& other) {
  return Halide::reinterpret<std::int32_t>(
      bits_of(from) + bits_of(factor) * (bits_of(row_zero) + bits_of(offset)) * bits_of(other));
}

/// An i32 sum as a real number, in units of `scale`: (from * row_scale * other + addend) / scale. The factors
/// combine first, as in ONNX's QLinearMatMul. A factor of 0 leaves the addend out.
inline Halide::Expr dequantize(const Halide::Expr& from, const Halide::Expr& row_scale,
                               const Halide::Expr& other, const Halide::Expr& addend,
                               const Halide::Expr& factor, const Halide::Expr& scale) {
  const auto in_units = [&](const Halide::Expr& x) {
    return Halide::select(bits_of(scale) == bits_of(1.0F), bits_of(x), bits_of(over(x, scale)));
  };
  const Halide::Expr multiplier = Halide::reinterpret<float>(in_units(times(row_scale, other)));
  // The factor is 0 or 1, so this keeps all bits or none. An addend that is left out need not be a float.
  const Halide::Expr given = Halide::reinterpret<float>(bits_of(addend) & bits_of(0 - factor));
  const Halide::Expr shift = Halide::reinterpret<float>(in_units(given));
  return plus(times(Halide::cast<float>(from), multiplier), shift);
}

/// x clamped, rounded to nearest even, plus the zero point, and saturated to the 8 bits from `lowest`. NaN
/// becomes the zero point. Saturating the bounds instead gives the same with one clamp for each x.
inline Halide::Expr quantize(const Halide::Expr& x, const Halide::Expr& zero, const Halide::Expr& lowest,
                             const Halide::Expr& least = {}, const Halide::Expr& most = {}) {
  const Halide::Expr low = Halide::cast<float>(lowest - zero);
  const Halide::Expr high = plus(low, 255.0F);
  const Halide::Expr within =
      least.defined() ? clamp_number(x, clamp_number(least, low, high), clamp_number(most, low, high))
                      : clamp_number(x, low, high);
  return Halide::select(is_number(within), Rounded(within).integer() + zero, zero);
}

// ONNX's DynamicQuantizeLinear, for values from least <= 0 to most >= 0.
inline Halide::Expr scale_of_range(const Halide::Expr& least, const Halide::Expr& most) {
  // The width of the range may overflow, where half of it cannot. Halving changes no rounding up there.
  const Halide::Expr is_huge = below(0x1p126F, greater(most, minus(0.0F, least)));
  const Halide::Expr part = choose(is_huge, 0.5F, 1.0F);
  const Halide::Expr scale = over(minus(times(most, part), times(least, part)), times(part, 255.0F));
  return choose(below(0.0F, scale), scale, 1.0F);
}

inline Halide::Expr zero_of_range(const Halide::Expr& least, const Halide::Expr& scale,
                                  const Halide::Expr& lowest) {
  return quantize(minus(Halide::cast<float>(lowest), over(least, scale)), 0, lowest);
}

}  // namespace tilewright::gen
