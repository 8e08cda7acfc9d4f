// Scalar expressions in the notation of C++, so that an operator reads like its formula.
//
// An Expr knows whether it is unsigned, which the graph's integers do not. The other operand of a binary
// operation may be a Scalar of the same type, or a plain number, which takes that type: `1 / (1 + exp(-x))`.
#pragma once

#include <concepts>
#include <utility>

#include "program/graph/scalar.h"
#include "program/onnx/file/data_types.h"

namespace tilewright::gen::onnx {

class Expr {
 public:
  Expr(ScalarPool& pool, Scalar value, bool is_unsigned = false)
      : pool_(&pool), value_(value), is_unsigned_(is_unsigned) {}

  operator Scalar() const { return value_; }  // NOLINT(google-explicit-constructor)
  Scalar operator->() const { return value_; }
  ScalarPool& pool() const { return *pool_; }
  bool is_unsigned() const { return is_unsigned_; }
  // Of a truth: whether it has folded to true.
  bool is_certain() const { return value_->is(-1); }

  // The argument, with the type of this one.
  Expr like(Scalar value) const { return {*pool_, value, is_unsigned_}; }
  Expr like(std::integral auto value) const { return whole(static_cast<std::int64_t>(value)); }
  Expr like(double value) const;  // which an integer type must be able to hold
  // The ends of its type's range, which for a float are the infinities.
  Expr lowest() const;
  Expr highest() const;

  // As the Cast operator converts.
  Expr to(DataType type) const;
  Expr to(Element type) const { return to(DataType{type}); }
  // As an f32, if it is a narrower float.
  Expr widened() const;

  Expr apply(ScalarOp op) const { return like(pool_->unary(op, value_, value_->type)); }
  Expr apply(ScalarOp op, Scalar other) const { return like(pool_->binary(op, value_, other)); }
  // Whichever of the three suits its type. A bool counts as unsigned.
  Expr apply(ScalarOp on_floats, ScalarOp on_signed, ScalarOp on_unsigned, Scalar other) const;
  Expr compare(FloatPredicate on_floats, IntPredicate on_signed, IntPredicate on_unsigned,
               Scalar other) const;

  Expr operator-() const;
  Expr operator~() const { return apply(ScalarOp::xori, like(-1)); }

 private:
  Expr whole(std::int64_t value) const;
  bool has_no_sign() const { return is_unsigned_ || value_->type == Element::i1; }

  ScalarPool* pool_;
  Scalar value_;
  bool is_unsigned_;
};

// The type in which sums and formulas of `type` are computed.
Element working_type(Element type);

template <typename A, typename B>
concept EitherIsExpr = std::same_as<A, Expr> || std::same_as<B, Expr>;

template <typename A, typename B>
std::pair<Expr, Expr> as_exprs(const A& a, const B& b) {
  if constexpr (std::same_as<A, Expr>) {
    return {a, a.like(b)};
  } else {
    return {b.like(a), b};
  }
}

#define TILEWRIGHT_BINARY(name, method, on_floats, on_signed, on_unsigned) \
  template <typename A, typename B>                                        \
    requires EitherIsExpr<A, B>                                            \
  Expr name(const A& a, const B& b) {                                      \
    const auto [x, y] = as_exprs(a, b);                                    \
    return x.method(on_floats, on_signed, on_unsigned, y);                 \
  }
#define TILEWRIGHT_ARITHMETIC(name, f, s, u) \
  TILEWRIGHT_BINARY(name, apply, ScalarOp::f, ScalarOp::s, ScalarOp::u)
#define TILEWRIGHT_COMPARISON(name, f, s, u) \
  TILEWRIGHT_BINARY(name, compare, FloatPredicate::f, IntPredicate::s, IntPredicate::u)
TILEWRIGHT_ARITHMETIC(operator+, addf, addi, addi)
TILEWRIGHT_ARITHMETIC(operator-, subf, subi, subi)
TILEWRIGHT_ARITHMETIC(operator*, mulf, muli, muli)
TILEWRIGHT_ARITHMETIC(operator/, divf, divsi, divui)
TILEWRIGHT_ARITHMETIC(operator%, remf, remsi, remui)
TILEWRIGHT_ARITHMETIC(operator&, andi, andi, andi)
TILEWRIGHT_ARITHMETIC(operator|, ori, ori, ori)
TILEWRIGHT_ARITHMETIC(operator^, xori, xori, xori)
TILEWRIGHT_ARITHMETIC(ceil_div, divf, ceildivsi, ceildivui)
TILEWRIGHT_ARITHMETIC(min, minimumf, minsi, minui)
TILEWRIGHT_ARITHMETIC(max, maximumf, maxsi, maxui)
TILEWRIGHT_COMPARISON(equal, oeq, eq, eq)
TILEWRIGHT_COMPARISON(unequal, une, ne, ne)
TILEWRIGHT_COMPARISON(operator<, olt, slt, ult)
TILEWRIGHT_COMPARISON(operator<=, ole, sle, ule)
TILEWRIGHT_COMPARISON(operator>, ogt, sgt, ugt)
TILEWRIGHT_COMPARISON(operator>=, oge, sge, uge)
#undef TILEWRIGHT_COMPARISON
#undef TILEWRIGHT_ARITHMETIC
#undef TILEWRIGHT_BINARY

template <typename A, typename B>
  requires EitherIsExpr<A, B>
Expr select(Scalar condition, const A& a, const B& b) {
  const auto [x, y] = as_exprs(a, b);
  return x.like(x.pool().select(condition, x, y));
}

// Quicker than max and min: a NaN in `x` is kept, but one in `bound` may be lost.
Expr at_least(Expr x, Scalar bound);
Expr at_most(Expr x, Scalar bound);
inline Expr clamp(Expr x, double low, double high) { return at_most(at_least(x, x.like(low)), x.like(high)); }

Expr abs(Expr x);
Expr is_nan(Expr x);
inline Expr exp(Expr x) { return x.apply(ScalarOp::exp); }
inline Expr log(Expr x) { return x.apply(ScalarOp::log); }
inline Expr sqrt(Expr x) { return x.apply(ScalarOp::sqrt); }
inline Expr tanh(Expr x) { return x.apply(ScalarOp::tanh); }
// By multiplications and square roots, if the exponent is one that models commonly use.
Expr power(Expr x, double exponent);
// The remainder that has the sign of `y`.
Expr floor_mod(Expr x, Expr y);

}  // namespace tilewright::gen::onnx
