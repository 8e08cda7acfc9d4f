// Elementwise operations. One that only moves elements is a view, and any other is a kernel.
#include <algorithm>
#include "program/graph/patterns.h"
#include "program/lower/long_bodies.h"
#include "program/lower/phase_builder.h"

namespace tilewright::gen {

View PhaseBuilder::map(Tensor node) {
  const node::Map& op = *node->as<node::Map>();
  if (!prepare_ || !lowering_.rules.find(*node)) {
    if (!op.body->varies()) return uniform_view(op.body, node->shape, node->origin);
    if (is_plain_copy(*node)) {
      View moved =
          over_loops(scalars_, view(node->inputs[op.body->value]), op.maps[op.body->value], node->shape);
      moved.shape = sharpest(moved.shape, node->shape);
      return moved;
    }
  }
  View out = place(node);
  add_map_step(node, out);
  return out;
}

void PhaseBuilder::add_map_step(Tensor node, const View& out) {
  if (is_statically_empty(node->shape)) return;
  if (const std::vector<Tensor> parts = cut_long_body(graph_, lowering_.times, *node); !parts.empty()) {
    for (const Tensor part : std::span(parts).first(parts.size() - 1)) view(part);
    node = parts.back();
  }
  const node::Map& op = *node->as<node::Map>();
  const MapSchedule schedule = lowering_.rules.settle(*node);
  std::vector<View> views = {out};
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    views.push_back(over_loops(scalars_, view(node->inputs[i]), op.maps[i], node->shape));
  }

  // Loops keep their identity if the body or the rule tells them apart.
  const auto is_set = [](std::int64_t size) { return size != 0; };
  const auto is_copied = [](detail::PackLevel level) { return level != detail::PackLevel::edges; };
  const bool keeps_loops = op.body->uses_index || std::ranges::any_of(schedule.tile, is_set) ||
                           std::ranges::any_of(schedule.block, is_set) ||
                           std::ranges::any_of(schedule.levels, is_copied);
  std::vector<MergedLoop> loops;
  std::vector<Scalar> indices;
  for (const int d : identity_dims(node->rank())) {
    loops.push_back({node->shape[d], d});
    indices.push_back(scalars_.index(node->rank() - 1 - d));
  }
  if (!keeps_loops) loops = merge_loops(scalars_, identity_dims(node->rank()), node->shape, views);
  while (loops.size() < 2) loops.insert(loops.begin(), {scalars_.size(1), -1});

  MapStep step = {{}, {}, {{}, {}, schedule.levels, schedule.unroll, schedule.thread_grain}, {}};
  for (const View& view : views) step.operands.push_back({view.buffer, view.offset});
  step.kernel = close_body(scalars_.substitute(op.body, {}, indices), *node, step.operands);
  step.kernel.unroll = schedule.unroll;
  step.runs_full_tiles = std::ranges::all_of(schedule.levels, is_copied);
  step.schedule.levels.resize(step.operands.size(), detail::PackLevel::edges);
  for (const auto& [extent, d] : loops) {
    step.extents.push_back(extent);
    step.schedule.tile.push_back(d < 0 ? 0 : schedule.tile[d]);
    step.schedule.block.push_back(d < 0 ? 0 : schedule.block[d]);
    // A block of an untiled loop is shorter than its tile, which is the whole loop.
    step.runs_full_tiles &= step.schedule.tile.back() != 0 || step.schedule.block.back() == 0;
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      step.operands[i].strides.push_back(d < 0 || i >= views.size() ? scalars_.size(i == 0 ? 1 : 0)
                                                                    : views[i].strides[d]);
    }
  }
  add_step(std::move(step), node->origin);
}

}  // namespace tilewright::gen
