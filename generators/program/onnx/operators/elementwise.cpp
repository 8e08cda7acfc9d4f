// Operators that compute each element from the same element of their inputs.
#include <cmath>
#include <numbers>

#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

void unary(Call& c, const UnaryFormula& formula) {
  c.give(elementwise(c, {c.operand(0)}, [&](const Exprs& x) { return formula(x[0]); }));
}

// A formula of several steps, which rounds to a narrow float only once.
void activation(Call& c, const UnaryFormula& formula) {
  unary(c, [&](Expr x) { return formula(x.widened()).to(c.operand(0).type()); });
}

// Of any number of inputs, from the left.
Operand combined(Call& c, const BinaryFormula& formula) {
  Operand result = c.operand(0);
  for (const Operand& next : part(c.operands(), 1))
    result = elementwise(c, {result, next}, [&](const Exprs& x) { return formula(x[0], x[1]); });
  return result;
}

void binary(Call& c, const BinaryFormula& formula) { c.give(combined(c, formula)); }

template <ScalarOp op>
void build_function(Call& c) {
  unary(c, [](Expr x) { return x.apply(op); });
}

template <typename Function>
void build_binary(Call& c) {
  binary(c, Function());
}

Expr sigmoid(Expr x) { return 1 / (1 + exp(-x)); }
Expr softplus(Expr x) { return at_least(x, x.like(0)) + exp(-abs(x)).apply(ScalarOp::log1p); }
Expr cosh(Expr x) { return (exp(x) + exp(-x)) * 0.5; }
// Unlike exp(x) - 1, this keeps its precision near 0.
Expr expm1(Expr x) { return tanh(x * 0.5) * (exp(x) + 1); }
Expr elu(Expr x, double alpha) { return select(x < 0, (exp(x) - 1) * alpha, x); }

Expr gelu(Expr x, bool approximates) {
  if (!approximates) return x * 0.5 * (1 + (x * (1 / std::numbers::sqrt2)).apply(ScalarOp::erf));
  return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)));
}

Expr checked_divisor(Call& c, Expr y) {
  if (!is_float(y->type) && !y->varies()) c.require(unequal(y, 0), "the divisor is 0");
  return y;
}

void build_div(Call& c) {
  binary(c, [&](Expr x, Expr y) { return x / checked_divisor(c, y); });
}

void build_mod(Call& c) {
  binary(c, [&](Expr x, Expr y) {
    return c.flag("fmod") ? x % checked_divisor(c, y) : floor_mod(x, checked_divisor(c, y));
  });
}

void build_pow(Call& c) {
  binary(c, [&](Expr x, Expr y) {
    const DataType type = c.operand(0).type();
    if (const Expr exponent = y.to(Element::f64); exponent->is_constant())
      return power(x.widened(), decode_float(exponent->value, Element::f64)).to(type);
    const Element wide = is_float(type.element) ? working_type(type.element) : Element::f64;
    return x.to(wide).apply(ScalarOp::powf, y.to(wide)).to(type);
  });
}

void build_mean(Call& c) {
  c.give(c.map(combined(c, std::plus()), [&](Expr sum) { return sum / c.operands().size(); }));
}

void build_clip(Call& c) {
  std::vector<Operand> given = c.operands();
  std::erase_if(given, [](const Operand& operand) { return !operand.tensor; });
  for (Operand& bound : std::span(given).subspan(1)) bound.tensor = c.reshape(bound.tensor, {});
  c.give(elementwise_onto(c, given, [&](const Exprs& x) {
    const Expr raised = c.has(1) ? at_least(x[0], x[1]) : x[0];
    return c.has(2) ? at_most(raised, x.back()) : raised;
  }));
}

void build_prelu(Call& c) {
  c.give(
      elementwise_onto(c, c.operands(), [](const Exprs& x) { return select(x[0] < 0, x[0] * x[1], x[0]); }));
}

void build_where(Call& c) {
  c.give(elementwise(c, c.operands(), [](const Exprs& x) { return select(x[0], x[1], x[2]); }));
}

void build_is_inf(Call& c) {
  unary(c, [&](Expr x) {
    const Expr never = c.zero({Element::i1});
    return (c.flag("detect_negative", true) ? equal(x, x.lowest()) : never) |
           (c.flag("detect_positive", true) ? equal(x, x.highest()) : never);
  });
}

