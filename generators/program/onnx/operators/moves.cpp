// Operators that move elements in a pattern that does not depend on any data.
#include "program/onnx/operators/moves.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/limits.h"
#include "program/onnx/operators/blocks.h"
#include "program/onnx/operators/operators.h"

namespace tilewright::gen::onnx {
namespace {

node::Window whole_window(Call& c, Tensor source) {
  return {Shape(source->rank(), c.size(0)), source->shape, Shape(source->rank(), c.size(1)),
          identity_dims(source->rank())};
}

Tensor window_of(Call& c, Tensor source, const node::Window& window) {
  const node::Window whole = whole_window(c, source);
  const bool is_whole =
      window.offsets == whole.offsets && window.sizes == whole.sizes && window.strides == whole.strides;
  return is_whole ? source : c.b.slice(c.site, source, window);
}

Expr positive_part(Expr x) { return (x >= 0).is_certain() ? x : max(x, 0); }

Dims listed_axes(Call& c, std::size_t i, std::size_t count) {
  return c.axes(c.has(i) ? c.constants(i, "axes") : widened(identity_dims(count)), c.input(0)->rank());
}

// A start or an end of a Slice, as a position from `low` to `high`. Exporters write the ends of an integer's
// range for the ends of the axis.
Expr slice_bound(Expr bound, Expr extent, Expr low, Expr high) {
  if (bound->is_constant() && (bound->value >= kMaxElements || bound->is(INT32_MAX))) return high;
  if (Scalar(bound) == extent) return high;
  if (bound->is(0) && Scalar(high) == extent) return bound;
  if (bound->is_constant() && bound->value <= -kMaxElements) return low;
  return select(bound < 0, max(bound + extent, low), min(bound, high));
}

void build_slice(Call& c) {
  const Tensor source = c.input(0);
  const Shape starts = c.sizes(1, "starts");
  const Shape ends = c.sizes(2, "ends");
  const Dims axes = listed_axes(c, 3, starts.size());
  const Integers steps = c.has(4) ? c.constants(4, "steps") : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    c.fail("'starts', 'ends', 'axes' and 'steps' must be equally long");
  node::Window window = whole_window(c, source);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t step = std::clamp(steps[i], -kMaxElements, kMaxElements);
    if (step == 0) c.fail("a step is 0");
    const Expr extent = c.extent(source, axes[i]);
    const Expr last = step > 0 ? extent : extent - 1;
    const Expr start = slice_bound(c.expr(starts[i]), extent, c.size(0), last);
    const Expr end = slice_bound(c.expr(ends[i]), extent, c.size(step > 0 ? 0 : -1), last);
    const Expr span = step < 0       ? positive_part(min(start, last) - end)
                      : start->is(0) ? end
                                     : positive_part(end - start);
    const Expr count = ceil_div(span, std::abs(step));
    window.offsets[axes[i]] = step < 0 ? positive_part(start) : start;
    window.sizes[axes[i]] = count;
    window.strides[axes[i]] = c.size(count->is(0) || count->is(1) ? 1 : step);
  }
  c.give(window_of(c, source, window));
}

void build_split(Call& c) {
  const Tensor source = c.input(0);
  const int axis = c.axis(c.integer("axis", 0), source->rank());
  const Expr extent = c.extent(source, axis);
  const auto count = static_cast<std::int64_t>(c.output_count());
  Shape sizes = c.has(1) ? c.sizes(1, "split") : c.sizes(c.integers("split", Integers()));
  if (sizes.empty()) {
    if (c.integer("num_outputs", count) != count) c.fail(fmt::format("'num_outputs' must be {}", count));
    const Expr each = ceil_div(extent, count);
    sizes.assign(count, each);
    if (c.has("num_outputs")) sizes.back() = extent - each * (count - 1);
  }
  if (std::ssize(sizes) != count)
    c.fail(fmt::format("it has {} outputs, but 'split' lists {}", count, sizes.size()));
  Exprs starts = {c.size(0)};
  for (const Scalar size : sizes) starts.push_back(starts.back() + size);
  c.require(equal(starts.back(), extent), "the parts add up to {}, but the extent is {}",
            {starts.back(), extent});
  for (std::size_t i = 0; i < sizes.size(); ++i) c.give(sliced(c, source, axis, starts[i], sizes[i]));
}

void build_concat(Call& c) {
  const std::size_t rank = c.input(0)->rank();
  const int axis = c.axis(c.integer("axis"), rank);
  std::vector<Tensor> parts;
  for (std::size_t i = 0; i < c.operands().size(); ++i) parts.push_back(c.input(i, rank, rank));
  c.give(parts.size() == 1 ? parts[0] : c.b.concat(c.site, parts, axis));
}

void build_transpose(Call& c) {
  const std::size_t rank = c.input(0)->rank();
  Integers backwards = widened(identity_dims(rank));
  std::ranges::reverse(backwards);
  const Dims permutation = c.axes(c.integers("perm", backwards), rank);
  if (permutation.size() != rank) c.fail(fmt::format("'perm' must list {} axes", rank));
  Operand result = {c.transpose(c.input(0), permutation), c.operand(0).is_unsigned};
  if (const BlockedMatrix* matrix = c.operand(0).blocks.get()) {
    result.blocks = std::make_shared<BlockedMatrix>(
        BlockedMatrix{matrix->source, position_of(permutation, matrix->k_axis), matrix->origin});
  }
  c.give(result);
}

void build_tile(Call& c) {
  Tensor result = c.input(0);
  const Shape repeats = c.sizes(1, "repeats");
  if (repeats.size() != result->rank())
    c.fail(fmt::format("'repeats' must have {} elements", result->rank()));
  for (const int d : identity_dims(repeats.size())) result = repeated(c, result, d, repeats[d], false);
  c.give(result);
}

// The element of an axis that a position outside it copies.
Expr copied_position(std::string_view mode, Expr position, Expr extent) {
  if (mode == "edge") return max(min(position, extent - 1), 0);
  if (mode == "wrap") return floor_mod(position, max(extent, 1));
  const Expr period = max(2 * (extent - 1), 1);
  const Expr phase = abs(position) % period;
  return min(phase, period - phase);
}

void build_pad(Call& c) {
  const std::size_t rank = c.input(0)->rank();
  const Shape pads = c.sizes(1, "pads");
  const Dims axes = listed_axes(c, 3, rank);
  if (pads.size() != 2 * axes.size()) c.fail(fmt::format("'pads' must have {} elements", 2 * axes.size()));
  Shape low(rank, c.size(0));
  Shape high = low;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[i + axes.size()];
  }
  const std::string_view mode = c.text("mode", "constant");
  const bool has_value = c.has(2) && !is_statically_empty(c.input(2)->shape);
  if (mode == "constant")
    return c.give(padded(c, c.input(0), low, high, has_value ? c.scalar(2) : c.zero(c.operand(0).type())));
  // Elements are removed first, so none of those is copied.
  Tensor source = c.input(0);
  Shape shape = source->shape;
  Shape positions;
  for (const int d : identity_dims(rank)) {
    const Expr before = positive_part(c.expr(low[d]));
    const Expr after = positive_part(c.expr(high[d]));
    shape[d] = c.expr(shape[d]) + low[d] + high[d];
    const Expr kept = shape[d] - before - after;
    source = sliced(c, source, d, before - low[d], kept);
    positions.push_back(shape[d] == kept ? c.index(d) : copied_position(mode, c.index(d) - before, kept));
  }
  c.give(c.map(shape, {}, [&](const Exprs&) { return c.b.extract(c.site, source, positions); }));
}

