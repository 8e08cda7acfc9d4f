// The attributes that say how the window of a convolution or a pooling moves.
#pragma once

#include "program/onnx/operators/call.h"

// As an operator's row lists them.
#define TILEWRIGHT_WINDOW_ATTRIBUTES \
  "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"

namespace tilewright::gen::onnx {

// An attribute of `count` numbers, none of them under `least`, which is also their default.
Integers window_attribute(Call& c, std::string_view name, std::size_t count, std::int64_t least);
// From `strides`, `dilations` and `pads` alone.
GraphBuilder::Sliding written_sliding(Call& c, std::size_t dimensions);
// With `auto_pad` too.
GraphBuilder::Sliding sliding_over(Call& c, Tensor image, const Shape& taps);

// How much of the image a window covers.
inline Expr window_span(Expr taps, std::int64_t dilation) { return (taps - 1) * dilation + 1; }
// How much of the `total` padding goes at the start, when the node does not say.
Expr padding_before(Call& c, Expr total);

}  // namespace tilewright::gen::onnx