void build_shift(Call& c) {
  const bool is_left = c.text("direction") == "LEFT";
  binary(c, [&](Expr x, Expr y) {
    return x.apply(is_left ? ScalarOp::shli : x.is_unsigned() ? ScalarOp::shrui : ScalarOp::shrsi, y);
  });
}

void build_shrink(Call& c) {
  const double limit = c.real("lambd", 0.5);
  const double bias = c.real("bias", 0);
  activation(c, [&](Expr x) { return select(x < -limit, x + bias, select(x > limit, x - bias, 0)); });
}

void build_celu(Call& c) {
  const double alpha = c.real("alpha", 1);
  activation(c, [&](Expr x) { return select(x < 0, (exp(x / alpha) - 1) * alpha, x); });
}

void build_selu(Call& c) {
  activation(c, [&](Expr x) {
    return elu(x, c.real("alpha", 1.6732632423543772)) * c.real("gamma", 1.0507009873554805);
  });
}

void build_hard_sigmoid(Call& c) {
  activation(c, [&](Expr x) { return clamp(x * c.real("alpha", 0.2) + c.real("beta", 0.5), 0, 1); });
}

void cast_to(Call& c, DataType type) {
  if (c.operand(0).type() == type) return c.give(c.operand(0));
  c.give({c.convert(c.operand(0), type), type.is_unsigned, c.operand(0).is_product});
}

void build_dropout(Call& c) {
  if (c.has(2) && !c.scalar(2)->is(0)) c.unsupported("in training mode");
  c.give(c.operand(0));
  if (c.wants(1)) c.give(c.b.fill(c.site, c.input(0)->shape, c.b.scalars().truth(true)));
}

