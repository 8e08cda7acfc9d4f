// Operators that make tensors from attributes and sizes, or that only read or change a shape.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/limits.h"
#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

template <typename T>
void give_numbers(Call& c, Element type, const std::vector<T>& values, bool is_list) {
  const auto* first = reinterpret_cast<const char*>(values.data());
  const StaticType whole = {type, true, is_list ? Integers{std::ssize(values)} : Integers()};
  c.give(c.b.constant(c.site, whole, {first, first + values.size() * sizeof(T)}, values.size() == 1).tensor);
}

void build_constant(Call& c) {
  using enum AttributeProto::Type;
  if (c.has("value_int")) return give_numbers(c, Element::i64, Integers{c.integer("value_int")}, false);
  if (c.has("value_ints")) return give_numbers(c, Element::i64, c.integers("value_ints"), true);
  if (c.has("value_float"))
    return give_numbers(c, Element::f32, std::vector{c.attribute("value_float", real).real}, false);
  if (c.has("value_floats"))
    return give_numbers(c, Element::f32, c.attribute("value_floats", reals).reals, true);
  c.give(c.tensor("value"));
}

void build_constant_of_shape(Call& c) {
  const Shape shape = c.sizes(0, "shape");
  if (!c.has("value")) return c.give(c.b.fill(c.site, shape, c.zero({Element::f32})));
  const Operand value = c.tensor("value");
  value.refuse_nibbles("in ConstantOfShape");
  if (!c.product(value.tensor->shape)->is(1)) c.fail("'value' must have one element");
  c.give({c.b.fill(c.site, shape, c.b.extract(c.site, value.tensor, Shape(value.tensor->rank(), c.size(0)))),
          value.is_unsigned});
}

void give_sizes(Call& c, Shape sizes, const Integers& extents) {
  for (Scalar& size : sizes) size = c.expr(size).to(Element::i64);
  c.give(Operand{c.b.from_elements(c.site, {Element::i64, true, extents}, sizes)});
}

void build_shape(Call& c) {
  const Shape& shape = c.input(0)->shape;
  const std::int64_t rank = std::ssize(shape);
  const auto place = [&](std::int64_t d) { return std::clamp<std::int64_t>(d < 0 ? d + rank : d, 0, rank); };
  const std::int64_t start = place(c.integer("start", 0));
  const std::int64_t end = std::max(start, place(c.integer("end", rank)));
  give_sizes(c, part(shape, start, end), {end - start});
}

// The size that a scalar of floats was converted from, or that it equals. Null if there is none.
Scalar whole_value(Call& c, Tensor tensor) {
  while (tensor->as<node::Reshape>()) tensor = tensor->inputs[0];
  const auto* map = tensor->as<node::Map>();
  if (map && map->body->op == ScalarOp::sitofp && map->body->operands[0]->op == ScalarOp::input)
    tensor = tensor->inputs[0];
  const std::optional<std::vector<Scalar>> known = c.b.elements(tensor);
  if (!known) return nullptr;
  const Scalar element = known->front();
  if (!is_float(element->type)) return c.expr(element).to(Element::index);
  if (!element->is_constant()) return nullptr;
  const double value = decode_float(element->value, element->type);
  return value == std::floor(value) && std::abs(value) < kMaxElements ? Scalar(c.size(0).like(value))
                                                                      : nullptr;
}

Expr range_count(Call& c) {
  Shape whole;
  for (const int i : {0, 1, 2}) whole.push_back(whole_value(c, c.input(i)));
  if (std::ranges::count(whole, nullptr) == 0) {
    c.require(unequal(c.expr(whole[2]), 0), "'delta' is 0");
    return max(ceil_div(c.expr(whole[1]) - whole[0], whole[2]), 0);
  }
  if (!is_float(c.input(0)->type)) c.unsupported("whose inputs do not follow from constants and shapes");
  const double count = std::ceil((c.real_constants(1, "limit")[0] - c.real_constants(0, "start")[0]) /
                                 c.real_constants(2, "delta")[0]);
  if (!(std::abs(count) < kMaxElements)) c.fail("the range has no end, or is too long");
  return c.size(0).like(std::max(count, 0.0));
}

void build_range(Call& c) {
  for (const int i : {0, 1, 2}) {
    if (!c.product(c.input(i)->shape)->is(1)) c.fail(fmt::format("input {} must have one element", i));
  }
  const Expr start = c.scalar(0).widened();
  const Expr value = start + c.index(0).to(start->type) * c.scalar(2).widened();
  c.give(c.map({range_count(c)}, {}, [&](const Exprs&) { return value.to(c.input(0)->type); }));
}

