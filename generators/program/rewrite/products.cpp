#include "program/rewrite/products.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilewright::gen {
namespace {

// Repeated squaring doubles the factors at each level.
constexpr int kMostProductLevels = 5;

void gather_factors(Product& product, Scalar part, int levels) {
  using enum ScalarOp;
  if (const std::optional<double> value = normal_value(part)) {
    product.scale *= *value;
    ++product.constants;
  } else if (levels > 0 && part->op == mulf) {
    for (const Scalar operand : part->operands) gather_factors(product, operand, levels - 1);
  } else if (levels > 0 && part->op == negf) {
    product.scale = -product.scale;
    gather_factors(product, part->operands[0], levels - 1);
  } else if (const auto divisor =
                 levels > 0 && part->op == divf ? normal_value(part->operands[1]) : std::nullopt) {
    product.scale /= *divisor;
    ++product.constants;
    gather_factors(product, part->operands[0], levels - 1);
  } else {
    product.factors.push_back(part);
  }
}

}  // namespace

Scalar f32_constant(ScalarPool& scalars, double value) {
  return scalars.constant(Element::f32, static_cast<std::int64_t>(encode_float(value, Element::f32)));
}

bool is_normal_f32(double value) {
  using Limits = std::numeric_limits<float>;
  return std::abs(value) >= Limits::min() && std::abs(value) <= Limits::max();
}

std::optional<double> normal_value(Scalar scalar) {
  if (!scalar->is_constant() || scalar->type != Element::f32) return std::nullopt;
  const double value = decode_float(static_cast<std::uint32_t>(scalar->value), Element::f32);
  return is_normal_f32(value) ? std::optional(value) : std::nullopt;
}

Product Product::of(Scalar scalar) {
  Product product;
  gather_factors(product, scalar, kMostProductLevels);
  return product;
}

bool Product::remove(const Product& other) {
  return std::ranges::all_of(other.factors, [this](Scalar factor) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return false;
    factors.erase(found);
    return true;
  });
}

Scalar Product::build(ScalarPool& scalars) const {
  if (!is_normal_f32(scale)) return nullptr;
  Scalar product = nullptr;
  for (const Scalar factor : factors) product = product ? scalars.mul(product, factor) : factor;
  if (!product) return f32_constant(scalars, scale);
  if (std::abs(scale - 1) <= std::numeric_limits<float>::epsilon()) return product;
  return scalars.mul(product, f32_constant(scalars, scale));
}

}  // namespace tilewright::gen