// clang-format off
constexpr Operator kElementwiseOperators[] = {
    {"Identity", "a", "", [](Call& c) { c.give(c.operand(0)); }},
    {"Dropout", "f?fb", "ratio seed", build_dropout},
    // The attributes other than `to` concern only floats of 8 bits.
    {"Cast", "a", "to saturate round_mode", [](Call& c) { cast_to(c, supported_type(c.integer("to"))); }},
    {"CastLike", "aa", "saturate round_mode", [](Call& c) { cast_to(c, c.operand(1).type()); }},

    {"Add", "NN", "", build_binary<std::plus<>>},
    {"Sub", "NN", "", build_binary<std::minus<>>},
    {"Mul", "NN", "", build_binary<std::multiplies<>>},
    {"Div", "NN", "", build_div},
    {"Mod", "NN", "fmod=0|1", build_mod},
    {"Pow", "nn", "", build_pow},
    {"Sum", "N+", "", build_binary<std::plus<>>},
    {"Mean", "F+", "", build_mean},
    {"Max", "N+", "", [](Call& c) { binary(c, max<Expr, Expr>); }},
    {"Min", "N+", "", [](Call& c) { binary(c, min<Expr, Expr>); }},
    {"Clip", "N?NN", "", build_clip},
    {"Neg", "n", "", [](Call& c) { unary(c, std::negate()); }},
    {"Abs", "n", "", [](Call& c) { unary(c, abs); }},
    {"Sign", "n", "", [](Call& c) { unary(c, [](Expr x) { return select(x > 0, 1, select(x < 0, -1, x)); }); }},
    {"Reciprocal", "f", "", [](Call& c) { unary(c, [](Expr x) { return 1 / x; }); }},

    {"Equal", "AA", "", [](Call& c) { binary(c, equal<Expr, Expr>); }},
    {"Less", "NN", "", build_binary<std::less<>>},
    {"LessOrEqual", "NN", "", build_binary<std::less_equal<>>},
    {"Greater", "NN", "", build_binary<std::greater<>>},
    {"GreaterOrEqual", "NN", "", build_binary<std::greater_equal<>>},
    {"IsNaN", "f", "", [](Call& c) { unary(c, is_nan); }},
    {"IsInf", "f", "detect_negative detect_positive", build_is_inf},
    {"Where", "bAA", "", build_where},

    {"And", "bb", "", build_binary<std::bit_and<>>, 7},
    {"Or", "bb", "", build_binary<std::bit_or<>>, 7},
    {"Xor", "bb", "", build_binary<std::bit_xor<>>, 7},
    {"Not", "b", "", [](Call& c) { unary(c, std::bit_not()); }, 1},
    {"BitwiseAnd", "WW", "", build_binary<std::bit_and<>>},
    {"BitwiseOr", "WW", "", build_binary<std::bit_or<>>},
    {"BitwiseXor", "WW", "", build_binary<std::bit_xor<>>},
    {"BitwiseNot", "w", "", [](Call& c) { unary(c, std::bit_not()); }},
    {"BitShift", "WW", "direction=LEFT|RIGHT", build_shift},

    {"Floor", "f", "", build_function<ScalarOp::floor>},
    {"Ceil", "f", "", build_function<ScalarOp::ceil>},
    {"Round", "f", "", build_function<ScalarOp::roundeven>},
    {"Sqrt", "f", "", build_function<ScalarOp::sqrt>},
    {"Exp", "f", "", build_function<ScalarOp::exp>},
    {"Expm1", "f", "", [](Call& c) { activation(c, expm1); }},
    {"Log", "f", "", build_function<ScalarOp::log>},
    {"Log1p", "f", "", build_function<ScalarOp::log1p>},
    {"Erf", "f", "", build_function<ScalarOp::erf>},
    {"Sin", "f", "", build_function<ScalarOp::sin>},
    {"Cos", "f", "", build_function<ScalarOp::cos>},
    {"Tan", "f", "", build_function<ScalarOp::tan>},
    {"Asin", "f", "", build_function<ScalarOp::asin>},
    {"Acos", "f", "", build_function<ScalarOp::acos>},
    {"Atan", "f", "", build_function<ScalarOp::atan>},
    {"Sinh", "f", "", [](Call& c) { activation(c, [](Expr x) { return tanh(x) * cosh(x); }); }},
    {"Cosh", "f", "", [](Call& c) { activation(c, cosh); }},
    {"Tanh", "f", "", build_function<ScalarOp::tanh>},
    {"Asinh", "f", "", build_function<ScalarOp::asinh>},
    {"Acosh", "f", "", build_function<ScalarOp::acosh>},
    {"Atanh", "f", "", build_function<ScalarOp::atanh>},

    {"Relu", "n", "", [](Call& c) { unary(c, [](Expr x) { return at_least(x, x.like(0)); }); }},
    {"LeakyRelu", "f", "alpha",
     [](Call& c) { activation(c, [&](Expr x) { return select(x < 0, x * c.real("alpha", 0.01), x); }); }},
    {"PRelu", "NN", "", build_prelu},
    {"ThresholdedRelu", "f", "alpha",
     [](Call& c) { activation(c, [&](Expr x) { return select(x > c.real("alpha", 1), x, 0); }); }},
    {"Elu", "f", "alpha", [](Call& c) { activation(c, [&](Expr x) { return elu(x, c.real("alpha", 1)); }); }},
    {"Celu", "f", "alpha", build_celu},
    {"Selu", "f", "alpha gamma", build_selu},
    {"Gelu", "f", "approximate=none|tanh",
     [](Call& c) { activation(c, [&](Expr x) { return gelu(x, c.text("approximate", "none") == "tanh"); }); }},
    {"Sigmoid", "f", "", [](Call& c) { activation(c, sigmoid); }},
    {"HardSigmoid", "f", "alpha beta", build_hard_sigmoid},
    {"Swish", "f", "alpha",
     [](Call& c) { activation(c, [&](Expr x) { return x * sigmoid(x * c.real("alpha", 1)); }); }},
    {"HardSwish", "f", "",
     [](Call& c) { activation(c, [](Expr x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }); }},
    {"Softplus", "f", "", [](Call& c) { activation(c, softplus); }},
    {"Softsign", "f", "", [](Call& c) { activation(c, [](Expr x) { return x / (1 + abs(x)); }); }},
    {"Mish", "f", "", [](Call& c) { activation(c, [](Expr x) { return x * tanh(softplus(x)); }); }},
    {"Shrink", "f", "bias lambd", build_shrink, 9},
};
// clang-format on

}  // namespace

std::span<const Operator> elementwise_operators() { return kElementwiseOperators; }

}  // namespace tilewright::gen::onnx
