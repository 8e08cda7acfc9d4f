// The table of scalar operations. Each has the name and the meaning that MLIR gives it.
//
// A row is all that the builder, the MLIR reader and the printer need. What computes the operation in a
// kernel is in codegen/element_exprs.cpp. tests/program/exact_scalars.py must have its meaning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "contract/integer_ops.h"
#include "program/graph/element.h"

// The columns are those of ScalarOpInfo.
// clang-format off
#define TILEWRIGHT_SCALAR_OPS(ROW) \
  ROW(addi,         arith, integers,   2, IntegerOp::add)                  \
  ROW(subi,         arith, integers,   2, IntegerOp::sub)                  \
  ROW(muli,         arith, integers,   2, IntegerOp::mul)                  \
  ROW(divsi,        arith, integers,   2, IntegerOp::div)                  \
  ROW(divui,        arith, integers,   2, IntegerOp::div_unsigned)         \
  ROW(ceildivsi,    arith, integers,   2, IntegerOp::ceil_div)             \
  ROW(ceildivui,    arith, integers,   2, IntegerOp::ceil_div_unsigned)    \
  ROW(floordivsi,   arith, integers,   2, IntegerOp::floor_div)            \
  ROW(remsi,        arith, integers,   2, IntegerOp::rem)                  \
  ROW(remui,        arith, integers,   2, IntegerOp::rem_unsigned)         \
  ROW(andi,         arith, integers,   2, IntegerOp::bit_and)              \
  ROW(ori,          arith, integers,   2, IntegerOp::bit_or)               \
  ROW(xori,         arith, integers,   2, IntegerOp::bit_xor)              \
  ROW(shli,         arith, integers,   2, IntegerOp::shift_left)           \
  ROW(shrsi,        arith, integers,   2, IntegerOp::shift_right)          \
  ROW(shrui,        arith, integers,   2, IntegerOp::shift_right_unsigned) \
  ROW(minsi,        arith, integers,   2, IntegerOp::min)                  \
  ROW(maxsi,        arith, integers,   2, IntegerOp::max)                  \
  ROW(minui,        arith, integers,   2, IntegerOp::min_unsigned)         \
  ROW(maxui,        arith, integers,   2, IntegerOp::max_unsigned)         \
  ROW(addf,         arith, floats,     2, std::nullopt)                    \
  ROW(subf,         arith, floats,     2, std::nullopt)                    \
  ROW(mulf,         arith, floats,     2, std::nullopt)                    \
  ROW(divf,         arith, floats,     2, std::nullopt)                    \
  ROW(remf,         arith, floats,     2, std::nullopt)                    \
  ROW(minimumf,     arith, floats,     2, std::nullopt)                    \
  ROW(maximumf,     arith, floats,     2, std::nullopt)                    \
  ROW(minnumf,      arith, floats,     2, std::nullopt)                    \
  ROW(maxnumf,      arith, floats,     2, std::nullopt)                    \
  ROW(minimumnumf,  arith, floats,     2, std::nullopt)                    \
  ROW(maximumnumf,  arith, floats,     2, std::nullopt)                    \
  ROW(fpowi,        math,  power,      2, std::nullopt)                    \
  ROW(powf,         math,  floats,     2, std::nullopt)                    \
  ROW(copysign,     math,  floats,     2, std::nullopt)                    \
  ROW(negf,         arith, floats,     1, std::nullopt)                    \
  ROW(absf,         math,  floats,     1, std::nullopt)                    \
  ROW(exp,          math,  floats,     1, std::nullopt)                    \
  ROW(log,          math,  floats,     1, std::nullopt)                    \
  ROW(tanh,         math,  floats,     1, std::nullopt)                    \
  ROW(erf,          math,  floats,     1, std::nullopt)                    \
  ROW(sqrt,         math,  floats,     1, std::nullopt)                    \
  ROW(rsqrt,        math,  floats,     1, std::nullopt)                    \
  ROW(floor,        math,  floats,     1, std::nullopt)                    \
  ROW(ceil,         math,  floats,     1, std::nullopt)                    \
  ROW(round,        math,  floats,     1, std::nullopt)                    \
  ROW(roundeven,    math,  floats,     1, std::nullopt)                    \
  ROW(sin,          math,  floats,     1, std::nullopt)                    \
  ROW(cos,          math,  floats,     1, std::nullopt)                    \
  ROW(tan,          math,  floats,     1, std::nullopt)                    \
  ROW(asin,         math,  floats,     1, std::nullopt)                    \
  ROW(acos,         math,  floats,     1, std::nullopt)                    \
  ROW(atan,         math,  floats,     1, std::nullopt)                    \
  ROW(asinh,        math,  floats,     1, std::nullopt)                    \
  ROW(acosh,        math,  floats,     1, std::nullopt)                    \
  ROW(atanh,        math,  floats,     1, std::nullopt)                    \
  ROW(log2,         math,  floats,     1, std::nullopt)                    \
  ROW(log10,        math,  floats,     1, std::nullopt)                    \
  ROW(log1p,        math,  floats,     1, std::nullopt)                    \
  ROW(absi,         math,  integers,   1, std::nullopt)                    \
  ROW(fma,          math,  floats,     3, std::nullopt)                    \
  ROW(cmpi,         arith, comparison, 2, std::nullopt)                    \
  ROW(cmpf,         arith, comparison, 2, std::nullopt)                    \
  ROW(select,       arith, select,     3, std::nullopt)                    \
  ROW(extsi,        arith, cast,       1, IntegerOp::wrap)                 \
  ROW(extui,        arith, cast,       1, IntegerOp::zero_extend)          \
  ROW(trunci,       arith, cast,       1, IntegerOp::wrap)                 \
  ROW(index_cast,   arith, cast,       1, IntegerOp::wrap)                 \
  ROW(index_castui, arith, cast,       1, IntegerOp::zero_extend)          \
  ROW(sitofp,       arith, cast,       1, std::nullopt)                    \
  ROW(uitofp,       arith, cast,       1, std::nullopt)                    \
  ROW(fptosi,       arith, cast,       1, std::nullopt)                    \
  ROW(fptoui,       arith, cast,       1, std::nullopt)                    \
  ROW(extf,         arith, cast,       1, std::nullopt)                    \
  ROW(truncf,       arith, cast,       1, std::nullopt)                    \
  ROW(convertf,     arith, cast,       1, std::nullopt)                    \
  ROW(bitcast,      arith, cast,       1, std::nullopt)

