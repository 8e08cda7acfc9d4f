#include "program/codegen/element_exprs.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "algorithms/functions.h"
#include "algorithms/logarithms.h"
#include "algorithms/sines.h"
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
  for (const int side : {0, 1}) {
    const Scalar constant = node.operands[side];
    if (!constant->is_constant()) continue;
    const Expr& bound = side == 0 ? a : b;
    const Expr& x = side == 0 ? b : a;
    const double value = decode_float(detail::zero_extend(constant->value, bits_of(node.type)), node.type);
    // ReLU. Only a zero or a number below it is not itself the answer.
    if (is_max && constant->is(0) && keeps_nan)
      return choose(float_comparison(FloatPredicate::ole, x, bound), bound, x);
    // With any other bound but a zero or NaN, there are no zeros to order.
    if (std::isnan(value) || (value == 0 && !(is_max && constant->is(0)))) continue;
    if (keeps_nan) return is_max ? greater(bound, x) : lesser(bound, x);
    return choose(is_max ? below(bound, x) : below(x, bound), x, bound);
  }
  const Expr takes_a = (is_max ? below(b, a) : below(a, b)) || !is_number(keeps_nan ? a : b);
  const Expr of_equals =
      Halide::reinterpret(a.type(), is_max ? bits_of(a) & bits_of(b) : bits_of(a) | bits_of(b));
  return choose(equals(a, b), of_equals, choose(takes_a, a, b));
}

// `size`, which has no sign, with that of x.
Expr signed_as(const Expr& x, const Expr& size) {
  return Halide::reinterpret(x.type(), bits_of(size) ^ sign_bit_of(x));
}

// Every number from this shift on is whole, so adding it pushes the fraction out. Where it has no
// instruction, Halide's own rounding goes through an integer, which is too short.
Expr round_to_even(const Expr& x) {
  const Expr size = magnitude_of(x);
  const Expr first_whole = number_as(x.type(), x.type().bits() == 32 ? 0x1p23 : 0x1p52);
  const Expr shift = choose(below(size, first_whole), first_whole, 0);
  return signed_as(x, minus(plus(size, shift), shift));
}

