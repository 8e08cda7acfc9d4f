// Integer arithmetic on sizes, shared by the compiler's constant folder and the plan executor.
//
// A value of any width is held sign-extended in 64 bits, so a true i1 is -1. Every operation is total:
// results wrap, and a division by zero gives zero. The compiler guards each division with a check.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tilewright::detail {

// The numbers are part of the plan format.
enum class IntegerOp : std::uint8_t {
  add,
  sub,
  mul,
  div,
  div_unsigned,
  ceil_div,
  ceil_div_unsigned,
  floor_div,
  rem,
  rem_unsigned,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  shift_right_unsigned,
  min,
  max,
  min_unsigned,
  max_unsigned,
  equal,
  less,
  less_unsigned,
  zero_extend,  // of the first operand
  wrap,         // the first operand's low bits
};

constexpr std::int64_t sign_extend(std::uint64_t value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

constexpr std::uint64_t zero_extend(std::int64_t value, int bits) {
  return static_cast<std::uint64_t>(value) << (64 - bits) >> (64 - bits);
}

// `bits` is the width of the operands, or for `wrap` that of the result.
constexpr std::int64_t evaluate(IntegerOp op, int bits, std::int64_t a, std::int64_t b) {
  const std::uint64_t ua = zero_extend(a, bits);
  const std::uint64_t ub = zero_extend(b, bits);
  const auto wrap = [bits](std::uint64_t value) { return sign_extend(value, bits); };
  // Dividing the least integer by -1 traps in hardware.
  const auto quotient = [&] { return b == 0 ? 0 : b == -1 ? wrap(0 - ua) : a / b; };
  const auto remainder = [&] { return b == 0 || b == -1 ? 0 : a % b; };
  const bool shifts_out = ub >= static_cast<std::uint64_t>(bits);
  switch (op) {
    case IntegerOp::add: return wrap(ua + ub);
    case IntegerOp::sub: return wrap(ua - ub);
    case IntegerOp::mul: return wrap(ua * ub);
    case IntegerOp::div: return quotient();
    case IntegerOp::div_unsigned: return ub == 0 ? 0 : wrap(ua / ub);
    case IntegerOp::ceil_div: return quotient() + (remainder() != 0 && (a < 0) == (b < 0) ? 1 : 0);
    case IntegerOp::ceil_div_unsigned: return ub == 0 ? 0 : wrap(ua / ub + (ua % ub != 0 ? 1 : 0));
    case IntegerOp::floor_div: return quotient() - (remainder() != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case IntegerOp::rem: return remainder();
    case IntegerOp::rem_unsigned: return ub == 0 ? 0 : wrap(ua % ub);
    case IntegerOp::bit_and: return a & b;
    case IntegerOp::bit_or: return a | b;
    case IntegerOp::bit_xor: return a ^ b;
    case IntegerOp::shift_left: return shifts_out ? 0 : wrap(ua << ub);
    case IntegerOp::shift_right: return a >> (shifts_out ? 63 : ub);
    case IntegerOp::shift_right_unsigned: return shifts_out ? 0 : wrap(ua >> ub);
    case IntegerOp::min: return std::min(a, b);
    case IntegerOp::max: return std::max(a, b);
    case IntegerOp::min_unsigned: return ua < ub ? a : b;
    case IntegerOp::max_unsigned: return ua < ub ? b : a;
    case IntegerOp::equal: return a == b ? -1 : 0;
    case IntegerOp::less: return a < b ? -1 : 0;
    case IntegerOp::less_unsigned: return ua < ub ? -1 : 0;
    case IntegerOp::zero_extend: return static_cast<std::int64_t>(ua);
    case IntegerOp::wrap: return wrap(ua);
  }
  return 0;
}

}  // namespace tilewright::detail
