// The builder's reductions, and the layers of a network that it makes of several nodes.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "program/graph/builder.h"
#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"

namespace tilewright::gen {
namespace {

// Of a stride or a dilation, so that its product with an extent seldom overflows.
constexpr std::int64_t kMostWindowStep = std::int64_t{1} << 31;

Dims dims_from(int first, std::size_t count) {
  Dims dims = identity_dims(count);
  for (int& d : dims) d += first;
  return dims;
}

Dims joined_dims(std::initializer_list<Dims> lists) {
  Dims all;
  for (const Dims& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

// Layers compute with an image's channels last. A pixel's channels are then adjacent, and so are those of the
// pixels in one row of a window. The rewrites cancel these transposes from one layer to the next.
Dims channels_last(std::size_t rank) { return joined_dims({{0}, dims_from(2, rank - 2), {1}}); }

// The steps inside a layer have no names, so that a schedule's name picks out its main one.
Site unnamed_part(const Site& site) { return {{site.origin.at}, site.operation}; }

}  // namespace

Tensor GraphBuilder::reduce(const Site& site, Tensor source, const Dims& axes, Scalar start,
                            const Body& combine) {
  LoopNest nest{site.or_called("reduce"), std::vector(source->rank(), false)};
  Dims kept = identity_dims(source->rank());
  if (std::erase_if(kept, [&](int d) { return position_of(axes, d) >= 0; }) != axes.size())
    verifier_.fail(nest.site, fmt::format("the axes must be distinct and below {}", source->rank()));
  for (const int axis : axes) nest.is_reduction[axis] = true;
  nest.operands = {{source, accesses_of(identity_dims(source->rank()))},
                   {fill(unnamed_part(site), pick(source->shape, kept), start), accesses_of(kept)}};
  nest.bodies = {combine({scalars().input(1, start->type), scalars().input(0, source->type)})};
  return loop_nest(nest)[0];
}

Tensor GraphBuilder::scan(const Site& site, Tensor source, int axis, ScalarOp op) {
  const Site called = site.or_called("scan");
  verifier_.require_axis(called, axis, source->rank());
  const Scalar element = scalars().input(0, source->type);
  verifier_.require_operands(called, op, {element, element}, source->type);
  return add({node::Scan{axis, op}, source->type, source->shape, {source}, site.origin});
}

Tensor GraphBuilder::softmax(const Site& site, Tensor source, int axis, bool takes_logarithm) {
  using enum ScalarOp;
  const Site called = site.or_called("softmax");
  const Site part = unnamed_part(called);
  verifier_.require_axis(called, axis, source->rank());
  if (!is_float(source->type))
    verifier_.fail(called, fmt::format("it takes floats, not {}", name_of(source->type)));
  ScalarPool& s = scalars();
  const Element type = source->type;
  const Element wide = type == Element::f64 ? type : Element::f32;
  if (wide != type) source = add(make_conversion(s, source, wide, false, part.origin));
  const Dims all = identity_dims(source->rank());
  Dims rows = all;
  std::erase(rows, axis);

  // A NaN that the maximum drops still reaches the sum.
  const Scalar lowest = s.constant(wide, encode_float(-std::numeric_limits<double>::infinity(), wide));
  const Tensor largest =
      reduce(part, source, {axis}, lowest, [&](const auto& in) { return s.quick(maximumf, in); });
  const Tensor powers = map(part, {{source, all}, {largest, rows}},
                            [&](const auto& in) { return s.quick(exp, {s.sub(in[0], in[1])}); });
  const Tensor sums = reduce(called, powers, {axis}, s.constant(wide, 0),
                             [&](const auto& in) { return s.add(in[0], in[1]); });
  if (!takes_logarithm) {
    return map(part, {{powers, all}, {sums, rows}},
               [&](const auto& in) { return s.convert(s.binary(divf, in[0], in[1]), type); });
  }
  const Tensor logarithms = map(part, {{sums, identity_dims(rows.size())}},
                                [&](const auto& in) { return s.unary(log, in[0], wide); });
  return map(part, {{source, all}, {largest, rows}, {logarithms, rows}},
             [&](const auto& in) { return s.convert(s.sub(s.sub(in[0], in[1]), in[2]), type); });
}

Tensor GraphBuilder::sliding_windows(const Site& site, Tensor image, const Shape& taps,
                                     const Sliding& sliding, Scalar padding) {
  const Site part = unnamed_part(site.or_called("windows"));
  const std::size_t space = taps.size();
  if (space == 0 || image->rank() != space + 2) {
    verifier_.fail(part, fmt::format("a window of {} dimensions does not suit an image of {}", space,
                                     type_of(image).text()));
  }
  const auto& [low, high, strides, dilations] = sliding;
  if (low.size() != space || high.size() != space || strides.size() != space || dilations.size() != space)
    verifier_.fail(part, fmt::format("it needs paddings, strides and dilations for {} dimensions", space));
  const auto is_step = [](std::int64_t step) { return step > 0 && step <= kMostWindowStep; };
  if (!std::ranges::all_of(strides, is_step) || !std::ranges::all_of(dilations, is_step))
    verifier_.fail(part, "strides and dilations must be from 1 to 2^31");
  verifier_.require_sizes(site.origin.at, "a window's extent", taps);

  ScalarPool& s = scalars();
  const Shape none = {size(0)};
  const Tensor padded = pad(part, transpose(part, image, channels_last(image->rank())),
                            {concatenate({none, low, none}), concatenate({none, high, none}),
                             [&](const auto&) { return padding; }});
  node::Windows op = {
      joined_dims({{0}, dims_from(1, space), dims_from(1, space), {static_cast<int>(space) + 1}}), {size(1)}};
  Shape shape = {padded->shape[0]};
  for (std::size_t d = 0; d < space; ++d) {
    const Scalar reach = s.add(s.mul(s.sub(taps[d], size(1)), size(dilations[d])), size(1));
    const Scalar room = s.sub(padded->shape[d + 1], reach);
    verifier_.require(
        site.origin.at,
        s.both(s.compare(IntPredicate::sgt, taps[d], size(0)), s.compare(IntPredicate::sge, room, size(0))),
        fmt::format("{}: a window of {{}} does not fit in a padded extent of {{}}", part.operation),
        {reach, padded->shape[d + 1]});
    shape.push_back(s.add(s.binary(ScalarOp::divsi, room, size(strides[d])), size(1)));
    op.steps.push_back(size(strides[d]));
  }
  for (const std::int64_t dilation : dilations) op.steps.push_back(size(dilation));
  op.steps.push_back(size(1));
  return windows(part, padded, op, concatenate({shape, taps, {padded->shape.back()}}));
}

Tensor GraphBuilder::convolution(const Site& site, const Convolution& convolution) {
  const auto& [image, weights, sliding, groups, type, padding, factor] = convolution;
  const Site called = site.or_called("convolution");
  const Site part = unnamed_part(called);
  if (weights->rank() < 3 || weights->rank() != image->rank() || groups < 1 || groups > kMostWindowStep) {
    verifier_.fail(called, fmt::format("weights of {} in {} groups do not suit an image of {}",
                                       type_of(weights).text(), groups, type_of(image).text()));
  }
  ScalarPool& s = scalars();
  const Shape taps(weights->shape.begin() + 2, weights->shape.end());
  const Scalar group_count = size(groups);
  const Scalar inputs = weights->shape[1];
  const Scalar outputs = s.binary(ScalarOp::divsi, weights->shape[0], group_count);
  verifier_.require(site.origin.at,
                    s.both(s.equal(s.mul(inputs, group_count), image->shape[1]),
                           s.equal(s.mul(outputs, group_count), weights->shape[0])),
                    fmt::format("{}: weights of {} in {} groups do not suit an image of {{}} channels",
                                called.operation, shape_placeholder(weights->rank()), groups),
                    concatenate({weights->shape, {image->shape[1]}}));
  Tensor lhs = sliding_windows(part, image, taps, sliding, padding ? padding : s.constant(image->type, 0));
  Tensor rhs = weights;

  // The loops are the batch, the positions, the taps, and then up to three of the channels.
  const std::size_t space = taps.size();
  const Dims pixel = dims_from(0, space + 1);
  const Dims tap = dims_from(static_cast<int>(space) + 1, space);
  const int in = tap.back() + 1;
  const int out = in + 1;
  const int group = in + 2;
  Product product = {{nullptr, joined_dims({pixel, tap, {in}})},
                     {nullptr, joined_dims({{out, in}, tap})},
                     joined_dims({pixel, {out}}),
                     type};
  if (groups > 1 && inputs->is(1) && outputs->is(1)) {
    // Depthwise: each channel has a window of its own, and vectors run along the channels.
    rhs = reshape(part, weights, concatenate({{group_count}, taps}));
    rhs = transpose(part, rhs, joined_dims({dims_from(1, space), {0}}));
    product.rhs.map = joined_dims({tap, {in}});
    product.out.back() = in;
  } else if (groups > 1) {
    Node split = *lhs;
    auto& op = std::get<node::Windows>(split.op);
    op.dims.push_back(op.dims.back());
    op.steps.insert(op.steps.end() - 1, inputs);
    split.shape.back() = group_count;
    split.shape.push_back(inputs);
    lhs = add(split);
    rhs = reshape(part, weights, concatenate({{group_count, outputs, inputs}, taps}));
    product.lhs.map = joined_dims({pixel, tap, {group, in}});
    product.rhs.map = joined_dims({{group, out, in}, tap});
    product.out = joined_dims({pixel, {group, out}});
  }
  product.lhs.tensor = factor ? map(part, {{lhs, identity_dims(lhs->rank())}}, factor) : lhs;
  product.rhs.tensor = rhs;
  const Tensor sums = contraction(called, product);
  const Shape shape = concatenate({pick(sums->shape, pixel), {weights->shape[0]}});
  return transpose(part, reshape(part, sums, shape), inverse(channels_last(image->rank())));
}

Tensor GraphBuilder::pooling(const Site& site, Tensor image, const Shape& taps, const Sliding& sliding,
                             Scalar start, const Body& combine) {
  const Site called = site.or_called("pooling");
  const Tensor all = sliding_windows(called, image, taps, sliding, scalars().convert(start, image->type));
  const Tensor pooled =
      reduce(called, all, dims_from(static_cast<int>(taps.size()) + 1, taps.size()), start, combine);
  return transpose(unnamed_part(called), pooled, inverse(channels_last(image->rank())));
}

}  // namespace tilewright::gen
