// Float operations that hold for NaN and infinity, in pipelines that are otherwise compiled with fast math.
//
// Each is one IEEE 754 operation, which is neither fused nor reordered. The second operand is converted to
// the type of the first. Unlike Halide::strict_float, these leave their operands to their own rules.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

namespace tilewright::gen {

Halide::Expr plus(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr minus(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr times(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr over(const Halide::Expr& a, const Halide::Expr& b);

// Both are false if either operand is NaN. Halide's own <= is missing, as it is true for NaN in x86 vectors.
Halide::Expr below(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr equals(const Halide::Expr& a, const Halide::Expr& b);

// Both give `b` if that is NaN.
Halide::Expr lesser(const Halide::Expr& a, const Halide::Expr& b);
Halide::Expr greater(const Halide::Expr& a, const Halide::Expr& b);

/// Calls the function of C's math library for the operands' type, one lane at a time. `name` is that of the
/// function for f64, such as "pow".
Halide::Expr call_libm(const std::string& name, const std::vector<Halide::Expr>& operands);

}  // namespace tilewright::gen
