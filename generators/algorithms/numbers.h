// Arithmetic that holds for NaN and infinity, in pipelines that are otherwise compiled with fast math.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// One IEEE 754 operation, which is neither fused nor reordered. Its operands keep their own rules.
inline Halide::Expr exact(Halide::Internal::Call::IntrinsicOp operation, const Halide::Expr& a,
                          const Halide::Expr& b) {
  using Halide::Internal::Call;
  const bool compares = operation == Call::strict_lt || operation == Call::strict_eq;
  return Call::make(compares ? Halide::Bool() : a.type(), operation, {a, Halide::cast(a.type(), b)},
                    Call::PureIntrinsic);
}

inline Halide::Expr plus(const Halide::Expr& a, const Halide::Expr& b) {
  return exact(Halide::Internal::Call::strict_add, a, b);
}
inline Halide::Expr minus(const Halide::Expr& a, const Halide::Expr& b) {
  return exact(Halide::Internal::Call::strict_sub, a, b);
}
inline Halide::Expr times(const Halide::Expr& a, const Halide::Expr& b) {
  return exact(Halide::Internal::Call::strict_mul, a, b);
}
inline Halide::Expr over(const Halide::Expr& a, const Halide::Expr& b) {
  return exact(Halide::Internal::Call::strict_div, a, b);
}
inline Halide::Expr below(const Halide::Expr& a, const Halide::Expr& b) {
  return exact(Halide::Internal::Call::strict_lt, a, b);
}
inline Halide::Expr is_number(const Halide::Expr& a) {
  return exact(Halide::Internal::Call::strict_eq, a, a);
}

inline Halide::Expr bits_of(const Halide::Expr& x) {
  return Halide::reinterpret(Halide::UInt(x.type().bits()), x);
}

/// A select of bits, since one of floats may assume that neither is NaN.
inline Halide::Expr choose(const Halide::Expr& condition, const Halide::Expr& a, const Halide::Expr& b) {
  return Halide::reinterpret(a.type(),
                             Halide::select(condition, bits_of(a), bits_of(Halide::cast(a.type(), b))));
}

/// NaN stays NaN.
inline Halide::Expr clamp_number(const Halide::Expr& x, const Halide::Expr& least, const Halide::Expr& most) {
  // Each of these gives its second operand if that is NaN.
  using Halide::Internal::Call;
  return exact(Call::strict_min, Halide::cast(x.type(), most),
               exact(Call::strict_max, Halide::cast(x.type(), least), x));
}

/// A number as `type`, which holds it exactly or is an integer that it wraps to.
inline Halide::Expr widen(Halide::Type type, const Halide::Expr& x) {
  if (!x.type().is_bfloat() || type == x.type()) return Halide::cast(type, x);
  return Halide::cast(type, Halide::reinterpret<float>(Halide::cast<std::uint32_t>(bits_of(x)) << 16));
}

/// An f32 as f16 or bf16, rounded to nearest even. NaN stays NaN.
inline Halide::Expr narrow(Halide::Type type, const Halide::Expr& x) {
  if (!type.is_bfloat()) {
    const Halide::Expr quiet_nan = Halide::cast<std::uint16_t>(0x7e00);
    return Halide::reinterpret(type, Halide::select(is_number(x), bits_of(Halide::cast(type, x)), quiet_nan));
  }
  const Halide::Expr bits = bits_of(x);
  const Halide::Expr rounded =
      Halide::select(is_number(x), bits + 0x7fff + ((bits >> 16) & 1), bits | 0x400000);
  return Halide::reinterpret(type, Halide::cast<std::uint16_t>(rounded >> 16));
}

/// An f32 of magnitude below 2^22, rounded to nearest even: the addition pushes its fraction out.
struct Rounded {
  explicit Rounded(const Halide::Expr& x) : shifted(plus(x, kShift)) {}
  Halide::Expr number() const { return minus(shifted, kShift); }
  Halide::Expr integer() const { return Halide::reinterpret<std::int32_t>(shifted) - 0x4b400000; }

  static constexpr float kShift = 0x1.8p23F;
  Halide::Expr shifted;
};

}  // namespace tilewright::gen
