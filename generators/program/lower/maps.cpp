// Elementwise operations. One that only moves elements is a view, and any other is a kernel.
#include <fmt/format.h>

#include <algorithm>

#include "contract/map_arguments.h"
#include "program/graph/patterns.h"
#include "program/limits.h"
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

MapBody PhaseBuilder::close_body(Scalar body, const Node& node, std::vector<View>& operands) {
  BindingTimes& times = lowering_.times;
  MapBody closed;
  const auto pass = [&](Scalar size) {
    if (size->is_constant()) return size;
    if (std::ranges::count(closed.scalars, size) == 0) closed.scalars.push_back(size);
    return scalars_.make(
        {ScalarOp::argument, size->type, std::ranges::find(closed.scalars, size) - closed.scalars.begin()});
  };
  std::unordered_map<Tensor, std::int64_t> tables;
  // The checks have passed for every element that counts. Clamping keeps the others, such as padding, in
  // bounds.
  const auto extract = [&](const ScalarNode& read) {
    const Shape& shape = read.tensor->shape;
    const Scalar count = scalars_.product(shape);
    if (tables.try_emplace(read.tensor, operands.size()).second) {
      const View table = dense(view(read.tensor), node.origin);
      operands.push_back({table.buffer, table.offset});
      const Scalar has_no_elements = scalars_.equal(scalars_.product(node.shape), scalars_.size(0));
      require(node.origin.at,
              scalars_.either(has_no_elements, scalars_.compare(IntPredicate::ne, count, scalars_.size(0))),
              precondition_message(graph_, ScalarOp::extract));
      require(
          node.origin.at, scalars_.compare(IntPredicate::ule, count, scalars_.size(detail::kMaxKernelOffset)),
          fmt::format("{}: a kernel cannot index {{}} elements; the most is 2^31 - 1", graph_.extract_name),
          {count});
    }
    Scalar position = scalars_.size(0);
    for (std::size_t d = 0; d < shape.size(); ++d)
      position = scalars_.add(scalars_.mul(position, pass(shape[d])), read.operands[d]);
    const Scalar last =
        scalars_.binary(ScalarOp::maxsi, scalars_.sub(count, scalars_.size(1)), scalars_.size(0));
    position = scalars_.binary(ScalarOp::minui, position, pass(last));
    return scalars_.make({ScalarOp::extract, read.type, tables[read.tensor], read.tensor, {position}});
  };

  const std::vector<Scalar> parts = post_order({&body, 1}, [&](Scalar part) { return times.is_size(part); });
  std::unordered_map<Scalar, Scalar> rebuilt;
  const auto closed_part = [&](Scalar part) { return times.is_size(part) ? pass(part) : rebuilt.at(part); };
  const auto limit = [&](std::size_t count, std::size_t most, std::string_view what) {
    if (count > most)
      graph_.fail(node.origin.at, fmt::format("one element may depend on at most {} {}", most, what));
  };
  limit(parts.size(), kMaxBodyOperations, "scalar operations");
  for (const Scalar part : parts) {
    ScalarNode copy = *part;
    for (Scalar& operand : copy.operands) operand = closed_part(operand);
    rebuilt[part] = part->op == ScalarOp::extract ? extract(copy) : scalars_.make(std::move(copy));
  }
  closed.body = closed_part(body);
  limit(closed.scalars.size(), detail::kMaxMapScalars, "scalars from outside its operation");
  limit(operands.size(), detail::kMaxMapOperands, "tensors");
  return closed;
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
