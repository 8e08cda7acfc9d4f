// Operators that combine the elements along some axes.
#include "program/onnx/operators/reductions.h"

#include <algorithm>

#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

// Each of these reduces the first input. The result may have any type.
using Reduction = Tensor (*)(Call&, const Dims&);

Tensor sum_of_terms(Call& c, const Dims& axes, const UnaryFormula& term) {
  return sum_of(c, c.map(c.operand(0), [&](Expr x) { return term(x.widened()); }), axes);
}

// `function` takes floats, and `sums` may be integers.
Tensor function_of(Call& c, Tensor sums, const UnaryFormula& function) {
  return c.map({sums, c.operand(0).is_unsigned},
               [&](Expr x) { return function(is_float(x->type) ? x : x.to(Element::f64)); });
}

Tensor reduce_sum(Call& c, const Dims& axes) { return sum_of(c, c.input(0), axes); }
Tensor reduce_mean(Call& c, const Dims& axes) { return mean_of(c, c.operand(0), axes); }
Tensor reduce_l1(Call& c, const Dims& axes) { return sum_of_terms(c, axes, abs); }
Tensor reduce_squares(Call& c, const Dims& axes) {
  return sum_of_terms(c, axes, [](Expr x) { return x * x; });
}
Tensor reduce_l2(Call& c, const Dims& axes) { return function_of(c, reduce_squares(c, axes), sqrt); }
Tensor reduce_log_sum(Call& c, const Dims& axes) { return function_of(c, reduce_sum(c, axes), log); }

Tensor reduce_product(Call& c, const Dims& axes) {
  const Tensor source = c.widened(c.input(0));
  return reduced(c, {source}, axes, c.zero({source->type}).like(1), std::multiplies());
}

Tensor reduce_max(Call& c, const Dims& axes) {
  return reduced(c, c.operand(0), axes, c.zero(c.operand(0).type()).lowest(), max<Expr, Expr>);
}

Tensor reduce_min(Call& c, const Dims& axes) {
  return reduced(c, c.operand(0), axes, c.zero(c.operand(0).type()).highest(), min<Expr, Expr>);
}

// Taking out the largest element keeps exp from overflowing.
Tensor reduce_log_sum_exp(Call& c, const Dims& axes) {
  const Tensor source = c.input(0);
  const Element type = is_float(source->type) ? working_type(source->type) : Element::f64;
  const Tensor shift = c.map({reduce_max(c, axes), c.operand(0).is_unsigned}, [&](Expr largest) {
    const Expr x = largest.to(type);
    return select(abs(x) < x.highest(), x, 0);
  });
  const Tensor terms = c.map(source->shape,
                             {{source, identity_dims(source->rank()), c.operand(0).is_unsigned},
                              {shift, other_dims(axes, source->rank())}},
                             [&](const Exprs& x) { return exp(x[0].to(type) - x[1]); });
  const Dims all = identity_dims(shift->rank());
  return c.map(shift->shape, {{sum_of(c, terms, axes), all}, {shift, all}},
               [](const Exprs& x) { return log(x[0]) + x[1]; });
}

Tensor reduce_lp(Call& c, const Dims& axes) {
  const auto p = static_cast<double>(c.integer("p", 2));
  return function_of(c, sum_of_terms(c, axes, [&](Expr x) { return power(abs(x), p); }),
                     [&](Expr sum) { return power(sum, 1 / p); });
}

void give_reduction(Call& c, Reduction reduction, const Dims& axes) {
  const Tensor result = c.convert({reduction(c, axes)}, c.operand(0).type());
  c.give(c.flag("keepdims", true) ? with_unit_axes(c, result, axes) : result);
}

template <Reduction reduction>
void build_reduce(Call& c) {
  const std::size_t rank = c.input(0)->rank();
  Dims axes = c.axes(c.list("axes", 1).value_or(Integers()), rank);
  if (axes.empty() && !c.flag("noop_with_empty_axes")) axes = identity_dims(rank);
  std::ranges::sort(axes);
  give_reduction(c, reduction, axes);
}

