// Operators that convert between floats and quantized integers.
#include "program/onnx/operators/quantized.h"

#include <fmt/core.h>

#include <cmath>

#include "program/graph/patterns.h"
#include "program/onnx/operators/blocks.h"
#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/reductions.h"

namespace tilewright::gen::onnx {
namespace {

bool is_single(Call& c, Tensor tensor) { return c.product(tensor->shape)->is(1); }

// A scale or a zero point, in a shape that broadcasts to `target`.
Operand spread(Call& c, Operand values, Tensor target, std::int64_t listed_axis) {
  const Tensor given = values.tensor;
  const std::int64_t block = c.integer("block_size", 0);
  if (block < 0 || block > INT32_MAX) c.fail(fmt::format("'block_size' cannot be {}", block));
  if (is_single(c, given)) return {c.reshape(given, {}), values.is_unsigned};
  const int axis = c.axis(listed_axis, target->rank());
  if (block > 0) {
    if (given->rank() != target->rank())
      c.fail("a scale or a zero point for blocks must have the rank of input 0");
    const Expr extent = c.extent(target, axis);
    c.require(equal(ceil_div(extent, block), given->shape[axis]), "an extent of {} does not make {} blocks",
              {extent, given->shape[axis]});
    values.tensor = sliced(c, repeated(c, given, axis, c.size(block), true), axis, c.size(0), extent);
  } else if (given->rank() == 1) {
    c.require(equal(c.extent(given, 0), target->shape[axis]),
              "{} scales or zero points do not fit an extent of {}", {given->shape[0], target->shape[axis]});
    // A list of zero points usually holds only zeros.
    const Scalar same = fill_value(c.b.scalars(), given);
    values.tensor =
        same ? c.b.fill(c.site, {}, same)
             : c.reshape(given, replaced(Shape(target->rank() - axis, c.size(1)), 0, given->shape));
  }
  return {values.tensor, values.is_unsigned};
}

Operand zero_point(Call& c, int i, DataType type, Tensor target, std::int64_t axis) {
  if (!c.has(i)) return {c.b.fill(c.site, {}, c.zero(type)), type.is_unsigned};
  if (c.operand(i).type() != type)
    c.fail(fmt::format("the zero point in input {} is {}, but must be {}", i, type_name(c.operand(i).type()),
                       type_name(type)));
  return spread(c, c.operand(i), target, axis);
}

// round(x) + zero, or else the nearest integer of the type of `zero`.
Expr saturated(Expr x, Expr zero) {
  const int bits = bits_of(zero->type);
  const Element exact = bits > 16 || x->type == Element::f64 ? Element::f64 : Element::f32;
  const double lowest = zero.is_unsigned() ? 0 : -std::ldexp(1, bits - 1);
  const Expr sum = x.to(exact).apply(ScalarOp::roundeven) + zero.to(exact);
  return clamp(sum, lowest, lowest + std::ldexp(1, bits) - 1).to({zero->type, zero.is_unsigned()});
}

// The type that an attribute names, where 0 names none.
DataType type_in(Call& c, std::string_view name, DataType otherwise) {
  const std::int64_t number = c.integer(name, 0);
  return number == 0 ? otherwise : supported_type(number);
}

void build_quantize(Call& c) {
  const Tensor x = c.input(0);
  const std::int64_t axis = c.integer("axis", 1);
  const DataType type =
      type_in(c, "output_dtype", c.has(2) ? c.operand(2).type() : DataType{Element::i8, true});
  const Element precision = type_in(c, "precision", c.operand(1).type()).element;
  if (is_float(type.element) || bits_of(type.element) < 8 || bits_of(type.element) > 32)
    c.fail("it cannot give " + type_name(type));
  if (!is_float(precision)) c.unsupported("that divides integers");
  c.give(elementwise_onto(
      c, {c.operand(0), spread(c, c.operand(1), x, axis), zero_point(c, 2, type, x, axis)},
      [&](const Exprs& in) { return saturated(in[0].to(precision) / in[1].to(precision), in[2]); }));
}

void build_dequantize(Call& c) {
  if (c.has(2) && c.operand(0).nibbles.has_value() != c.operand(2).nibbles.has_value())
    c.fail("the zero point in input 2 must have the type of input 0");
  std::shared_ptr<const BlockedMatrix> blocks = blocked_matrix(c);
  for (const int i : {0, 2}) {
    if (c.has(i) && c.operand(i).nibbles) c.replace_operand(i, widened_nibbles(c, c.operand(i)));
  }
  const Quantized source = quantized_input(c, 0, 1, 2, c.integer("axis", 1));
  const DataType type = type_in(c, "output_dtype", c.operand(1).type());
  if (!is_float(type.element)) c.fail("it cannot give " + type_name(type));
  Operand result = elementwise_onto(c, {source.integers, source.zero, source.scale}, [&](const Exprs& in) {
    const Expr scale = in[2].widened();
    return ((in[0].to(Element::i32) - in[1].to(Element::i32)).to(scale->type) * scale).to(type);
  });
  const bool is_simple =
      source.axis == Quantized::kWhole || (c.input(1)->rank() == 1 && c.integer("block_size", 0) == 0);
  if (is_simple && source.integers.tensor->type == Element::i8)
    result.dequantizes = std::make_shared<Quantized>(source);
  if (type.element != Element::f64) result.blocks = std::move(blocks);
  c.give(result);
}

// The range always includes 0, so that 0 is exact.
void build_dynamic_quantize(Call& c) {
  const Operand& x = c.operand(0);
  const Dims all = identity_dims(x.tensor->rank());
  const Expr zero = c.zero(x.type());
  const auto extreme = [&](Expr (*bounded)(Expr, Scalar)) {
    if (all.empty()) return Operand{c.map(x, [&](Expr value) { return bounded(value, zero); })};
    return Operand{reduced(c, x, all, zero, [&](Expr so_far, Expr value) { return bounded(value, so_far); })};
  };
  const Operand low = extreme(at_most);
  const Operand scale = elementwise(c, {low, extreme(at_least)}, [](const Exprs& in) {
    return select(equal(in[0], in[1]), 1, (in[1] - in[0]) / 255);
  });
  const Operand point = elementwise(c, {low, scale}, [&](const Exprs& in) {
    return saturated(-in[0] / in[1], c.zero({Element::i8, true}));
  });
  c.give(elementwise(c, {{x.tensor}, scale, point},
                     [](const Exprs& in) { return saturated(in[0] / in[1], in[2]); }));
  c.give(Operand{c.convert(scale, {Element::f32})});
  c.give(point);
}

constexpr Operator kQuantizedOperators[] = {
    // `saturate` concerns only floats of 8 bits.
    {"QuantizeLinear", "nn?w", "axis block_size output_dtype precision saturate", build_quantize},
    {"DequantizeLinear", "cf?c", "axis block_size output_dtype", build_dequantize},
    {"DynamicQuantizeLinear", "f", "", build_dynamic_quantize},
};

}  // namespace

Quantized quantized_input(Call& c, int integers, int scale, int zero, std::int64_t axis) {
  const Tensor target = c.input(integers);
  Quantized result = {c.operand(integers), zero_point(c, zero, c.operand(integers).type(), target, axis), {}};
  if (scale >= 0) result.scale = spread(c, c.operand(scale), target, axis);
  if (result.zero.tensor->rank() > 0 || (scale >= 0 && result.scale.tensor->rank() > 0))
    result.axis = c.axis(axis, target->rank());
  return result;
}

Tensor centred(Call& c, const Quantized& source) {
  const auto difference = [](const Exprs& in) { return in[0].to(Element::i32) - in[1].to(Element::i32); };
  return elementwise_onto(c, {source.integers, source.zero}, difference).tensor;
}

const Quantized* bytes_behind(const Operand& operand, int axis, Scalar terms) {
  const Quantized* source = operand.dequantizes.get();
  const bool fits = terms->is_constant() && terms->value <= INT32_MAX / (255 * 255);
  return source && fits && (source->axis == Quantized::kWhole || source->axis == axis) ? source : nullptr;
}

Operand rescaled(Call& c, Tensor sums, const Operand& lhs_scale, const Operand& rhs_scale) {
  const Operand scale = elementwise(c, {lhs_scale, rhs_scale}, [](const Exprs& in) {
    return in[0].to(Element::f32) * in[1].to(Element::f32);
  });
  return elementwise_onto(c, {{sums}, scale}, [](const Exprs& in) { return in[0].to(Element::f32) * in[1]; });
}

Operand requantized(Call& c, Tensor sums, const Operand& lhs_scale, const Operand& rhs_scale) {
  // In a matmul, a list runs along the rows.
  const Operand scale =
      elementwise(c, {lhs_scale, rhs_scale, spread(c, c.operand(6), sums, -2)}, [](const Exprs& in) {
        return in[0].to(Element::f32) * in[1].to(Element::f32) / in[2].to(Element::f32);
      });
  return elementwise_onto(c, {{sums}, scale, spread(c, c.operand(7), sums, -2)},
                          [](const Exprs& in) { return saturated(in[0].to(Element::f32) * in[1], in[2]); });
}

std::span<const Operator> quantized_operators() { return kQuantizedOperators; }

}  // namespace tilewright::gen::onnx
