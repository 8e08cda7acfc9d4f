// Operators whose indices are data. The graph checks the indices of every extract, so these need not.
#include <fmt/core.h>

#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

// A negative index counts from the end.
Expr wrapped(Expr index, Scalar extent) {
  const Expr position = index.to(Element::index);
  return select(position < 0, position + extent, position);
}

Shape indices_between(Call& c, std::size_t first, std::size_t last) {
  Shape indices;
  for (const int d : dims_between(first, last)) indices.push_back(c.index(d));
  return indices;
}

void build_gather(Call& c) {
  const Tensor source = c.input(0);
  const Tensor indices = c.input(1);
  const int axis = c.axis(c.integer("axis", 0), source->rank());
  const Scalar extent = source->shape[axis];
  if (indices->rank() == 0 && c.scalar(1)->is_constant()) {
    const Expr index = c.scalar(1).to(Element::index);
    c.require((index >= -c.expr(extent)) & (index < extent), "index {} is out of range for an extent of {}",
              {index, extent});
    return c.give(element_along(c, source, axis, wrapped(index, extent)));
  }
  const Shape shape = replaced(source->shape, axis, indices->shape);
  const std::size_t after = axis + indices->rank();
  c.give(c.map(shape, {{indices, dims_between(axis, after)}}, [&](const Exprs& index) {
    return c.b.extract(c.site, source,
                       concatenate({indices_between(c, 0, axis),
                                    {wrapped(index[0], extent)},
                                    indices_between(c, after, shape.size())}));
  }));
}

void build_gather_elements(Call& c) {
  const Tensor source = c.input(0);
  const std::size_t rank = source->rank();
  const int axis = c.axis(c.integer("axis", 0), rank);
  c.give(c.map({c.input(1, rank, rank)}, [&](Expr index) {
    return c.expr(c.b.extract(
        c.site, source, replaced(indices_between(c, 0, rank), axis, {wrapped(index, source->shape[axis])})));
  }));
}

void build_gather_nd(Call& c) {
  const Tensor source = c.input(0, 1);
  const Tensor indices = c.input(1, 1);
  const int last = static_cast<int>(indices->rank()) - 1;
  if (!indices->shape[last]->is_constant()) c.unsupported("whose indices have a dynamic last extent");
  const std::int64_t count = indices->shape[last]->value;
  const std::int64_t batch = c.integer("batch_dims", 0);
  if (batch < 0 || batch > last || count < 1 || count > std::ssize(source->shape) - batch) {
    c.fail(fmt::format("a tensor of rank {} cannot take {} batch dimensions and {} indices", source->rank(),
                       batch, count));
  }
  for (const int d : identity_dims(batch)) {
    c.require(equal(c.extent(source, d), indices->shape[d]),
              "the data has a batch of {}, but the indices have {}", {source->shape[d], indices->shape[d]});
  }
  std::vector<Read> coordinates;
  for (const int i : identity_dims(count))
    coordinates.push_back({element_along(c, indices, last, c.size(i)), identity_dims(last)});
  const Shape shape = concatenate({part(indices->shape, 0, last), part(source->shape, batch + count)});
  c.give(c.map(shape, coordinates, [&](const Exprs& index) {
    Shape position = indices_between(c, 0, batch);
    for (const Expr& each : index) position.push_back(wrapped(each, source->shape[position.size()]));
    return c.b.extract(c.site, source, concatenate({position, indices_between(c, last, shape.size())}));
  }));
}

// An index that is out of range turns nothing on.
void build_one_hot(Call& c) {
  const Tensor indices = c.input(0);
  const int axis = c.axis(c.integer("axis", -1), indices->rank() + 1);
  Expr depth = c.scalar(1);
  if (is_float(depth->type) && depth->is_constant()) {
    const double value = decode_float(depth->value, depth->type);
    if (!(value >= 0 && value <= INT32_MAX)) c.fail(fmt::format("'depth' cannot be {}", value));
    depth = c.size(0).like(value);
  }
  depth = depth.to(Element::index);
  if (!depth->is_size) c.unsupported("whose input 'depth' does not follow from constants and shapes");
  const Tensor values = c.reshape(c.input(2), {c.size(2)});
  const Shape shape = replaced(indices->shape, axis, {depth}, 0);
  const std::vector<Read> reads = {{indices, other_dims({axis}, shape.size()), c.operand(0).is_unsigned},
                                   {element_along(c, values, 0, c.size(0)), {}},
                                   {element_along(c, values, 0, c.size(1)), {}}};
  const Formula formula = [&](const Exprs& x) {
    return select(equal(wrapped(x[0], depth), c.index(axis)), x[2], x[1]);
  };
  c.give({c.map(shape, reads, formula), c.operand(2).is_unsigned});
}

constexpr Operator kGatherOperators[] = {
    {"Gather", "ai", "axis", build_gather},
    {"GatherElements", "ai", "axis", build_gather_elements},
    {"GatherND", "ai", "batch_dims", build_gather_nd},
    {"OneHot", "nna", "axis", build_one_hot},
};

}  // namespace

std::span<const Operator> gather_operators() { return kGatherOperators; }

}  // namespace tilewright::gen::onnx
