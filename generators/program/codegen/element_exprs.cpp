#include "program/codegen/element_exprs.h"

#include <unordered_map>

#include "algorithms/functions.h"
#include "halide/barriers.h"
#include "halide/kernel_builder.h"

namespace tilewright::gen {
namespace {

using Halide::Expr;

template <class Number>
Expr number_as(Halide::Type type, Number value) {
  return Halide::cast(type, Expr(value));
}

bool is_narrow(Element type) { return detail::is_narrow_float(storage_type(type)); }
Halide::Type narrow_type(Element type) { return halide_type(storage_type(type)); }

Expr as_truth(const Expr& condition) { return Halide::cast<std::uint8_t>(condition); }

Expr as_signed(const Expr& x, Element type) {
  const Halide::Type with_sign = Halide::Int(x.type().bits());
  return Halide::reinterpret(with_sign, type == Element::i1 ? 0 - x : x);
}

// Any integer, wrapped.
Expr as_integer(const Expr& x, Element type) {
  const Expr resized = Halide::cast(x.type().with_bits(value_type(type).bits()), x);
  const Expr bits = Halide::reinterpret(value_type(type), resized);
  return type == Element::i1 ? bits & 1 : bits;
}

// An f32 or an f64 that holds the value exactly.
Expr as_number(const Expr& x, Element type) {
  return is_narrow(type) ? widen(Halide::Float(32), Halide::reinterpret(narrow_type(type), x)) : x;
}

// An f64 as the f32 next to it whose last bit is set, unless one is equal. A second rounding then does no
// harm.
Expr round_to_odd(const Expr& x) {
  const Expr nearest = Halide::cast<float>(x);
  const Expr back =
      magnitude_of(Halide::cast<double>(Halide::reinterpret<float>(bits_of(nearest) << 1 >> 1)));
  const Expr went_up = below(magnitude_of(x), back);
  const Expr towards_zero = bits_of(nearest) - Halide::cast<std::uint32_t>(went_up);
  return Halide::reinterpret<float>(towards_zero |
                                    Halide::cast<std::uint32_t>(went_up || below(back, magnitude_of(x))));
}

// An f32 or an f64, rounded to nearest even.
Expr rounded(const Expr& x, Element type) {
  if (!is_narrow(type)) return Halide::cast(value_type(type), x);
  return bits_of(narrow(narrow_type(type), x.type().bits() == 64 ? round_to_odd(x) : x));
}

[[noreturn]] void has_no_case(ScalarOp op) {
  throw std::logic_error("no kernel code is defined for the operation " + std::string(info_of(op).name));
}

// From the quotient of the magnitudes, since Halide's own division rounds down and the hardware's may trap.
Expr signed_division(ScalarOp op, const Expr& a, const Expr& b) {
  const auto negated_if = [](const Expr& condition, const Expr& x) {
    return Halide::select(condition, 0 - x, x);
  };
  const Expr dividend = negated_if(a < 0, bits_of(a));
  const Expr divisor = negated_if(b < 0, bits_of(b));
  if (op == ScalarOp::remsi) return negated_if(a < 0, dividend % divisor);
  const Expr is_negative = (a < 0) != (b < 0);
  const Expr rounds_outwards = op == ScalarOp::divsi        ? Halide::cast<bool>(0)
                               : op == ScalarOp::floordivsi ? is_negative
                                                            : !is_negative;
  return negated_if(
      is_negative,
      dividend / divisor + Halide::cast(divisor.type(), rounds_outwards && dividend % divisor != 0));
}

Expr integer_operation(ScalarOp op, const Expr& a, const Expr& b, Element type) {
  using enum ScalarOp;
  const Expr sa = as_signed(a, type);
  const Expr sb = as_signed(b, type);
  const Expr last_bit = number_as(a.type(), bits_of(type) - 1);
  const Expr zero = number_as(a.type(), 0);
  switch (op) {
    case addi: return a + b;
    case subi: return a - b;
    case muli: return a * b;
    case divui: return a / b;
    case ceildivui: return a / b + Halide::cast(a.type(), a % b != 0);
    case remui: return a % b;
    case andi: return a & b;
    case ori: return a | b;
    case xori: return a ^ b;
    case shli: return Halide::select(b > last_bit, zero, a << (b & last_bit));
    case shrui: return Halide::select(b > last_bit, zero, a >> (b & last_bit));
    case shrsi: return sa >> Halide::min(b, last_bit);
    case minsi: return Halide::min(sa, sb);
    case maxsi: return Halide::max(sa, sb);
    case minui: return Halide::min(a, b);
    case maxui: return Halide::max(a, b);
    case absi: return Halide::select(sa < 0, 0 - a, a);
    case divsi:
    case ceildivsi:
    case floordivsi:
    case remsi: return signed_division(op, sa, sb);
    default: has_no_case(op);
  }
}

Expr integer_comparison(IntPredicate predicate, const Expr& a, const Expr& b) {
  using enum IntPredicate;
  if (predicate == eq || predicate == ne) return predicate == eq ? a == b : a != b;
  if (predicate == slt || predicate == ult) return a < b;
  if (predicate == sle || predicate == ule) return a <= b;
  return predicate == sgt || predicate == ugt ? a > b : a >= b;
}

Expr float_comparison(FloatPredicate predicate, const Expr& a, const Expr& b) {
  using enum FloatPredicate;
  switch (predicate) {
    case never: return Halide::cast<bool>(0);
    case oeq: return equals(a, b);
    case ogt: return below(b, a);
    case oge: return below(b, a) || equals(a, b);
    case olt: return below(a, b);
    case ole: return below(a, b) || equals(a, b);
    case one: return below(a, b) || below(b, a);
    case ord: return is_number(a) && is_number(b);
    default: break;
  }
  // Each of the others is the opposite of one of those.
  constexpr FloatPredicate kOpposites[] = {one, ole, olt, oge, ogt, oeq, ord, never};
  return !float_comparison(kOpposites[static_cast<int>(predicate) - static_cast<int>(ueq)], a, b);
}

// IEEE 754's maximum and minimum order the zeros and keep NaN. The "num" variants prefer a number.
Expr extreme(const ScalarNode& node, const Expr& a, const Expr& b) {
  const bool is_max = node.op == ScalarOp::maximumf || node.op == ScalarOp::maxnumf;
  const bool keeps_nan = node.op == ScalarOp::maximumf || node.op == ScalarOp::minimumf;
  // ReLU. Only a zero or a number below it is not itself the answer.
  for (const int zero : {0, 1}) {
    if (!is_max || !node.operands[zero]->is(0)) continue;
    const Expr& x = zero == 0 ? b : a;
    const Expr nothing = number_as(x.type(), 0);
    if (!keeps_nan) return choose(below(nothing, x), x, nothing);
    return choose(float_comparison(FloatPredicate::ole, x, nothing), nothing, x);
  }
  const Expr takes_a = (is_max ? below(b, a) : below(a, b)) || !is_number(keeps_nan ? a : b);
  const Expr of_equals =
      Halide::reinterpret(a.type(), is_max ? bits_of(a) & bits_of(b) : bits_of(a) | bits_of(b));
  return choose(equals(a, b), of_equals, choose(takes_a, a, b));
}

Expr quiet_nan(Halide::Type type) { return Halide::reinterpret(type, Halide::UInt(type.bits()).max() >> 1); }

// The instruction might be replaced by an estimate that is wrong at 0 and at infinity, so neither reaches it.
Expr square_root(const Expr& x) {
  const Expr is_plain = below(number_as(x.type(), 0), x) && below(x, x.type().max());
  return choose(is_plain, Halide::sqrt(choose(is_plain, x, number_as(x.type(), 1))),
                choose(below(x, 0), quiet_nan(x.type()), x));
}

Expr to_whole(const Expr& x, Expr (*function)(Expr)) {
  // From here on every number is whole. Without an instruction, Halide rounds through an integer.
  const Expr has_fraction =
      below(magnitude_of(x), number_as(x.type(), x.type().bits() == 32 ? 0x1p23 : 0x1p52));
  const Expr whole = choose(has_fraction, function(choose(has_fraction, x, number_as(x.type(), 1))), x);
  const int sign = x.type().bits() - 1;
  return Halide::reinterpret(x.type(), bits_of(magnitude_of(whole)) | (bits_of(x) >> sign << sign));
}

// Ties go away from zero. Taking the whole part off a number is exact.
Expr round_magnitude(Expr x) {
  const Expr whole = Halide::floor(magnitude_of(x));
  const Expr half = number_as(x.type(), 0.5);
  return choose(below(minus(magnitude_of(x), whole), half), whole, plus(whole, 1));
}

// a * b + c for three f32 values, as the f64 next to it whose last bit is set, unless one is equal. The
// product is exact, and Knuth's two-sum gives what the addition has lost.
Expr fma_of_singles(const std::vector<Expr>& x) {
  const Expr product = times(Halide::cast<double>(x[0]), Halide::cast<double>(x[1]));
  const Expr addend = Halide::cast<double>(x[2]);
  const Expr sum = plus(product, addend);
  const Expr of_addend = minus(sum, product);
  const Expr lost = plus(minus(product, minus(sum, of_addend)), minus(addend, of_addend));
  const Expr is_inexact = below(number_as(lost.type(), 0), magnitude_of(lost));
  const Expr towards_zero = bits_of(sum) - ((bits_of(sum) ^ bits_of(lost)) >> 63);
  return choose(is_inexact, Halide::reinterpret<double>(towards_zero | 1), sum);
}

// Some versions of musl round the product before they add a zero, and so lose the sign of one that
// underflows.
Expr fma_of_doubles(const std::vector<Expr>& x) {
  const auto is_zero = [](const Expr& value) { return equals(value, number_as(value.type(), 0)); };
  return choose(is_zero(x[2]) && !is_zero(x[0]) && !is_zero(x[1]), times(x[0], x[1]), call_libm("fma", x));
}

// A small constant exponent multiplies. Any other goes through f64, which cannot tell whether a huge one is
// odd, so the sign is found apart.
Expr integer_power(const Expr& x, const Expr& exponent, Scalar node) {
  if (node->is_constant() && node->value >= 0 && node->value <= 4) {
    Expr power = node->value == 0 ? number_as(x.type(), 1) : x;
    for (int factors = 1; factors < node->value; ++factors) power = times(power, x);
    return power;
  }
  const Expr wide = Halide::cast<double>(x);
  const Expr size =
      call_libm("pow", {magnitude_of(wide), Halide::cast<double>(as_signed(exponent, node->type))});
  const Expr sign = (bits_of(wide) >> 63 & Halide::cast<std::uint64_t>(exponent)) << 63;
  return Halide::reinterpret<double>(bits_of(size) | sign);
}

Expr float_operation(const ScalarNode& node, const std::vector<Expr>& x) {
  using enum ScalarOp;
  const bool is_single = x[0].type().bits() == 32;
  switch (node.op) {
    case addf: return plus(x[0], x[1]);
    case subf: return minus(x[0], x[1]);
    case mulf: return times(x[0], x[1]);
    case divf: return over(x[0], x[1]);
    case remf: return call_libm("fmod", x);
    case powf: return call_libm("pow", x);
    case exp: return is_single ? exp_f32(x[0]) : call_libm("exp", x);
    case tanh: return is_single ? tanh_f32(x[0]) : call_libm("tanh", x);
    case erf: return is_single ? erf_f32(x[0]) : call_libm("erf", x);
    case sqrt: return square_root(x[0]);
    case rsqrt: return over(number_as(x[0].type(), 1), square_root(x[0]));
    case floor: return to_whole(x[0], [](Expr of) { return Halide::floor(of); });
    case ceil: return to_whole(x[0], [](Expr of) { return Halide::ceil(of); });
    case roundeven: return to_whole(x[0], [](Expr of) { return Halide::round(of); });
    case round: return to_whole(x[0], round_magnitude);
    case fma: return is_single ? fma_of_singles(x) : fma_of_doubles(x);
    // Some versions of musl, which WASI has, give a number outside the domain.
    case acosh: return choose(below(x[0], 1), quiet_nan(x[0].type()), call_libm("acosh", x));
    case log:
    case log2:
    case log10:
    case log1p:
    case sin:
    case cos:
    case tan:
    case asin:
    case acos:
    case atan:
    case asinh:
    case atanh: return call_libm(std::string(info_of(node.op).name), x);
    case minimumf:
    case maximumf:
    case minnumf:
    case maxnumf: return extreme(node, x[0], x[1]);
    default: has_no_case(node.op);
  }
}

// A 16-bit float is reached through a wider one, which must not round first.
Expr integer_as_float(const Expr& x, Element to) {
  if (!is_narrow(to)) return Halide::cast(value_type(to), x);
  if (x.type().bits() < 64)
    return rounded(Halide::cast(Halide::Float(x.type().bits() <= 16 ? 32 : 64), x), to);
  // An f64 lacks the last 11 bits of a large integer. All that matters of them is whether any is set.
  const Expr bits = bits_of(x);
  const Expr top = bits >> 53;
  const Expr is_exact = x.type().is_int() ? top == 0 || top == 0x7ff : top == 0;
  const Expr sticky = (bits | ((bits & 0x7ff) + 0x7ff)) >> 11 << 11;
  return rounded(Halide::cast<double>(Halide::reinterpret(x.type(), Halide::select(is_exact, bits, sticky))),
                 to);
}

Expr conversion(ScalarOp op, const Expr& x, Element from, Element to) {
  using enum ScalarOp;
  switch (op) {
    case extsi:
    case index_cast: return as_integer(as_signed(x, from), to);
    case sitofp: return integer_as_float(as_signed(x, from), to);
    case uitofp: return integer_as_float(x, to);
    case fptosi:
      return as_integer(Halide::cast(Halide::Int(std::max(bits_of(to), 32)), as_number(x, from)), to);
    case fptoui:
      return as_integer(Halide::cast(bits_of(to) < 32 ? Halide::Int(32) : value_type(to), as_number(x, from)),
                        to);
    case extf:
    case truncf: return rounded(as_number(x, from), to);
    case bitcast: return Halide::reinterpret(value_type(to), x);
    default: return as_integer(x, to);
  }
}

// Halide wants bounds for a position in a table, and gives up if they mention a value that has none. It knows
// nothing of what an xor gives, so these are just the clamp's.
Expr as_position(const Expr& index, const Expr& zero) {
  return Halide::clamp(Halide::cast<std::int32_t>(index) ^ Halide::cast<std::int32_t>(zero), 0,
                       INT32_MAX - 1);
}

Expr operation(const ScalarNode& node, std::vector<Expr> x) {
  using enum ScalarOp;
  const Element type = node.operands.back()->type;
  const int sign = bits_of(type) - 1;
  const auto with_bits = [&](const Expr& bits) { return Halide::reinterpret(value_type(type), bits); };
  if (node.op == select) return choose(x[0] != 0, x[1], x[2]);
  if (node.op == fpowi)
    return rounded(integer_power(as_number(x[0], node.type), x[1], node.operands[1]), node.type);
  if (node.op == negf) return with_bits(bits_of(x[0]) ^ (number_as(bits_of(x[0]).type(), 1) << sign));
  if (node.op == absf) return magnitude_of(x[0]);
  if (node.op == copysign) return with_bits(bits_of(magnitude_of(x[0])) | (bits_of(x[1]) >> sign << sign));
  if (info_of(node.op).signature == Signature::cast) return conversion(node.op, x[0], type, node.type);
  if (node.op == cmpi) {
    const auto predicate = static_cast<IntPredicate>(node.value);
    const bool is_signed = predicate >= IntPredicate::slt && predicate <= IntPredicate::sge;
    return as_truth(integer_comparison(predicate, is_signed ? as_signed(x[0], type) : x[0],
                                       is_signed ? as_signed(x[1], type) : x[1]));
  }
  if (!is_float(type)) return as_integer(integer_operation(node.op, x.front(), x.back(), type), type);
  for (Expr& operand : x) operand = as_number(operand, type);
  if (node.op == cmpf) return as_truth(float_comparison(static_cast<FloatPredicate>(node.value), x[0], x[1]));
  return rounded(float_operation(node, x), type);
}

}  // namespace

Halide::Type value_type(Element type) {
  return is_float(type) && !is_narrow(type) ? Halide::Float(bits_of(type)) : Halide::UInt(8 * bytes_of(type));
}

Expr element_expr(Scalar body, const Leaves& leaves, const Expr& zero) {
  std::unordered_map<Scalar, Expr> values;
  for (const Scalar node : post_order({&body, 1})) {
    std::vector<Expr> operands;
    for (const Scalar operand : node->operands) operands.push_back(values.at(operand));
    Expr& value = values[node];
    if (node->is_constant()) {
      const Halide::Type bits = Halide::UInt(8 * bytes_of(node->type));
      value = Halide::reinterpret(value_type(node->type),
                                  number_as(bits, detail::zero_extend(node->value, bits_of(node->type))));
    } else if (info_of(node->op).signature == Signature::leaf) {
      value = leaves(node, operands.empty() ? Expr() : as_position(operands[0], zero));
      if (node->type == Element::i1) value = as_truth(value != 0);
    } else {
      value = operation(*node, std::move(operands));
    }
  }
  return with_barriers(values.at(body), zero);
}

}  // namespace tilewright::gen
