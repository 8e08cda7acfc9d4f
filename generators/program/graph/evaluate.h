// Scalar operations on constants, floats included, computed by the compiler.
//
// A value is held as ScalarNode::value holds it: its bits, sign-extended.
#pragma once

#include <span>

#include "program/graph/scalar.h"

namespace tilewright::gen {

enum class Fidelity : std::uint8_t {
  exact,  // only what gives the kernels' own bits, apart from which NaN it is
  close,  // also the C library's functions, whose last bits may differ from the kernels'
};

// Applies the operation of `node` to a run of values for each operand, and writes as many `results`. It fails
// if it cannot do so with `fidelity`, or if a result is undefined, as a quotient by zero is.
bool evaluate_run(const ScalarNode& node, std::span<const std::int64_t* const> operands,
                  std::span<std::int64_t> results, Fidelity fidelity);

// The same for a node whose operands are constants. Null if it fails.
Scalar evaluate_constant(ScalarPool& scalars, const ScalarNode& node, Fidelity fidelity);

}  // namespace tilewright::gen
