// What a program's scalar operations compute, as Halide expressions.
//
// An integer is unsigned, since Halide assumes that signed ones do not wrap; an i1 is a byte that holds 0
// or 1. An f16 or a bf16 is its bits, and is widened for each operation and rounded after it.
#pragma once

#include <Halide.h>

#include <functional>

#include "program/graph/scalar.h"

namespace tilewright::gen {

Halide::Type value_type(Element type);

// The value of an input, an argument or an index; or of an extract, given its Int(32) position.
using Leaves = std::function<Halide::Expr(Scalar leaf, const Halide::Expr& position)>;

// It has the value_type of the body, and is defined for every input: the checks rule out those that MLIR does
// not.
// `zero` is a UInt(64) that holds 0 at run time, as in halide/barriers.h.
Halide::Expr element_expr(Scalar body, const Leaves& leaves, const Halide::Expr& zero);

}  // namespace tilewright::gen