// Ties go away from zero. Taking the whole part off a number is exact.
Expr round_outwards(const Expr& x) {
  const Expr whole = Halide::floor(magnitude_of(x));
  const Expr half = number_as(x.type(), 0.5);
  return signed_as(x, choose(below(minus(magnitude_of(x), whole), half), whole, plus(whole, 1)));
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

// A comparison's `value` is its predicate, which may be the same number.
bool is_quick(const ScalarNode& node) {
  return info_of(node.op).signature == Signature::floats && node.value == kQuick;
}

// Only a product and a sum that both have fast math become one instruction.
bool has_fast_math(Scalar node) {
  return node->op == ScalarOp::fma && is_quick(*node) && !is_narrow(node->type);
}

// Undefined if the operation has no shortcut for its type.
Expr quick_operation(const ScalarNode& node, const std::vector<Expr>& x) {
  using enum ScalarOp;
  switch (node.op) {
    case maximumf: return greater(x[0], x[1]);
    case minimumf: return lesser(x[0], x[1]);
    case fma: return has_fast_math(&node) ? x[0] * x[1] + x[2] : plus(times(x[0], x[1]), x[2]);
    case exp: return node.type == Element::f32 ? quick_exp_f32(x[0]) : Expr();
    default: return {};
  }
}

Expr float_operation(const ScalarNode& node, const std::vector<Expr>& x) {
  using enum ScalarOp;
  if (const Expr quick = is_quick(node) ? quick_operation(node, x) : Expr(); quick.defined()) return quick;
  const bool is_single = x[0].type().bits() == 32;
  const auto vector_or_libm = [&](Expr (*of_single)(const Expr&)) {
    return is_single ? of_single(x[0]) : call_libm(std::string(info_of(node.op).name), x);
  };
  switch (node.op) {
    case addf: return plus(x[0], x[1]);
    case subf: return minus(x[0], x[1]);
    case mulf: return times(x[0], x[1]);
    case divf: return over(x[0], x[1]);
    case remf: return call_libm("fmod", x);
    case sqrt: return Halide::sqrt(x[0]);
    case rsqrt: return over(number_as(x[0].type(), 1), Halide::sqrt(x[0]));
    case floor: return Halide::floor(x[0]);
    case ceil: return Halide::ceil(x[0]);
    case roundeven: return round_to_even(x[0]);
    case round: return round_outwards(x[0]);
    case powf: return is_single ? pow_f32(x[0], x[1]) : call_libm("pow", x);
    case exp: return vector_or_libm(exp_f32);
    case tanh: return vector_or_libm(tanh_f32);
    case erf: return vector_or_libm(erf_f32);
    case log: return vector_or_libm(log_f32);
    case log2: return vector_or_libm(log2_f32);
    case log10: return vector_or_libm(log10_f32);
    case log1p: return vector_or_libm(log1p_f32);
    case sin: return vector_or_libm(sin_f32);
    case cos: return vector_or_libm(cos_f32);
    case sigmoid: return sigmoid_f32(x[0]);
    case gelu: return gelu_erf(x[0]);
    case fma: return is_single ? fma_of_singles(x) : fma_of_doubles(x);
    // Some versions of musl, which WASI has, give a number outside the domain.
    case acosh: return choose(below(x[0], 1), quiet_nan(x[0].type()), call_libm("acosh", x));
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

Expr comparison(const ScalarNode& node, const Expr& a, const Expr& b) {
  const Element type = node.operands[0]->type;
  if (node.op == ScalarOp::cmpf)
    return float_comparison(static_cast<FloatPredicate>(node.value), as_number(a, type), as_number(b, type));
  const auto predicate = static_cast<IntPredicate>(node.value);
  const bool is_signed = predicate >= IntPredicate::slt && predicate <= IntPredicate::sge;
  return integer_comparison(predicate, is_signed ? as_signed(a, type) : a,
                            is_signed ? as_signed(b, type) : b);
}

// Any but a comparison or a select.
Expr operation(const ScalarNode& node, std::vector<Expr> x) {
  using enum ScalarOp;
  const Element type = node.operands.back()->type;
  const int sign = bits_of(type) - 1;
  const auto with_bits = [&](const Expr& bits) { return Halide::reinterpret(value_type(type), bits); };

  if (node.op == fpowi)
    return rounded(integer_power(as_number(x[0], node.type), x[1], node.operands[1]), node.type);
  if (node.op == negf) return with_bits(bits_of(x[0]) ^ (number_as(bits_of(x[0]).type(), 1) << sign));
  if (node.op == absf) return magnitude_of(x[0]);
  if (node.op == copysign) return with_bits(bits_of(magnitude_of(x[0])) | (bits_of(x[1]) >> sign << sign));
  if (info_of(node.op).signature == Signature::cast) return conversion(node.op, x[0], type, node.type);
  if (!is_float(type)) return as_integer(integer_operation(node.op, x.front(), x.back(), type), type);
  for (Expr& operand : x) operand = as_number(operand, type);

  return rounded(float_operation(node, x), type);
}

// Whether its code stays right if LLVM wrongly takes an operand to be finite.
bool ignores_finiteness(const ScalarNode& node) {
  using enum ScalarOp;
  return node.op == addf || node.op == subf || node.op == mulf || node.op == negf || node.op == select ||
         (is_quick(node) && (node.op != exp || node.type == Element::f32));
}

}  // namespace

Halide::Type value_type(Element type) {
  return is_float(type) && !is_narrow(type) ? Halide::Float(bits_of(type)) : Halide::UInt(8 * bytes_of(type));
}

Expr element_expr(Scalar body, const Leaves& leaves, const Expr& zero) {
  std::unordered_map<Scalar, Expr> values;
  // A select takes a comparison as it is. Through a byte, its mask would be narrowed and widened again.
  std::unordered_map<Scalar, Expr> comparisons;
  const std::vector<Scalar> nodes = post_order({&body, 1});
  // LLVM takes the operands and results of fast math to be finite. So it must see no constant that could
  // reach them, and no test of a value that comes from them. A constant's barrier is outside the loops.
  const bool hides_constants = std::ranges::any_of(nodes, has_fast_math);
  std::unordered_set<Scalar> taken_as_finite;
  for (const Scalar node : nodes) {
    if (has_fast_math(node)) taken_as_finite.insert(node);
    std::vector<Expr> operands;
    for (const Scalar operand : node->operands) {
      operands.push_back(values.at(operand));
      if (!taken_as_finite.contains(operand)) continue;
      if (ignores_finiteness(*node)) {
        taken_as_finite.insert(node);
      } else {
        operands.back() = hidden(operands.back(), zero);
      }
    }
    Expr& value = values[node];
    if (node->is_constant()) {
      const Halide::Type bits = Halide::UInt(8 * bytes_of(node->type));
      value = Halide::reinterpret(value_type(node->type),
                                  number_as(bits, detail::zero_extend(node->value, bits_of(node->type))));
      if (hides_constants) value = hidden(value, zero);
    } else if (info_of(node->op).signature == Signature::leaf) {
      value = leaves(node, operands.empty() ? Expr() : as_position(operands[0], zero));
      if (node->type == Element::i1) value = as_truth(value != 0);
    } else if (info_of(node->op).signature == Signature::comparison) {
      value = as_truth(comparisons[node] = comparison(*node, operands[0], operands[1]));
    } else if (node->op == ScalarOp::select) {
      const auto found = comparisons.find(node->operands[0]);
      value = choose(found == comparisons.end() ? operands[0] != 0 : found->second, operands[1], operands[2]);
    } else {
      value = operation(*node, std::move(operands));
    }
  }
  return with_barriers(values.at(body), zero);
}

}  // namespace tilewright::gen
