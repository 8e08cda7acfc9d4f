// Logarithms and powers of an f32, as vector arithmetic. Zeros, infinities, NaN and negative numbers give
// what they give in C. docs/programs.md has the error bounds. The polynomials are minimax fits.
#pragma once

#include <limits>

#include "algorithms/functions.h"

namespace tilewright::gen {

/// A positive and finite f32 as fraction * 2^exponent, with the fraction from sqrt(1/2) to sqrt(2).
struct Split {
  explicit Split(const Halide::Expr& x) {
    constexpr int kLeastFraction = 0x3f3504f3;
    const Halide::Expr is_subnormal = below(x, std::numeric_limits<float>::min());
    const Halide::Expr normal = choose(is_subnormal, times(x, 0x1p23F), x);
    const Halide::Expr doublings = Halide::reinterpret<std::int32_t>(bits_of(normal) - kLeastFraction) >> 23;
    fraction = Halide::reinterpret<float>(bits_of(normal) - (bits_of(doublings) << 23));
    exponent = doublings - Halide::select(is_subnormal, 23, 0);
  }

  Halide::Expr fraction;
  Halide::Expr exponent;  // an Int(32)
};

/// `usual` where x is positive and finite. Elsewhere, the logarithm of x to every base is the same.
inline Halide::Expr logarithm_or(const Halide::Expr& x, const Halide::Expr& usual) {
  const Halide::Expr otherwise =
      choose(equals(x, 0.0F), x.type().min(), choose(below(x, 0.0F), quiet_nan(x.type()), x));
  return choose(below(0.0F, x) && below(x, x.type().max()), usual, otherwise);
}

/// ln x + `small`, for a positive and finite x. The terms are added from the smallest to the largest.
inline Halide::Expr log_plus(const Halide::Expr& x, const Halide::Expr& small) {
  const Split parts(x);
  const Halide::Expr f = minus(parts.fraction, 1.0F);
  const Halide::Expr n = Halide::cast<float>(parts.exponent);
  const Halide::Expr rest =
      polynomial(f, {-0.0762317032F, 0.129147291F, -0.132475004F, 0.141805962F, -0.166084304F, 0.200020134F,
                     -0.250016093F, 0.333333254F, -0.499999881F});
  const Halide::Expr tail = plus(times(times(f, f), rest), plus(times(n, kLn2Rest), small));
  return plus(plus(tail, f), times(n, kLn2Start));
}

inline Halide::Expr log_f32(const Halide::Expr& x) { return logarithm_or(x, log_plus(x, -0.0F)); }

/// What rounding 1 + x has lost is so small that its effect on the logarithm is linear.
inline Halide::Expr log1p_f32(const Halide::Expr& x) {
  const Halide::Expr sum = plus(x, 1.0F);
  const Halide::Expr lost = minus(x, minus(sum, 1.0F));
  return choose(equals(sum, 1.0F), x, logarithm_or(sum, log_plus(sum, over(lost, sum))));
}

/// log2 of a positive and finite f32, as an f64 with 37 good bits. That of the fraction m is an odd function
/// of (m - 1) / (m + 1).
inline Halide::Expr wide_log2(const Halide::Expr& x) {
  const Split parts(x);
  const Halide::Expr m = Halide::cast<double>(parts.fraction);
  const Halide::Expr s = over(minus(m, 1), plus(m, 1));
  const Halide::Expr ratio = polynomial(times(s, s), {0.340729770273656, 0.411672736231719, 0.577083584695527,
                                                      0.961796673343106, 2.88539008179009});
  return plus(times(s, ratio), Halide::cast<double>(parts.exponent));
}

// These two round only once, so a power of the base gives a whole number.
inline Halide::Expr log2_f32(const Halide::Expr& x) {
  return logarithm_or(x, Halide::cast<float>(wide_log2(x)));
}
inline Halide::Expr log10_f32(const Halide::Expr& x) {
  const Halide::Expr log10_of_two(std::numbers::ln2 / std::numbers::ln10);
  return logarithm_or(x, Halide::cast<float>(times(wide_log2(x), log10_of_two)));
}

/// 2^x for an f64 that is not NaN, as an f32.
inline Halide::Expr narrow_exp2(const Halide::Expr& x) {
  const Halide::Expr bounded = clamp_number(x, -200, 200);
  const Rounded n(bounded);
  const Halide::Expr fraction =
      polynomial(minus(bounded, n.number()), {0.000153533617189536, 0.00133988744781065, 0.00961843735894337,
                                              0.0555033247092354, 0.240226479136101, 0.693147202855195, 1.0});
  return Halide::cast<float>(Halide::reinterpret<double>(bits_of(fraction) + (bits_of(n.shifted) << 52)));
}

/// |x|^y is 2^(y log2 |x|). That product needs an f64, since its error is the result's relative error.
inline Halide::Expr pow_f32(const Halide::Expr& x, const Halide::Expr& y) {
  const Halide::Expr infinity = x.type().max();
  const Halide::Expr base = magnitude_of(x);
  // The logarithms of 0 and of infinity come out finite, but have the right sign.
  const Halide::Expr exponent = times(wide_log2(base), y);
  const Halide::Expr is_plain = below(0.0F, base) && below(base, infinity);
  const Halide::Expr limit = choose(below(base, 1.0F) == below(y, 0.0F), infinity, 0.0F);
  const Halide::Expr size = choose(equals(base, 1.0F), 1.0F, choose(is_plain, narrow_exp2(exponent), limit));

  // From 2^24 on, every number is even.
  const Halide::Expr count = choose(below(magnitude_of(y), 0x1p24F), y, 0.0F);
  const Halide::Expr whole = Halide::cast<std::int32_t>(count);
  const Halide::Expr is_whole = equals(Halide::cast<float>(whole), count);
  const Halide::Expr sign = Halide::select(is_whole, bits_of(x) & (bits_of(whole) << 31), 0);
  const Halide::Expr is_defined = is_number(x) && is_number(y) && (is_whole || !is_plain || below(0.0F, x));
  const Halide::Expr power = Halide::reinterpret<float>(bits_of(size) ^ sign);
  return choose(equals(y, 0.0F) || equals(x, 1.0F), 1.0F, choose(is_defined, power, quiet_nan(x.type())));
}

}  // namespace tilewright::gen