// Functions of an f32 that MLIR lacks. Only rewrite/approximations.cpp makes them, after any printing.
#define TILEWRIGHT_OWN_SCALAR_OPS(OWN) \
  OWN(sigmoid,      ,      floats,     1, std::nullopt)                    \
  OWN(gelu,         ,      floats,     1, std::nullopt)
// clang-format on

namespace tilewright::gen {

#define TILEWRIGHT_ROW(name, ...) name,
enum class ScalarOp : std::uint8_t {
  // Leaves, told apart by ScalarNode::value.
  constant,  // an integer sign-extended, or a float's bits
  argument,  // the function's scalar argument number `value`
  extent,    // of a tensor argument: `value` is its number * kMaxTensorRank + the dimension
  counter,   // number `value` of the block of a loop that lowering makes: see lower/blocks.h
  input,     // the current element of the enclosing map's input number `value`
  index,     // the enclosing map's position along dimension `value`
  extract,   // the element of `tensor` at the operands
  // A comparison's `value` is its predicate.
  TILEWRIGHT_SCALAR_OPS(TILEWRIGHT_ROW) TILEWRIGHT_OWN_SCALAR_OPS(TILEWRIGHT_ROW)
};
#undef TILEWRIGHT_ROW

// Predicates, numbered as MLIR numbers them.
enum class IntPredicate : std::uint8_t { eq, ne, slt, sle, sgt, sge, ult, ule, ugt, uge };
// clang-format off
enum class FloatPredicate : std::uint8_t {
  never, oeq, ogt, oge, olt, ole, one, ord, ueq, ugt, uge, ult, ule, une, uno, always };
// clang-format on

// The types that an operation takes and gives. With `integers` and `floats`, they are all one type. A
// `power` takes a float and an integer, and gives that type of float.
enum class Signature : std::uint8_t { leaf, integers, floats, power, comparison, select, cast };

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  std::string_view dialect;  // of MLIR, that defines it
  Signature signature;
  std::size_t arity;
  // How the executor and the constant folder compute it, if they can. For cmpi that depends on the predicate.
  std::optional<detail::IntegerOp> on_sizes;
};

// Those that MLIR has, so no leaves.
std::span<const ScalarOpInfo> all_scalar_ops();
const ScalarOpInfo& info_of(ScalarOp op);

// Whether it is undefined when its second operand is 0.
bool is_division(ScalarOp op);
bool is_valid_cast(ScalarOp op, Element from, Element to);

}  // namespace tilewright::gen
