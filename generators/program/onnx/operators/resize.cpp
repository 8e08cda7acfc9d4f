// Resize, one axis at a time. For each position along the new axis, small tables say which positions of the
// old one it reads, and with what weights.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/onnx/operators/moves.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

// The scale is numerator / denominator, both f64. Dividing last keeps a coordinate exact when it is whole.
struct ResizedAxis {
  int axis;
  Expr from;
  Expr to;
  Expr numerator;
  Expr denominator;
};

Expr as_f64(Expr size) { return size.to(Element::f64); }

ResizedAxis scaled_axis(Call& c, int axis, Expr to, double scale) {
  const Expr any = c.zero({Element::f64});
  return {axis, c.extent(c.input(0), axis), to, any.like(scale), any.like(1)};
}

// floor(extent * scale), exactly: a float is a whole number over a power of two.
Expr scaled_extent(Call& c, Expr extent, double scale) {
  constexpr double kLargestScale = 1 << 20;
  if (!(scale >= 1 / kLargestScale && scale <= kLargestScale))
    c.fail(fmt::format("a scale cannot be {}", scale));
  std::int64_t denominator = 1;
  const auto numerator = [&] { return static_cast<float>(scale) * static_cast<double>(denominator); };
  while (numerator() != std::floor(numerator())) denominator *= 2;
  return extent * numerator() / denominator;
}

std::vector<ResizedAxis> resized_axes(Call& c) {
  const Tensor source = c.input(0);
  const Dims axes = c.axes(c.integers("axes", widened(identity_dims(source->rank()))), source->rank());
  const std::vector<double> scales = c.has(2) ? c.real_constants(2, "scales") : std::vector<double>();
  const Shape sizes = c.has(3) ? c.sizes(3, "sizes") : Shape();
  if (scales.size() + sizes.size() != axes.size() || (!scales.empty() && !sizes.empty()))
    c.fail(fmt::format("either 'scales' or 'sizes' must have {} elements, and the other none", axes.size()));
  c.b.verifier().require_shape(c.site, sizes);
  const std::string_view policy = c.text("keep_aspect_ratio_policy", "stretch");
  std::vector<ResizedAxis> result;
  std::vector<double> ratios;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr from = c.extent(source, axes[i]);
    if (sizes.empty()) {
      result.push_back(scaled_axis(c, axes[i], scaled_extent(c, from, scales[i]), scales[i]));
    } else if (policy == "stretch") {
      result.push_back({axes[i], from, c.expr(sizes[i]), as_f64(c.expr(sizes[i])), as_f64(from)});
    } else {
      if (!is_static({from, sizes[i]})) c.unsupported("that keeps the aspect ratio of dynamic extents");
      if (from->is(0)) c.fail("an empty tensor has no aspect ratio");
      ratios.push_back(static_cast<double>(sizes[i]->value) / static_cast<double>(from->value));
    }
  }
  for (std::size_t i = 0; i < ratios.size(); ++i) {
    const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
    const double to = std::round(scale * static_cast<double>(source->shape[axes[i]]->value));
    if (to > INT32_MAX) c.fail("the result is too large");
    result.push_back(scaled_axis(c, axes[i], c.size(0).like(to), scale));
  }
  return result;
}

std::string_view coordinate_mode(Call& c) { return c.text("coordinate_transformation_mode", "half_pixel"); }
std::string_view nearest_mode(Call& c) { return c.text("nearest_mode", "round_prefer_floor"); }

// Where index 0 of a table lies along the old axis.
Expr source_coordinate(Call& c, const ResizedAxis& axis) {
  const std::string_view mode = coordinate_mode(c);
  const Expr y = as_f64(c.index(0));
  const auto unscaled = [&](Expr x) { return x * axis.denominator / axis.numerator; };
  if (mode == "asymmetric") return unscaled(y);
  if (mode == "align_corners") return y * as_f64(axis.from - 1) / as_f64(max(axis.to - 1, 1));
  if (mode == "tf_half_pixel_for_nn") return unscaled(y + 0.5);
  if (mode == "half_pixel_symmetric")
    return unscaled(y - as_f64(axis.to - 1) * 0.5) + as_f64(axis.from - 1) * 0.5;
  const Expr x = unscaled(y + 0.5) - 0.5;
  return mode == "pytorch_half_pixel" ? select(axis.to > 1, x, 0) : x;
}

Read resize_table(Call& c, const ResizedAxis& axis, Expr entry) {
  return {c.map({axis.to}, {}, [&](const Exprs&) { return entry; }), {axis.axis}};
}

Read position_table(Call& c, const ResizedAxis& axis, Expr position) {
  return resize_table(c, axis, max(min(position.to(Element::i64), (axis.from - 1).to(Element::i64)), 0));
}

