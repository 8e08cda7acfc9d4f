// Operators whose indices are data. The graph checks the indices of every extract, so these need not.
#include <fmt/core.h>

#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

// A ScatterND compares every update with every place. This many pairs take about a second.
constexpr std::int64_t kMostScatterPairs = INT32_MAX;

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

// How many coordinates each position in input 1 has, which must suit input 0.
std::int64_t coordinate_count(Call& c, std::int64_t batch) {
  const Shape& source = c.input(0, 1)->shape;
  const Shape& indices = c.input(1, 1)->shape;
  if (!indices.back()->is_constant()) c.unsupported("whose indices have a dynamic last extent");
  const std::int64_t count = indices.back()->value;
  if (batch < 0 || batch >= std::ssize(indices) || count < 1 || count > std::ssize(source) - batch) {
    c.fail(fmt::format("a tensor of rank {} cannot take {} batch dimensions and {} indices", source.size(),
                       batch, count));
  }
  return count;
}

// What `source` has at each of the positions in input 1.
Tensor at_positions(Call& c, Tensor source, std::int64_t batch) {
  const std::int64_t count = coordinate_count(c, batch);
  const Tensor indices = c.input(1);
  const int last = static_cast<int>(indices->rank()) - 1;
  for (const int d : identity_dims(batch)) {
    c.require(equal(c.extent(source, d), indices->shape[d]),
              "the data has a batch of {}, but the indices have {}", {source->shape[d], indices->shape[d]});
  }
  std::vector<Read> coordinates;
  for (const int i : identity_dims(count))
    coordinates.push_back({element_along(c, indices, last, c.size(i)), identity_dims(last)});
  const Shape shape = concatenate({part(indices->shape, 0, last), part(source->shape, batch + count)});
  return c.map(shape, coordinates, [&](const Exprs& index) {
    Shape position = indices_between(c, 0, batch);
    for (const Expr& each : index) position.push_back(wrapped(each, source->shape[position.size()]));
    return c.b.extract(c.site, source, concatenate({position, indices_between(c, last, shape.size())}));
  });
}

void build_gather_nd(Call& c) { c.give(at_positions(c, c.input(0), c.integer("batch_dims", 0))); }

// For each of `rows` rows, the last of the `targets` that names it, or -1.
Tensor last_writers(Call& c, Tensor targets, Scalar rows) {
  const Expr none = c.zero({Element::i32}) - 1;
  const Expr target = c.expr(c.b.scalars().input(0, Element::i32));
  const Expr so_far = c.expr(c.b.scalars().input(1, Element::i32));
  const Expr writer = select(equal(target, c.index(0).to(Element::i32)), c.index(1).to(Element::i32), none);
  return c.b.loop_nest({c.site,
                        {false, true},
                        {{targets, accesses_of({1})}, {c.b.fill(c.site, {rows}, none), accesses_of({0})}},
                        {max(so_far, writer)}})[0];
}

// No node writes where its data says, so each row of the result searches for its update, and gathers it.
void build_scatter_nd(Call& c) {
  const std::int64_t count = coordinate_count(c, 0);
  const Shape& shape = c.input(0)->shape;
  const Shape listed = part(c.input(1)->shape, 0, c.input(1)->rank() - 1);
  const Shape wanted = concatenate({listed, part(shape, count)});
  const Tensor updates = c.input(2, wanted.size(), wanted.size());
  for (const int d : identity_dims(wanted.size())) {
    c.require(equal(c.extent(updates, d), wanted[d]), "the updates have an extent of {} where {} is needed",
              {updates->shape[d], wanted[d]});
  }
  const Expr rows = c.product(part(shape, 0, count));
  const Expr written = c.product(listed);
  const Expr width = c.product(part(shape, count));
  c.require(rows <= kMostScatterPairs / max(written, 1),
            "it is too slow to scatter {} updates among {} places", {written, rows});

  const Tensor numbers = c.map({rows}, {}, [&](const Exprs&) { return c.index(0).to(Element::i32); });
  const Tensor targets = at_positions(c, c.reshape(numbers, part(shape, 0, count)), 0);
  const Tensor writers = last_writers(c, c.reshape(targets, {written}), rows);
  const Tensor choices =
      c.b.concat(c.site, {c.reshape(c.input(0), {rows, width}), c.reshape(updates, {written, width})}, 0);
  const Tensor chosen = c.map({rows, width}, {{writers, {0}}}, [&](const Exprs& writer) {
    const Expr row = select(writer[0] < 0, c.index(0), rows + writer[0].to(Element::index));
    return c.b.extract(c.site, choices, {row, c.index(1)});
  });
  c.give(c.reshape(chosen, shape));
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
    {"ScatterND", "AiA", "reduction=none", build_scatter_nd},
    {"OneHot", "nna", "axis", build_one_hot},
};

}  // namespace

std::span<const Operator> gather_operators() { return kGatherOperators; }

}  // namespace tilewright::gen::onnx
