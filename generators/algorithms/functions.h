// The exponential of an f32 and the functions that are built on it, as vector arithmetic. Each keeps NaN, and
// has its limit at either infinity. docs/programs.md gives their error bounds.
#pragma once

#include "algorithms/activations.h"

namespace tilewright::gen {

inline Halide::Expr magnitude_of(const Halide::Expr& x) {
  return Halide::reinterpret(x.type(), bits_of(x) << 1 >> 1);
}

inline Halide::Expr sign_bit_of(const Halide::Expr& x) { return bits_of(x) ^ bits_of(magnitude_of(x)); }

inline Halide::Expr quiet_nan(Halide::Type type) {
  return Halide::reinterpret(type, Halide::UInt(type.bits()).max() >> 1);
}

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float kLn2Start = 0.693359375F;
inline constexpr float kLn2Rest = -2.12194440e-4F;

/// `size`, which is not negative, with the sign of x; or x if that is NaN.
inline Halide::Expr with_sign_of(const Halide::Expr& x, const Halide::Expr& size) {
  return choose(is_number(x), Halide::reinterpret<float>(bits_of(size) | (bits_of(x) >> 31 << 31)), x);
}

/// e^x is 2^n e^r, with r within half of ln 2. The power comes in two factors, so that each is a normal
/// number even where the result is not.
inline Halide::Expr exp_f32(const Halide::Expr& x) {
  const Halide::Expr bounded = choose(below(x, 89.0F), choose(below(x, -104.0F), -104.0F, x), 89.0F);
  const Rounded n(times(bounded, std::numbers::log2e_v<float>));
  const Halide::Expr r = minus(minus(bounded, times(n.number(), kLn2Start)), times(n.number(), kLn2Rest));
  const Halide::Expr rest = polynomial(r, {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F});
  const Halide::Expr e_r = plus(plus(times(times(r, r), rest), r), 1.0F);
  const auto power = [](const Halide::Expr& exponent) {
    return Halide::reinterpret<float>((bits_of(exponent) + 127) << 23);
  };
  const Halide::Expr half = n.integer() >> 1;
  return choose(is_number(x), times(times(e_r, power(half)), power(n.integer() - half)), x);
}

/// e^x for x from -88 to 89, or NaN. Here 2^n is a single factor, which is 0 where n is -127 and infinity
/// where it is 128. The polynomial is a minimax fit that is 1 at 0.
inline Halide::Expr bounded_exp(const Halide::Expr& x) {
  // As in Rounded, but the last bits of the sum are n with an exponent's bias.
  constexpr float kShift = Rounded::kShift + 127;
  const Halide::Expr shifted = x * std::numbers::log2e_v<float> + kShift;
  const Halide::Expr r = minus(shifted, kShift) * -std::numbers::ln2_v<float> + x;
  return times(polynomial(r, {0.00828948338F, 0.0418981574F, 0.166676506F, 0.499991477F, 0.999999702F, 1.0F}),
               Halide::reinterpret<float>(bits_of(shifted) << 23));
}

/// e^x for an x that is not positive. A result below 2^-126 may be 0.
inline Halide::Expr quick_exp_f32(const Halide::Expr& x) { return bounded_exp(greater(-88.0F, x)); }

/// 1 / (1 + e^-x). A result below 2^-126 may be 0.
inline Halide::Expr sigmoid_f32(const Halide::Expr& x) {
  return over(1.0F, plus(bounded_exp(clamp_number(minus(0.0F, x), -80.0F, 89.0F)), 1.0F));
}

/// Its Taylor series near 0, where 1 - 2 / (e^2a + 1) would cancel.
inline Halide::Expr tanh_f32(const Halide::Expr& x) {
  const Halide::Expr a = magnitude_of(x);
  const Halide::Expr is_small = below(a, 0.55F);
  const Halide::Expr small = choose(is_small, a, 0.0F);
  const Halide::Expr square = times(small, small);
  const Halide::Expr series =
      polynomial(square, {6404582.0F / 10854718875.0F, -929569.0F / 638512875.0F, 21844.0F / 6081075,
                          -1382.0F / 155925, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3});
  const Halide::Expr far = minus(1.0F, over(2.0F, plus(exp_f32(plus(a, a)), 1.0F)));
  return with_sign_of(x, choose(is_small, plus(small, times(times(small, square), series)), far));
}

/// Its Taylor series below 1. From there to 4, past which it rounds to 1, a fit of the logarithm of erfc.
inline Halide::Expr erf_f32(const Halide::Expr& x) {
  const Halide::Expr a = choose(below(magnitude_of(x), 4.0F), magnitude_of(x), 4.0F);
  const Halide::Expr series =
      polynomial(times(a, a), {1.48071928e-08F, -1.63658447e-07F, 1.64621144e-06F, -1.49256504e-05F,
                               0.000120553330F, -0.000854832702F, 0.00522397763F, -0.0268661706F,
                               0.112837917F, -0.376126389F, 0.128379167F});
  const Halide::Expr logarithm =
      polynomial(minus(a, 1.0F), {0.000147873381F, -0.00168086037F, 0.00969690869F, -0.0413908752F,
                                  -0.843144009F, -2.63896483F, -1.84960554F});
  return with_sign_of(x, choose(below(a, 1.0F), plus(a, times(a, series)), minus(1.0F, exp_f32(logarithm))));
}

}  // namespace tilewright::gen