template <Reduction reduction>
void build_global_pool(Call& c) {
  give_reduction(c, reduction, dims_between(2, c.input(0, 2)->rank()));
}

Tensor position_of_extreme(Call& c, const Operand& source, int axis, bool is_max) {
  const std::size_t rank = source.tensor->rank();
  Dims order = other_dims({axis}, rank);
  const Shape shape = pick(source.tensor->shape, order);
  order.push_back(axis);
  const bool takes_last = c.flag("select_last_index");
  const auto is_better = [&](Expr x, Expr best, Expr) {
    if (!is_max) std::swap(x, best);
    return takes_last ? x >= best : x > best;
  };
  const Expr any = c.zero(source.type());
  return position_of_best(c, {source, inverse(order), shape, is_max ? any.lowest() : any.highest(),
                              c.index(static_cast<int>(rank) - 1), is_better});
}

template <bool is_max>
void build_arg(Call& c) {
  const int axis = c.axis(c.integer("axis", 0), c.input(0)->rank());
  const Tensor positions = position_of_extreme(c, c.operand(0), axis, is_max);
  c.require((c.extent(c.input(0), axis) > 0) | equal(c.product(positions->shape), 0), "the axis is empty");
  c.give(Operand{c.flag("keepdims", true) ? with_unit_axes(c, positions, {axis}) : positions});
}

// Before opset 13, a row is the axis and all that follow it.
void give_by_rows(Call& c, const std::function<Tensor(Tensor, int)>& function) {
  const Shape& shape = c.input(0)->shape;
  const bool flattens = c.opset < 13;
  const int axis = c.axis(c.integer("axis", flattens ? 1 : -1), shape.size());
  Tensor rows = c.widened(c.input(0));
  if (flattens) rows = c.reshape(rows, concatenate({part(shape, 0, axis), {c.product(part(shape, axis))}}));
  c.give(c.convert({c.reshape(function(rows, axis), shape)}, c.operand(0).type()));
}

template <bool takes_logarithm>
void build_softmax(Call& c) {
  give_by_rows(c, [&](Tensor rows, int axis) { return c.b.softmax(c.site, rows, axis, takes_logarithm); });
}

void build_hardmax(Call& c) {
  give_by_rows(c, [&](Tensor rows, int axis) {
    return c.map(rows->shape,
                 {{position_of_extreme(c, {rows}, axis, true), other_dims({axis}, rows->rank())}},
                 [&](const Exprs& best) { return equal(best[0].to(Element::index), c.index(axis)); });
  });
}