Expr element_at(Call& c, Tensor source, int axis, Expr position) {
  Shape indices;
  for (const int d : identity_dims(source->rank()))
    indices.push_back(d == axis ? position.to(Element::index) : c.index(d));
  return c.expr(c.b.extract(c.site, source, indices));
}

// How many times each element is copied, if that is all that happens. Otherwise null.
Scalar copies_of_each(Call& c, const ResizedAxis& axis) {
  const bool rounds_to_own = coordinate_mode(c) == "asymmetric"
                                 ? nearest_mode(c) == "floor"
                                 : coordinate_mode(c) == "half_pixel" && nearest_mode(c).starts_with("round");
  if (!rounds_to_own || !is_static({axis.numerator, axis.denominator})) return nullptr;
  const double scale =
      decode_float(axis.numerator->value, Element::f64) / decode_float(axis.denominator->value, Element::f64);
  return scale >= 1 && scale <= INT32_MAX && scale == std::floor(scale) ? Scalar(c.size(0).like(scale))
                                                                        : nullptr;
}

Tensor nearest_along(Call& c, Tensor source, const ResizedAxis& axis) {
  if (const Scalar times = copies_of_each(c, axis)) return repeated(c, source, axis.axis, times, true);
  const std::string_view mode = nearest_mode(c);
  const Expr x = source_coordinate(c, axis);
  const Expr position = mode == "floor"               ? x.apply(ScalarOp::floor)
                        : mode == "ceil"              ? x.apply(ScalarOp::ceil)
                        : mode == "round_prefer_ceil" ? (x + 0.5).apply(ScalarOp::floor)
                                                      : (x - 0.5).apply(ScalarOp::ceil);
  return c.map(replaced(source->shape, axis.axis, {axis.to}), {position_table(c, axis, position)},
               [&](const Exprs& at) { return element_at(c, source, axis.axis, at[0]); });
}

// Keys' cubic convolution kernel, at a distance of at most 2.
Expr cubic_weight(Expr distance, double a) {
  const Expr near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Expr far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return select(distance <= 1, near, far);
}

Tensor interpolated_along(Call& c, Tensor source, const ResizedAxis& axis, bool is_cubic) {
  const Expr x = source_coordinate(c, axis);
  const bool excludes_outside = c.flag("exclude_outside");
  Exprs positions;
  Exprs weights;
  Expr total = x.like(0);
  for (const int offset : is_cubic ? Dims{-1, 0, 1, 2} : Dims{0, 1}) {
    const Expr position = positions.emplace_back(x.apply(ScalarOp::floor) + offset);
    const Expr distance = abs(position - x);
    const Expr weight = is_cubic ? cubic_weight(distance, c.real("cubic_coeff_a", -0.75)) : 1 - distance;
    weights.push_back(excludes_outside ? select((position >= 0) & (position < as_f64(axis.from)), weight, 0)
                                       : weight);
    total = total + weights.back();
  }
  std::vector<Read> tables;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    tables.push_back(position_table(c, axis, positions[i]));
    tables.push_back(
        resize_table(c, axis, (excludes_outside ? weights[i] / total : weights[i]).to(source->type)));
  }
  return c.map(replaced(source->shape, axis.axis, {axis.to}), tables, [&](const Exprs& entries) {
    const auto term = [&](std::size_t i) {
      return element_at(c, source, axis.axis, entries[2 * i]) * entries[2 * i + 1];
    };
    Expr sum = term(0);
    for (std::size_t i = 1; i < weights.size(); ++i) sum = sum + term(i);
    return sum;
  });
}

void build_resize(Call& c) {
  const std::string_view mode = c.text("mode", "nearest");
  const bool is_nearest = mode == "nearest";
  if (!is_nearest && !is_float(c.input(0)->type)) c.unsupported("that interpolates between integers");
  Tensor result = is_nearest ? c.input(0) : c.widened(c.input(0));
  std::vector<ResizedAxis> axes = resized_axes(c);
  // The last axis is read element by element, so it goes first: tensors mostly grow.
  std::ranges::sort(axes, std::greater(), &ResizedAxis::axis);
  for (const ResizedAxis& axis : axes) {
    if (Scalar(axis.numerator) == axis.denominator) continue;
    result =
        is_nearest ? nearest_along(c, result, axis) : interpolated_along(c, result, axis, mode == "cubic");
  }
  c.give(c.convert({result}, c.operand(0).type()));
}

constexpr Operator kResizeOperators[] = {
    {"Resize", "a?ffi",
     "antialias=0 axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|"
     "tf_half_pixel_for_nn keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     build_resize},
};

}  // namespace

std::span<const Operator> resize_operators() { return kResizeOperators; }

}  // namespace tilewright::gen::onnx
