// Arithmetic that holds for NaN and infinity, in pipelines that are otherwise compiled with fast math.
#pragma once

#include <Halide.h>

#include "halide/exact.h"

namespace tilewright::gen {

inline Halide::Expr is_number(const Halide::Expr& a) { return equals(a, a); }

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
  return lesser(Halide::cast(x.type(), most), greater(Halide::cast(x.type(), least), x));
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

/// An f32 of magnitude below 2^22, or an f64 below 2^51, rounded to nearest even: the addition pushes its
/// fraction out.
struct Rounded {
  explicit Rounded(const Halide::Expr& x)
      : shift(x.type().bits() == 32 ? Halide::Expr(kShift) : Halide::Expr(0x1.8p52)),
        shifted(plus(x, shift)) {}
  Halide::Expr number() const { return minus(shifted, shift); }
  /// Only for an f32.
  Halide::Expr integer() const { return Halide::reinterpret<std::int32_t>(shifted) - 0x4b400000; }

  static constexpr float kShift = 0x1.8p23F;
  Halide::Expr shift;
  Halide::Expr shifted;
};

}  // namespace tilewright::gen