template <bool multiplies>
void build_scan(Call& c) {
  const Integers listed = c.constants(1, "axis");
  if (listed.size() != 1) c.fail("'axis' must have one element");
  Tensor x = c.widened(c.input(0));
  const int axis = c.axis(listed[0], x->rank());
  if (c.flag("reverse")) x = reversed(c, x, axis);
  if (c.flag("exclusive"))
    x = padded(c, x, axis, c.size(1), c.size(-1), c.zero({x->type}).like(multiplies ? 1 : 0));
  using enum ScalarOp;
  x = c.b.scan(c.site, x, axis, is_float(x->type) ? (multiplies ? mulf : addf) : (multiplies ? muli : addi));
  if (c.flag("reverse")) x = reversed(c, x, axis);
  c.give(c.convert({x}, c.operand(0).type()));
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";
constexpr Operator kReductionOperators[] = {
    {"ReduceSum", "n?i", kReduceAttributes, build_reduce<reduce_sum>},
    {"ReduceMean", "n?i", kReduceAttributes, build_reduce<reduce_mean>},
    {"ReduceProd", "n?i", kReduceAttributes, build_reduce<reduce_product>},
    {"ReduceMax", "a?i", kReduceAttributes, build_reduce<reduce_max>},
    {"ReduceMin", "a?i", kReduceAttributes, build_reduce<reduce_min>},
    {"ReduceL1", "n?i", kReduceAttributes, build_reduce<reduce_l1>},
    {"ReduceL2", "n?i", kReduceAttributes, build_reduce<reduce_l2>},
    {"ReduceSumSquare", "n?i", kReduceAttributes, build_reduce<reduce_squares>},
    {"ReduceLogSum", "n?i", kReduceAttributes, build_reduce<reduce_log_sum>},
    {"ReduceLogSumExp", "n?i", kReduceAttributes, build_reduce<reduce_log_sum_exp>},
    {"GlobalAveragePool", "f", "", build_global_pool<reduce_mean>},
    {"GlobalMaxPool", "f", "", build_global_pool<reduce_max>},
    {"GlobalLpPool", "f", "p", build_global_pool<reduce_lp>},
    {"ArgMax", "n", "axis keepdims select_last_index", build_arg<true>},
    {"ArgMin", "n", "axis keepdims select_last_index", build_arg<false>},
    {"Softmax", "f", "axis", build_softmax<false>},
    {"LogSoftmax", "f", "axis", build_softmax<true>},
    {"Hardmax", "f", "axis", build_hardmax},
    {"CumSum", "ni", "exclusive reverse", build_scan<false>},
    {"CumProd", "ni", "exclusive reverse", build_scan<true>},
};

}  // namespace

Tensor reduced(Call& c, const Operand& source, const Dims& axes, Scalar start, const BinaryFormula& combine) {
  if (axes.empty()) return source.tensor;
  const auto step = [&](Tensor tensor, const Dims& along) {
    return c.b.reduce(c.site, tensor, along, start, [&](const std::vector<Scalar>& x) {
      return combine(c.expr(x[0], source.is_unsigned), c.expr(x[1], source.is_unsigned));
    });
  };
  if (axes.size() == 1 || axes.size() < source.tensor->rank()) return step(source.tensor, axes);
  // Threads share out the results of a reduction, so one to a single element goes by rows first.
  return step(step(source.tensor, {axes.back()}), identity_dims(axes.size() - 1));
}

Tensor sum_of(Call& c, Tensor source, const Dims& axes) {
  const Tensor terms = c.widened(source);
  return reduced(c, {terms}, axes, c.zero({terms->type}), std::plus());
}

Tensor mean_of(Call& c, const Operand& source, const Dims& axes) {
  const Expr count = c.product(pick(source.tensor->shape, axes));
  return c.map({sum_of(c, source.tensor, axes), source.is_unsigned}, [&](Expr sum) {
    return is_float(sum->type) ? sum / count.to(sum->type) : sum / max(count.to(sum->type), 1);
  });
}

Tensor with_unit_axes(Call& c, Tensor source, const Dims& axes) {
  Shape shape = source->shape;
  for (const int d : axes) shape.insert(shape.begin() + d, c.size(1));
  return c.reshape(source, shape);
}

Tensor position_of_best(Call& c, const Search& search) {
  const auto& [source, map, shape, start, position, is_better, no_position] = search;
  ScalarPool& s = c.b.scalars();
  LoopNest nest{c.site, std::vector<bool>(map.size(), true), {{source.tensor, accesses_of(map)}}};
  std::fill_n(nest.is_reduction.begin(), shape.size(), false);
  for (const Scalar first : {s.constant(Element::i64, no_position), start})
    nest.operands.push_back({c.b.fill(c.site, shape, first), accesses_of(identity_dims(shape.size()))});
  const Expr x = c.expr(s.input(0, start->type), source.is_unsigned);
  const Expr found = c.expr(s.input(1, Element::i64));
  const Expr best = x.like(s.input(2, start->type));
  const Expr takes = is_better(x, best, found);
  nest.bodies = {select(takes, c.expr(position).to(Element::i64), found), select(takes, x, best)};
  return c.b.loop_nest(nest)[0];
}

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace tilewright::gen::onnx
