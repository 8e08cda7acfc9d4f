// The math operations that the graph has no operation for. Each is read as a formula of others.
#pragma once

#include <span>
#include <string_view>

#include "program/graph/scalar.h"

namespace tilewright::gen::mlir {

struct Formula {
  std::string_view name;
  std::size_t arity;  // the operands all have one type
  Scalar (*spell)(ScalarPool& scalars, std::span<const Scalar> operands);
  bool gives_truth = false;  // and not the operands' type
  bool takes_floats = true;
};

// Null if there is none.
const Formula* formula_named(std::string_view name);

}  // namespace tilewright::gen::mlir
