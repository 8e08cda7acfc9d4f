#include "program/onnx/operators/windows.h"

#include <fmt/core.h>

namespace tilewright::gen::onnx {

Integers window_attribute(Call& c, std::string_view name, std::size_t count, std::int64_t least) {
  Integers values = c.integers(name, Integers(count, least));
  if (values.size() != count)
    c.fail(fmt::format("'{}' must have {} elements, not {}", name, count, values.size()));
  for (const std::int64_t value : values) {
    if (value < least || value > INT32_MAX) c.fail(fmt::format("'{}' cannot hold {}", name, value));
  }
  return values;
}

GraphBuilder::Sliding written_sliding(Call& c, std::size_t dimensions) {
  Shape pads = c.sizes(window_attribute(c, "pads", 2 * dimensions, 0));
  if (c.text("auto_pad", "NOTSET") != "NOTSET") pads.assign(pads.size(), c.size(0));
  return {part(pads, 0, dimensions), part(pads, dimensions), window_attribute(c, "strides", dimensions, 1),
          window_attribute(c, "dilations", dimensions, 1)};
}

Expr padding_before(Call& c, Expr total) {
  return c.text("auto_pad", "NOTSET") == "SAME_UPPER" ? total / 2 : total - total / 2;
}

GraphBuilder::Sliding sliding_over(Call& c, Tensor image, const Shape& taps) {
  GraphBuilder::Sliding sliding = written_sliding(c, taps.size());
  if (!c.text("auto_pad", "NOTSET").starts_with("SAME")) return sliding;
  for (const int d : identity_dims(taps.size())) {
    const Expr extent = c.extent(image, d + 2);
    const Expr last = (ceil_div(extent, sliding.strides[d]) - 1) * sliding.strides[d];
    const Expr total = max(last + window_span(c.expr(taps[d]), sliding.dilations[d]) - extent, 0);
    sliding.low[d] = padding_before(c, total);
    sliding.high[d] = total - sliding.low[d];
  }
  return sliding;
}

}  // namespace tilewright::gen::onnx