void build_eye_like(Call& c) {
  const DataType type = c.has("dtype") ? supported_type(c.integer("dtype")) : c.operand(0).type();
  const Expr value = equal(c.index(1) - c.index(0), c.integer("k", 0)).to(type);
  c.give({c.map(c.input(0, 2, 2)->shape, {}, [&](const Exprs&) { return value; }), type.is_unsigned});
}

// A 0 copies the source's extent, and a -1 takes what the others leave.
void build_reshape(Call& c) {
  const Tensor source = c.input(0);
  Shape shape = c.sizes(1, "shape");
  c.b.verifier().require_rank(c.site.origin.at, shape.size());
  Dims undecided;  // they may be -1 at run time
  for (const int d : identity_dims(shape.size())) {
    const Expr extent = c.expr(shape[d]);
    const bool is_extent = (extent >= 0).is_certain();
    if (extent->is(-1)) {
      shape[d] = nullptr;
    } else if (!c.flag("allowzero") && d < std::ssize(source->shape) && (extent->is(0) || !is_extent)) {
      shape[d] = select(equal(extent, 0), source->shape[d], extent);
    }
    if (!is_extent && !extent->is_constant()) undecided.push_back(d);
  }
  const auto left_out = std::ranges::count(shape, nullptr);
  if (left_out > 1) c.fail("only one extent may be -1");
  if (left_out == 0 && !undecided.empty()) {
    const Expr rest = c.product(source->shape) / max(abs(c.product(shape)), 1);
    for (const int d : undecided) shape[d] = select(equal(c.expr(shape[d]), -1), rest, shape[d]);
  }
  c.give(c.reshape(source, shape));
}

void build_flatten(Call& c) {
  const Shape& shape = c.input(0)->shape;
  const std::int64_t value = c.integer("axis", 1);
  const std::size_t axis = value == std::ssize(shape) ? shape.size() : c.axis(value, shape.size());
  c.give(c.reshape(c.input(0), {c.product(part(shape, 0, axis)), c.product(part(shape, axis))}));
}

void build_squeeze(Call& c) {
  const Shape& shape = c.input(0)->shape;
  const std::optional<Integers> listed = c.list("axes", 1);
  Dims axes = c.axes(listed.value_or(Integers()), shape.size());
  for (const int d : identity_dims(shape.size())) {
    const Expr is_one = equal(c.expr(shape[d]), 1);
    if (position_of(axes, d) >= 0) {
      c.require(is_one, fmt::format("axis {} has extent {{}}, not 1", d), {shape[d]});
    } else if (!listed && is_one.is_certain()) {
      axes.push_back(d);
    } else if (!listed) {
      c.require(
          ~is_one,
          fmt::format("with no 'axes', the dynamic axis {} may not be 1, which would change the rank", d));
    }
  }
  c.give(c.reshape(c.input(0), pick(shape, other_dims(axes, shape.size()))));
}

void build_unsqueeze(Call& c) {
  const std::optional<Integers> listed = c.list("axes", 1);
  if (!listed) c.fail("'axes' is missing");
  Shape shape = c.input(0)->shape;
  Dims axes = c.axes(*listed, shape.size() + listed->size());
  std::ranges::sort(axes);
  for (const int d : axes) shape.insert(shape.begin() + d, c.size(1));
  c.give(c.reshape(c.input(0), shape));
}

void build_expand(Call& c) {
  const Shape wanted = c.sizes(1, "shape");
  c.b.verifier().require_rank(c.site.origin.at, wanted.size());
  const Shape shape = common_shape(c, c.input(0)->shape, wanted);
  for (std::size_t d = 0; d < wanted.size(); ++d) {
    const Scalar extent = shape[shape.size() - wanted.size() + d];
    c.require(equal(c.expr(wanted[d]), extent) | equal(c.expr(wanted[d]), 1),
              "an extent of {} cannot be broadcast to {}", {extent, wanted[d]});
  }
  if (shape == c.input(0)->shape) return c.give(c.input(0));
  c.give(c.map(shape, {stretch(c, c.operand(0), shape)}, [](const Exprs& x) { return x[0]; }));
}

constexpr Operator kShapeOperators[] = {
    {"Constant", "", "value value_float value_floats value_int value_ints", build_constant},
    {"ConstantOfShape", "i", "value", build_constant_of_shape},
    {"Range", "NNN", "stash_type", build_range},
    {"EyeLike", "a", "dtype k", build_eye_like},
    {"Shape", "a", "start end", build_shape},
    {"Size", "a", "", [](Call& c) { give_sizes(c, {c.product(c.input(0)->shape)}, {}); }},
    {"Reshape", "ai", "allowzero", build_reshape},
    {"Flatten", "a", "axis", build_flatten},
    {"Squeeze", "a?i", "axes", build_squeeze},
    {"Unsqueeze", "a?i", "axes", build_unsqueeze},
    {"Expand", "ai", "", build_expand},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace tilewright::gen::onnx