void build_trilu(Call& c) {
  const int rank = static_cast<int>(c.input(0, 2)->rank());
  const Expr diagonal = c.index(rank - 1) - c.index(rank - 2);
  const Expr k = c.has(1) ? c.scalar(1).to(Element::index) : c.size(0);
  const Expr is_kept = c.flag("upper", true) ? diagonal >= k : diagonal <= k;
  c.give(c.map(c.operand(0), [&](Expr x) { return select(is_kept, x, 0); }));
}

Expr block_size(Call& c) {
  const std::int64_t size = c.integer("blocksize");
  if (size < 1 || size > INT32_MAX) c.fail(fmt::format("'blocksize' cannot be {}", size));
  return c.size(size);
}

// With CRD the channels are (channel, row, column), and with DCR they are (row, column, channel). This is
// where each dimension of (batch, channel, y, row, x, column) is once they are split in that way.
Dims depth_order(Call& c) {
  return c.text("mode", "DCR") == "DCR" ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3};
}

void build_depth_to_space(Call& c) {
  const Shape& in = c.input(0, 4, 4)->shape;
  const Expr block = block_size(c);
  const Shape spread = {in[0], in[1] / (block * block), in[2], block, in[3], block};
  const Tensor split = c.reshape(c.input(0), pick(spread, inverse(depth_order(c))));
  c.give(c.reshape(c.transpose(split, depth_order(c)), {in[0], spread[1], in[2] * block, in[3] * block}));
}

