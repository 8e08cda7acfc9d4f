#include "program/mlir/text/formulas.h"

#include <algorithm>
#include <limits>
#include <numbers>

namespace tilewright::gen::mlir {
namespace {

using Operands = std::span<const Scalar>;

// Arithmetic in f64, so that the roundings inside a formula do not show in a narrower result.
class Doubles {
 public:
  explicit Doubles(ScalarPool& scalars) : s_(scalars) {}

  Scalar of(Scalar value) const { return s_.convert(value, Element::f64); }
  Scalar of(double value) const { return s_.constant(Element::f64, encode_float(value, Element::f64)); }
  Scalar operator()(ScalarOp op, auto a) const { return s_.unary(op, of(a), Element::f64); }
  Scalar operator()(ScalarOp op, auto a, auto b) const { return s_.binary(op, of(a), of(b)); }
  Scalar operator()(FloatPredicate predicate, auto a, auto b) const {
    return s_.make(
        {ScalarOp::cmpf, Element::i1, static_cast<std::int64_t>(predicate), nullptr, {of(a), of(b)}});
  }
  Scalar choose(Scalar condition, auto a, auto b) const { return s_.select(condition, of(a), of(b)); }

 private:
  ScalarPool& s_;
};

template <FloatPredicate kPredicate>
Scalar compared_with_infinity(ScalarPool& s, Operands x) {
  const Element type = x[0]->type;
  const Scalar infinity = s.constant(type, encode_float(std::numeric_limits<double>::infinity(), type));
  return s.make({ScalarOp::cmpf,
                 Element::i1,
                 static_cast<std::int64_t>(kPredicate),
                 nullptr,
                 {s.unary(ScalarOp::absf, x[0], type), infinity}});
}

Scalar truncated(ScalarPool& s, Operands x) {
  using enum ScalarOp;
  return s.binary(copysign, s.unary(floor, s.unary(absf, x[0], x[0]->type), x[0]->type), x[0]);
}

Scalar power_of_two(ScalarPool& s, Operands x) {
  return s.binary(ScalarOp::powf, s.constant(x[0]->type, encode_float(2, x[0]->type)), x[0]);
}

// Near 0, exp(x) - 1 loses its digits. There it is 2t / (1 - t), with t = tanh(x / 2).
Scalar exp_less_one(const Doubles& f, Scalar x) {
  using enum ScalarOp;
  const Scalar t = f(tanh, f(mulf, x, 0.5));
  return f.choose(f(FloatPredicate::olt, f(absf, x), 1.0), f(divf, f(mulf, t, 2.0), f(subf, 1.0, t)),
                  f(subf, f(exp, x), 1.0));
}

Scalar exponential_less_one(ScalarPool& s, Operands x) {
  return s.convert(exp_less_one(Doubles(s), x[0]), x[0]->type);
}

// exp(|x|) overflows before its half does, so that half is made from the square root.
Scalar cosh_in_doubles(const Doubles& f, Scalar x) {
  using enum ScalarOp;
  const Scalar root = f(exp, f(mulf, f(absf, x), 0.5));
  const Scalar half = f(mulf, f(mulf, root, 0.5), root);
  return f(addf, half, f(divf, 0.25, half));
}

Scalar hyperbolic_cosine(ScalarPool& s, Operands x) {
  return s.convert(cosh_in_doubles(Doubles(s), x[0]), x[0]->type);
}

Scalar hyperbolic_sine(ScalarPool& s, Operands x) {
  const Doubles f(s);
  return s.convert(f(ScalarOp::mulf, f(ScalarOp::tanh, x[0]), cosh_in_doubles(f, x[0])), x[0]->type);
}

Scalar angle_of_point(ScalarPool& s, Operands point) {
  using enum ScalarOp;
  using enum FloatPredicate;
  const Doubles f(s);
  const Scalar y = f(absf, point[0]);
  const Scalar x = f(absf, point[1]);
  // Two zeros or two infinities have no quotient.
  const Scalar slope = f.choose(f(oeq, y, x), f.choose(f(oeq, y, 0.0), 0.0, 1.0), f(divf, y, x));
  const Scalar acute = f(atan, slope);
  const Scalar angle =
      f.choose(f(olt, f(copysign, 1.0, point[1]), 0.0), f(subf, std::numbers::pi, acute), acute);
  return s.convert(f(copysign, angle, point[0]), point[0]->type);
}

// By repeated squaring. A negative power is a fraction, which rounds to 0 unless the base is 1 or -1.
Scalar integer_power(ScalarPool& s, Operands x) {
  const auto number = [&](std::int64_t value) { return s.constant(x[0]->type, value); };
  Scalar power = number(1);
  Scalar square = x[0];
  for (int bit = 0; bit < bits_of(x[0]->type) - 1; ++bit) {
    const Scalar is_clear = s.equal(s.both(x[1], number(std::int64_t{1} << bit)), number(0));
    power = s.select(is_clear, power, s.mul(power, square));
    square = s.mul(square, square);
  }
  const Scalar is_unit = s.either(s.equal(x[0], number(1)), s.equal(x[0], number(-1)));
  return s.select(s.either(is_unit, s.compare(IntPredicate::sge, x[1], number(0))), power, number(0));
}

constexpr Formula kFormulas[] = {{"math.trunc", 1, truncated},
                                 {"math.exp2", 1, power_of_two},
                                 {"math.expm1", 1, exponential_less_one},
                                 {"math.sinh", 1, hyperbolic_sine},
                                 {"math.cosh", 1, hyperbolic_cosine},
                                 {"math.atan2", 2, angle_of_point},
                                 {"math.isnan", 1, compared_with_infinity<FloatPredicate::uno>, true},
                                 {"math.isinf", 1, compared_with_infinity<FloatPredicate::oeq>, true},
                                 {"math.isfinite", 1, compared_with_infinity<FloatPredicate::olt>, true},
                                 {"math.ipowi", 2, integer_power, false, false}};

}  // namespace

const Formula* formula_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormulas, name, &Formula::name);
  return found == std::end(kFormulas) ? nullptr : found;
}

}  // namespace tilewright::gen::mlir
