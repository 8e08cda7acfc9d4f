// Convolutions: plain, quantized and transposed.
#include <fmt/core.h>

#include "program/graph/patterns.h"
#include "program/onnx/operators/broadcast.h"
#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"
#include "program/onnx/operators/quantized.h"
#include "program/onnx/operators/windows.h"

namespace tilewright::gen::onnx {
namespace {

std::int64_t group_count(Call& c) {
  const std::int64_t groups = c.integer("group", 1);
  if (groups < 1 || groups > INT32_MAX) c.fail(fmt::format("'group' cannot be {}", groups));
  return groups;
}

Shape kernel_taps(Call& c, Tensor image, Tensor weights) {
  if (image->rank() < 3 || weights->rank() != image->rank())
    c.fail(fmt::format(
        "the image has rank {} and the weights have rank {}, but they must have the same, of at least 3",
        image->rank(), weights->rank()));
  const Shape taps = part(weights->shape, 2);
  const Shape written =
      c.has("kernel_shape") ? c.sizes(window_attribute(c, "kernel_shape", taps.size(), 1)) : taps;
  for (std::size_t d = 0; d < taps.size(); ++d) {
    c.require(equal(c.expr(taps[d]), written[d]), "'kernel_shape' has {} where the weights have {}",
              {written[d], taps[d]});
    c.require(c.expr(taps[d]) > 0, "the kernel is empty");
  }
  return taps;
}

GraphBuilder::Convolution convolution_of(Call& c, Tensor image, Tensor weights) {
  return {image, weights, sliding_over(c, image, kernel_taps(c, image, weights)), group_count(c),
          working_type(weights->type)};
}

// The padding stands for a real 0, so it holds the zero point.
Tensor integer_convolution(Call& c, const Quantized& image, const Quantized& weights) {
  if (image.axis != Quantized::kWhole) c.fail("the image must have one scale and one zero point");
  if (weights.zero.tensor->rank() > 0 &&
      weights.zero.tensor->shape[0] != c.product(weights.zero.tensor->shape))
    c.fail("the weights must have one zero point, or one for each output channel");
  // Most weights are signed with no zero point. Those stay bytes, however the builder rearranges them.
  const Scalar shift = fill_value(c.b.scalars(), weights.zero.tensor);
  const bool is_centred = shift && shift->is(0) && !weights.integers.is_unsigned;
  GraphBuilder::Convolution convolution =
      convolution_of(c, image.integers.tensor, is_centred ? weights.integers.tensor : centred(c, weights));
  convolution.type = Element::i32;
  const std::optional<std::vector<Scalar>> known = c.b.elements(image.zero.tensor);
  const Expr zero =
      c.expr(known ? known->front() : c.b.extract(c.site, image.zero.tensor, {}), image.zero.is_unsigned);
  convolution.padding = zero;
  convolution.factor = [&](const std::vector<Scalar>& x) {
    return zero.like(x[0]).to(Element::i32) - zero.to(Element::i32);
  };
  return c.b.convolution(c.site, convolution);
}

// The weights' scale, in a shape that broadcasts to the result.
Operand channel_scale(Call& c, const Quantized& weights) {
  const Tensor scale = weights.scale.tensor;
  return {scale->rank() == 0 ? scale : c.reshape(scale, part(scale->shape, 0, scale->rank() - 1))};
}

// Adds input i to each channel, if there is one.
Tensor with_bias(Call& c, Tensor sums, std::size_t i, Element type) {
  if (!c.has(i)) return c.convert({sums}, {type});
  const Tensor bias = c.input(i, 1, 1);
  c.require(equal(c.extent(bias, 0), sums->shape[1]), "the bias has {} elements, but there are {} channels",
            {bias->shape[0], sums->shape[1]});
  return c.map(sums->shape, {{sums, identity_dims(sums->rank())}, {bias, {1}}},
               [&](const Exprs& x) { return (x[0] + x[1].to(sums->type)).to(type); });
}

void build_conv(Call& c) {
  const Scalar terms = c.product(part(c.input(1, 3)->shape, 1));
  const Quantized* image = bytes_behind(c.operand(0), Quantized::kWhole, terms);
  const Quantized* weights = bytes_behind(c.operand(1), 0, terms);
  const Tensor sums = image && weights ? rescaled(c, integer_convolution(c, *image, *weights), image->scale,
                                                  channel_scale(c, *weights))
                                             .tensor
                                       : c.b.convolution(c.site, convolution_of(c, c.input(0), c.input(1)));
  c.give(with_bias(c, sums, 2, c.input(0)->type));
}

void build_conv_integer(Call& c) {
  const Quantized image = quantized_input(c, 0, -1, 2, 1);
  c.give(integer_convolution(c, image, quantized_input(c, 1, -1, 3, 0)));
}

void build_qlinear_conv(Call& c) {
  const Quantized image = quantized_input(c, 0, 1, 2, 1);
  const Quantized weights = quantized_input(c, 3, 4, 5, 0);
  const Tensor sums = with_bias(c, integer_convolution(c, image, weights), 8, Element::i32);
  c.give(requantized(c, sums, image.scale, channel_scale(c, weights)));
}

// A transposed convolution adds image[i] * weights[k] to out[i * stride + k]. So the results of one phase r,
//
//   out[q * stride + r]  =  sum over t of image[q - t] * weights[t * stride + r],
//
// are a plain convolution with every stride'th weight, reversed. The phases become more output channels.

// Splits the taps along `axis` into (t, r), with zeros for a dilation and to fill the last t.
Tensor split_into_phases(Call& c, Tensor weights, int axis, std::int64_t stride, std::int64_t dilation) {
  const Scalar zero = c.zero({weights->type});
  const Expr taps = c.extent(weights, axis);
  const Shape shape = weights->shape;
  if (dilation > 1) {
    const Tensor apart = c.reshape(weights, replaced(shape, axis, {taps, c.size(1)}));
    weights = c.reshape(padded(c, apart, axis + 1, c.size(0), c.size(dilation - 1), zero),
                        replaced(shape, axis, {taps * dilation}));
  }
  const Expr steps = ceil_div(window_span(taps, dilation), stride);
  weights = padded(c, weights, axis, c.size(0), steps * stride - taps * dilation, zero);
  return reversed(c, c.reshape(weights, replaced(shape, axis, {steps, c.size(stride)})), axis);
}

// From (inputs, outputs of a group, taps...) to (outputs and phases, inputs of a group, t...).
Tensor phase_weights(Call& c, Tensor weights, const GraphBuilder::Sliding& sliding) {
  const int dimensions = static_cast<int>(sliding.strides.size());
  const Expr groups = c.size(group_count(c));
  const Expr inputs = weights->shape[0] / groups;
  const Expr outputs = groups * weights->shape[1] * c.product(c.sizes(sliding.strides));
  weights = c.reshape(weights, replaced(weights->shape, 0, {groups, inputs}));
  Dims order = {0, 2};
  Dims steps = {1};
  for (const int d : identity_dims(dimensions)) {
    weights = split_into_phases(c, weights, 3 + 2 * d, sliding.strides[d], sliding.dilations[d]);
    steps.push_back(3 + 2 * d);
    order.push_back(4 + 2 * d);
  }
  order.insert(order.end(), steps.begin(), steps.end());
  return c.reshape(c.transpose(weights, order), concatenate({{outputs}, pick(weights->shape, steps)}));
}

// From (batch, channels and phases, q...) to (batch, channels, q * stride + r...).
Tensor interleaved_phases(Call& c, Tensor sums, Scalar channels, const Integers& strides) {
  const int dimensions = static_cast<int>(strides.size());
  Dims order = {0, 1};
  Shape shape = {sums->shape[0], channels};
  for (const int d : identity_dims(dimensions)) {
    order.insert(order.end(), {2 + dimensions + d, 2 + d});
    shape.push_back(c.extent(sums, 2 + d) * strides[d]);
  }
  const Tensor split = c.reshape(sums, replaced(sums->shape, 1, concatenate({{channels}, c.sizes(strides)})));
  return c.reshape(c.transpose(split, order), shape);
}

void build_conv_transpose(Call& c) {
  const Tensor image = c.input(0);
  const Shape taps = kernel_taps(c, image, c.input(1));
  const std::size_t dimensions = taps.size();
  const GraphBuilder::Sliding written = written_sliding(c, dimensions);
  const Integers extra = window_attribute(c, "output_padding", dimensions, 0);
  const Integers wanted = window_attribute(c, "output_shape", dimensions, 0);
  const std::int64_t groups = group_count(c);
  c.require(equal(c.extent(image, 1), c.input(1)->shape[0]) & equal(c.extent(image, 1) % groups, 0),
            "the image has {} channels, but the weights have {}, in {} groups",
            {image->shape[1], c.input(1)->shape[0], c.size(groups)});

  const Tensor weights = phase_weights(c, c.input(1), written);
  Shape overlap;
  for (const Scalar steps : part(weights->shape, 2)) overlap.push_back(c.expr(steps) - 1);
  const Integers ones(dimensions, 1);
  const Tensor sums = c.b.convolution(
      c.site, {image, weights, {overlap, overlap, ones, ones}, groups, working_type(image->type)});
  const Tensor whole = interleaved_phases(c, sums, c.extent(c.input(1), 1) * groups, written.strides);

  Shape low(2, c.size(0));
  Shape high = low;
  for (const int d : identity_dims(dimensions)) {
    const Expr stretched = c.extent(image, d + 2) * written.strides[d];
    const Expr unpadded =
        stretched - written.strides[d] + window_span(c.expr(taps[d]), written.dilations[d]) + extra[d];
    Expr before = c.expr(written.low[d]);
    Expr extent = unpadded - before - written.high[d];
    if (c.has("output_shape") || c.text("auto_pad", "NOTSET").starts_with("SAME")) {
      extent = c.has("output_shape") ? c.size(wanted[d]) : stretched;
      before = padding_before(c, max(unpadded - extent, 0));
    }
    low.push_back(-before);
    high.push_back(extent + before - whole->shape[d + 2]);
  }
  c.give(with_bias(c, padded(c, whole, low, high, c.zero({whole->type})), 2, image->type));
}

constexpr Operator kConvolutionOperators[] = {
    {"Conv", "FF?F", TILEWRIGHT_WINDOW_ATTRIBUTES " group", build_conv},
    {"ConvInteger", "qq?qq", TILEWRIGHT_WINDOW_ATTRIBUTES " group", build_conv_integer, 10},
    {"QLinearConv", "qfqqfqfq?i", TILEWRIGHT_WINDOW_ATTRIBUTES " group", build_qlinear_conv, 10},
    {"ConvTranspose", "FF?F", TILEWRIGHT_WINDOW_ATTRIBUTES " group output_padding output_shape",
     build_conv_transpose},
};

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutionOperators; }

}  // namespace tilewright::gen::onnx
