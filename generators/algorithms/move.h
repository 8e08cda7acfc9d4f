// What the kernels that move data compute. A pack, an unpack, a pad and a transpose differ only in the
// strides of their two buffers, so each is a copy or a fill. Elements are unsigned integers, whose bits never
// change.
#pragma once

#include <Halide.h>

#include <vector>

namespace tilewright::gen {

/// to[index] = from[index]
inline Halide::Func define_copy(const Halide::Func& from, const std::vector<Halide::Var>& index) {
  Halide::Func to("to");
  to(index) = from(index);
  return to;
}

/// to[index] = value
inline Halide::Func define_fill(const Halide::Expr& value, const std::vector<Halide::Var>& index) {
  Halide::Func to("to");
  to(index) = value;
  return to;
}

}  // namespace tilewright::gen
