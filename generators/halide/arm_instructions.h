// Arm's instructions that Halide 21 cannot select. Only a machine that has one can compile it.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// smmla: the 2x2 row-major i32 `sums`, plus the product of two rows and two columns. Each of those has its
/// eight i8 adjacent. It needs kByteMatrixProduct.
Halide::Expr square_product(const Halide::Expr& sums, const Halide::Expr& rows, const Halide::Expr& columns);

// Halide converts f16 only where it may also compute in it. These work on an f16's bits, so LLVM cannot.

/// fcvtl: the f32 of a u16.
Halide::Expr f32_from_half_bits(const Halide::Expr& bits);
/// fcvtn: the u16 of an f32.
Halide::Expr half_bits_from_f32(const Halide::Expr& x);

}  // namespace tilewright::gen
