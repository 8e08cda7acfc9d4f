// The activation functions. docs/matmul.md gives their error bounds.
//
// Each keeps NaN, and has its limit at either infinity. The f32 polynomials are minimax fits; f64 calls libm.
#pragma once

#include <initializer_list>
#include <numbers>

#include "algorithms/numbers.h"

namespace tilewright::gen {

template <class Number>
Halide::Expr polynomial(const Halide::Expr& x, std::initializer_list<Number> highest_first) {
  Halide::Expr sum;
  for (const Number coefficient : highest_first)
    sum = sum.defined() ? sum * x + Halide::Expr(coefficient) : Halide::Expr(coefficient);
  return sum;
}

/// 2^x for an f32 from -125 to 126.
inline Halide::Expr power_of_two(const Halide::Expr& x) {
  const Rounded whole(x);
  const Halide::Expr fraction =
      polynomial(minus(x, whole.number()),
                 {0.00132764823F, 0.0096755453F, 0.0555071328F, 0.240221197F, 0.693146967F, 1.00000007F});
  return Halide::reinterpret<float>(bits_of(fraction) + (bits_of(whole.shifted) << 23));
}

/// x / (1 + 2^exponent)
inline Halide::Expr gate(const Halide::Expr& x, const Halide::Expr& exponent) {
  const bool wide = x.type().bits() == 64;
  const Halide::Expr limit = Halide::cast(x.type(), wide ? 1020 : 125);
  const Halide::Expr shut = below(limit, exponent);
  const Halide::Expr bounded = choose(below(-limit, exponent), choose(shut, limit, exponent), -limit);
  const Halide::Expr power = wide ? call_libm("exp2", {bounded}) : power_of_two(bounded);
  return choose(shut, Halide::cast(x.type(), 0), over(x, plus(power, 1)));
}

inline Halide::Expr silu(const Halide::Expr& x) {
  return gate(x, times(x, Halide::Expr(-std::numbers::log2e)));
}

/// x/2 (1 + tanh u) is x / (1 + e^(-2u)), where u = sqrt(2/pi) (x + 0.044715 x^3).
inline Halide::Expr gelu_tanh(const Halide::Expr& x) {
  constexpr double kSlope = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  return gate(x, times(x, plus(times(times(x, x), Halide::Expr(kSlope * 0.044715)), Halide::Expr(kSlope))));
}

/// x P(x) is max(x, 0) - |x| P(-|x|), where P is the normal distribution. log2 P(-a) is close to a parabola.
inline Halide::Expr gelu_erf(const Halide::Expr& x) {
  const bool wide = x.type().bits() == 64;
  const Halide::Expr zero = Halide::cast(x.type(), 0);
  const Halide::Expr size = Halide::reinterpret(x.type(), bits_of(x) << 1 >> 1);
  const Halide::Expr a = choose(below(size, wide ? 40 : 6), size, zero);
  const Halide::Expr tail =
      wide ? times(call_libm("erfc", {times(a, Halide::Expr(1 / std::numbers::sqrt2))}), Halide::Expr(0.5))
           : power_of_two(polynomial(a, {2.94976407e-05F, -0.000736293522F, 0.00796669333F, -0.0532245231F,
                                         -0.45892136F, -1.1511485F, -0.999998976F}));
  return minus(choose(below(x, zero), zero, x), times(a, tail));
}

}  // namespace tilewright::gen
