#include "program/onnx/operators/expr.h"

#include <cmath>
#include <limits>

namespace tilewright::gen::onnx {

Element working_type(Element type) { return is_float(type) && bits_of(type) < 32 ? Element::f32 : type; }

Expr Expr::whole(std::int64_t value) const {
  return is_float(value_->type) ? like(static_cast<double>(value))
                                : like(pool_->constant(value_->type, value));
}

Expr Expr::like(double value) const {
  const Element type = value_->type;
  return like(pool_->constant(type, is_float(type) ? static_cast<std::int64_t>(encode_float(value, type))
                                                   : static_cast<std::int64_t>(value)));
}

Expr Expr::lowest() const {
  if (is_float(value_->type)) return like(-std::numeric_limits<double>::infinity());
  return like(has_no_sign() ? 0 : std::uint64_t{1} << (bits_of(value_->type) - 1));
}

Expr Expr::highest() const {
  return is_float(value_->type) ? like(std::numeric_limits<double>::infinity()) : ~lowest();
}

Expr Expr::to(DataType type) const {
  const Element from = value_->type;
  if (type.element == Element::i1 && from != Element::i1) return unequal(*this, 0);
  const Expr target(*pool_, pool_->constant(type.element, 0), type.is_unsigned);
  // The pool leaves floats to the kernels, but formulas look for constants.
  if (value_->is_constant() && is_float(type.element)) {
    if (is_float(from)) return target.like(decode_float(value_->value, from));
    if (value_->value >= 0 && value_->value <= std::numeric_limits<std::int32_t>::max())
      return target.like(value_->value);
  }
  return target.like(pool_->convert(value_, type.element, is_float(from) ? type.is_unsigned : has_no_sign()));
}

Expr Expr::widened() const { return to({working_type(value_->type), is_unsigned_}); }

Expr Expr::apply(ScalarOp on_floats, ScalarOp on_signed, ScalarOp on_unsigned, Scalar other) const {
  return apply(is_float(value_->type) ? on_floats : has_no_sign() ? on_unsigned : on_signed, other);
}

Expr Expr::compare(FloatPredicate on_floats, IntPredicate on_signed, IntPredicate on_unsigned,
                   Scalar other) const {
  if (!is_float(value_->type))
    return {*pool_, pool_->compare(has_no_sign() ? on_unsigned : on_signed, value_, other)};
  return {*pool_,
          pool_->make(
              {ScalarOp::cmpf, Element::i1, static_cast<std::int64_t>(on_floats), nullptr, {value_, other}})};
}

Expr Expr::operator-() const { return is_float(value_->type) ? apply(ScalarOp::negf) : 0 - *this; }

Expr at_least(Expr x, Scalar bound) {
  return is_float(x->type) ? x.like(x.pool().quick(ScalarOp::maximumf, {bound, x})) : max(x, bound);
}

Expr at_most(Expr x, Scalar bound) {
  return is_float(x->type) ? x.like(x.pool().quick(ScalarOp::minimumf, {bound, x})) : min(x, bound);
}

Expr abs(Expr x) {
  if (is_float(x->type)) return x.apply(ScalarOp::absf);
  // Unlike absi, this can be a size.
  return x.is_unsigned() ? x : max(x, -x);
}

Expr is_nan(Expr x) { return x.compare(FloatPredicate::uno, IntPredicate::ne, IntPredicate::ne, x); }

Expr power(Expr x, double exponent) {
  constexpr double kMostMultiplied = 16;
  if (exponent >= 0 && exponent <= kMostMultiplied && exponent == std::floor(exponent)) {
    if (exponent <= 1) return exponent == 0 ? x.like(1) : x;
    const Expr half = power(x, std::floor(exponent / 2));
    return std::fmod(exponent, 2) == 0 ? half * half : half * half * x;
  }
  if (!is_float(x->type)) return power(x.to(Element::f64), exponent).to({x->type, x.is_unsigned()});
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return x.apply(ScalarOp::rsqrt);
  if (exponent == -1 || exponent == -2) return 1 / power(x, -exponent);
  return x.apply(ScalarOp::powf, x.like(exponent));
}

Expr floor_mod(Expr x, Expr y) {
  const Expr rest = x % y;
  if (((x >= 0) & (y >= 0)).is_certain() || x.is_unsigned()) return rest;
  const Expr moved = select(unequal(rest, 0) & ((rest < 0) ^ (y < 0)), rest + y, rest);
  return is_float(x->type) ? moved.apply(ScalarOp::copysign, y) : moved;
}

}  // namespace tilewright::gen::onnx
