// What the kernels that move data compute. A pack, an unpack, a pad and a transpose differ only in the
// strides of their two buffers, so each is a copy or a fill. Elements are unsigned integers, whose bits never
// change, unless a pack converts them.
#pragma once

#include <Halide.h>

#include <vector>

#include "algorithms/numbers.h"

namespace tilewright::gen {

/// to[index] = from[index]
inline Halide::Func define_copy(const Halide::Func& from, const std::vector<Halide::Var>& index) {
  Halide::Func to("to");
  to(index) = from(index);
  return to;
}

/// to[index] = the bits of from[index] as another float type. Widening is exact, so it rounds only once.
inline Halide::Func define_conversion(const Halide::Func& from, Halide::Type type,
                                      const std::vector<Halide::Var>& index) {
  const Halide::Expr wide = widen(Halide::Float(32), from(index));
  Halide::Expr bits = bits_of(type == wide.type() ? wide : narrow(type, wide));
  // LLVM takes a widened f16 for a number, so only the f16's own bits can tell `narrow` of a NaN.
  // It would make a mask for the sign, or the usual NaN of 0x7fc0, with f16 arithmetic, which Neon lacks.
  if (type.is_bfloat() && from.type() == Halide::Float(16))
    bits = Halide::select(bits_of(from(index)) << 1 > 0xf800, Halide::cast<std::uint16_t>(0x7fff), bits);
  Halide::Func to("to");
  to(index) = bits;
  return to;
}

/// to[index] = value
inline Halide::Func define_fill(const Halide::Expr& value, const std::vector<Halide::Var>& index) {
  Halide::Func to("to");
  to(index) = value;
  return to;
}

}  // namespace tilewright::gen
