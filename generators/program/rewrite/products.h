// Products of f32 values, whatever the order and the grouping of their factors.
#pragma once

#include <optional>
#include <vector>

#include "program/graph/scalar.h"

namespace tilewright::gen {

Scalar f32_constant(ScalarPool& scalars, double value);
// The value of an f32 constant that is neither zero, subnormal, infinite nor NaN.
std::optional<double> normal_value(Scalar scalar);
// Whether an f32 holds the value to its full precision.
bool is_normal_f32(double value);

// scale * the product of the factors, none of which is a normal constant.
struct Product {
  // Looks through a few levels of multiplications, negations, and divisions by a constant.
  static Product of(Scalar scalar);

  // Takes out the factors of `other`. False, and of no more use, if one of them is missing.
  bool remove(const Product& other);
  // The scale is applied last, and not at all if it is 1 to an f32's precision. Null if no f32 holds it.
  Scalar build(ScalarPool& scalars) const;

  double scale = 1;
  std::vector<Scalar> factors = {};
  int constants = 0;  // how many went into the scale
};

}  // namespace tilewright::gen
