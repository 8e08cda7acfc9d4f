// Arm's smmla, which Halide 21 cannot select. It multiplies a 2x8 matrix of i8 by an 8x2 one.
#pragma once

#include <Halide.h>

namespace tilewright::gen {

/// The 2x2 row-major i32 `sums`, plus the product of two rows and two columns. Each of those has its eight i8
/// adjacent. Only a machine with kByteMatrixProduct can compile this.
Halide::Expr square_product(const Halide::Expr& sums, const Halide::Expr& rows, const Halide::Expr& columns);

}  // namespace tilewright::gen