void build_space_to_depth(Call& c) {
  const Shape& in = c.input(0, 4, 4)->shape;
  const Expr block = block_size(c);
  const Shape spread = {in[0], in[1], in[2] / block, block, in[3] / block, block};
  const Tensor moved = c.transpose(c.reshape(c.input(0), spread), inverse(depth_order(c)));
  c.give(c.reshape(moved, {in[0], in[1] * block * block, spread[2], spread[4]}));
}

constexpr Operator kMoveOperators[] = {
    {"Slice", "aii?ii", "", build_slice},
    {"Split", "a?i", "axis num_outputs split", build_split},
    {"Concat", "A+", "axis", build_concat},
    {"Transpose", "a", "perm", build_transpose},
    {"Tile", "ai", "", build_tile},
    {"Pad", "Ai?Ai", "mode=constant|edge|reflect|wrap", build_pad},
    {"Trilu", "a?i", "upper", build_trilu},
    {"DepthToSpace", "a", "blocksize mode=DCR|CRD", build_depth_to_space},
    {"SpaceToDepth", "a", "blocksize mode=DCR|CRD", build_space_to_depth},
};

}  // namespace

Tensor sliced(Call& c, Tensor source, int axis, Scalar first, Scalar count, std::int64_t step) {
  node::Window window = whole_window(c, source);
  window.offsets[axis] = first;
  window.sizes[axis] = count;
  window.strides[axis] = c.size(step);
  return window_of(c, source, window);
}

Tensor element_along(Call& c, Tensor source, int axis, Scalar position) {
  node::Window window = whole_window(c, source);
  window.offsets[axis] = position;
  window.sizes[axis] = c.size(1);
  window.kept = other_dims({axis}, source->rank());
  return c.b.slice(c.site, source, window);
}

Tensor reversed(Call& c, Tensor source, int axis) {
  const Expr extent = c.extent(source, axis);
  return extent->is(1) ? source : sliced(c, source, axis, max(extent - 1, 0), extent, -1);
}

Tensor padded(Call& c, Tensor source, const Shape& low, const Shape& high, Scalar value) {
  GraphBuilder::Padding padding = {{}, {}, [&](const auto&) { return value; }};
  node::Window kept = whole_window(c, source);
  bool adds = false;
  for (const int d : identity_dims(source->rank())) {
    padding.low.push_back(positive_part(c.expr(low[d])));
    padding.high.push_back(positive_part(c.expr(high[d])));
    adds |= !padding.low[d]->is(0) || !padding.high[d]->is(0);
    kept.offsets[d] = c.expr(padding.low[d]) - low[d];
    kept.sizes[d] = c.extent(source, d) + low[d] + high[d];
  }
  return window_of(c, adds ? c.b.pad(c.site, source, padding) : source, kept);
}

Tensor padded(Call& c, Tensor source, int axis, Scalar low, Scalar high, Scalar value) {
  const Shape none(source->rank(), c.size(0));
  return padded(c, source, replaced(none, axis, {low}), replaced(none, axis, {high}), value);
}

Tensor repeated(Call& c, Tensor source, int axis, Scalar times, bool each) {
  if (times->is(1)) return source;
  const Expr extent = c.extent(source, axis);
  const Shape wide = replaced(source->shape, axis, each ? Shape{extent, times} : Shape{times, extent});
  const Tensor copies = c.map(wide, {{source, other_dims({each ? axis + 1 : axis}, wide.size())}},
                              [](const Exprs& x) { return x[0]; });
  return c.reshape(copies, replaced(source->shape, axis, {extent * times}));
}

Shape replaced(const Shape& shape, int axis, const Shape& extents, int count) {
  return concatenate({part(shape, 0, axis), extents, part(shape, axis + count)});
}

std::span<const Operator> move_operators() { return kMoveOperators; }

}  // namespace tilewright::gen::onnx
