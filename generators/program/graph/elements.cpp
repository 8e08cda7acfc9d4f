#include "program/graph/elements.h"

#include <algorithm>
#include <utility>

#include "program/graph/evaluate.h"
#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

using Indices = ElementFinder::Indices;

constexpr std::int64_t kMostFoundElements = 1024;
constexpr int kMostSearchDepth = 128;
constexpr int kMostSearchSteps = 1 << 18;
// Each is an instruction for the executor. A kernel does better with more.
constexpr int kMostSearchSizes = 256;

// Every position in a static shape, in row-major order, unless there are more than `most`.
std::optional<std::vector<Indices>> positions_in(const Shape& shape, std::int64_t most) {
  if (!is_static(shape)) return std::nullopt;
  if (is_statically_empty(shape)) return std::vector<Indices>();
  std::vector<Indices> positions(1);
  for (const Scalar extent : shape) {
    if (extent->value > most / std::ssize(positions)) return std::nullopt;
    std::vector<Indices> longer;
    for (const Indices& position : positions) {
      for (std::int64_t i = 0; i < extent->value; ++i) longer.emplace_back(position).push_back(i);
    }
    positions = std::move(longer);
  }
  return positions;
}

std::int64_t row_major_position(const Shape& shape, const Indices& indices) {
  std::int64_t position = 0;
  for (std::size_t d = 0; d < shape.size(); ++d) position = position * shape[d]->value + indices[d];
  return position;
}

// Where a node that only moves the elements of one source takes an element from, if that is static.
std::optional<Indices> source_indices(const Node& node, const Indices& indices) {
  const Shape& shape = node.inputs[0]->shape;
  Indices source(shape.size());
  if (node.as<node::Cast>()) return indices;
  if (const auto* slice = node.as<node::Slice>();
      slice && is_static(slice->offsets) && is_static(slice->strides)) {
    source = static_extents(slice->offsets);
    for (std::size_t d = 0; d < indices.size(); ++d)
      source[slice->kept[d]] += indices[d] * slice->strides[slice->kept[d]]->value;
    return source;
  }
  if (const auto* windows = node.as<node::Windows>(); windows && is_static(windows->steps)) {
    for (std::size_t d = 0; d < indices.size(); ++d)
      source[windows->dims[d]] += indices[d] * windows->steps[d]->value;
    return source;
  }
  if (!node.as<node::Reshape>() || !is_static(shape) || !is_static(node.shape)) return std::nullopt;
  std::int64_t position = row_major_position(node.shape, indices);
  for (std::size_t d = shape.size(); d-- > 0; position /= shape[d]->value)
    source[d] = position % shape[d]->value;
  return source;
}

}  // namespace

void ElementFinder::begin_search() {
  steps_left_ = kMostSearchSteps;
  sizes_left_ = kMostSearchSizes;
}

Scalar ElementFinder::find(Tensor tensor, const Indices& indices) {
  begin_search();
  return at(tensor, indices);
}

std::optional<std::vector<Scalar>> ElementFinder::find_all(Tensor tensor) {
  const auto positions = positions_in(tensor->shape, kMostFoundElements);
  if (!positions) return std::nullopt;
  begin_search();
  std::vector<Scalar> elements;
  for (const Indices& indices : *positions) {
    if (!elements.emplace_back(at(tensor, indices))) return std::nullopt;
  }
  return elements;
}

Scalar ElementFinder::at(Tensor tensor, const Indices& indices) {
  // A position may be outside a tensor whose checks are bound to fail.
  for (std::size_t d = 0; d < indices.size(); ++d) {
    const Scalar extent = tensor->shape[d];
    if (indices[d] < 0 || indices[d] >= (extent->is_constant() ? extent->value : kMaxElements))
      return nullptr;
  }
  if (tensor->as<node::Constant>())
    return constant_element(graph_.scalars, tensor, row_major_position(tensor->shape, indices));
  if (const auto found = is_checked_.find(tensor); found != is_checked_.end() && !found->second)
    return nullptr;
  if (const auto found = known_.find({tensor, indices}); found != known_.end()) return found->second;
  if (depth_ == kMostSearchDepth || sizes_left_ < 0) steps_left_ = 0;
  if (--steps_left_ < 0) return nullptr;
  ++depth_;
  const Scalar element = work_out(tensor, indices);
  --depth_;
  // A search that starts nearer may succeed where this one gave up.
  if (element || steps_left_ >= 0 || depth_ == 0) known_[{tensor, indices}] = element;
  return element;
}

Scalar ElementFinder::work_out(Tensor tensor, const Indices& indices) {
  ScalarPool& s = graph_.scalars;
  if (tensor->as<node::Argument>()) {
    std::vector<Scalar> position;
    for (const std::int64_t index : indices) position.push_back(s.size(index));
    return s.make({ScalarOp::extract, tensor->type, 0, tensor, position});
  }
  if (tensor->as<node::Empty>()) return s.constant(tensor->type, 0);
  if (tensor->as<node::Map>()) return of_map(tensor, indices);
  if (tensor->as<node::Reduce>()) return of_reduce(*tensor, indices);
  if (tensor->as<node::Scan>()) return of_scan(*tensor, indices);
  if (tensor->as<node::Insert>()) return of_insert(*tensor, indices);
  if (tensor->as<node::Concat>()) return of_concat(*tensor, indices);
  if (tensor->as<node::Pad>()) return of_pad(*tensor, indices);
  const std::optional<Indices> source = source_indices(*tensor, indices);
  return source ? at(tensor->inputs[0], *source) : nullptr;
}

Scalar ElementFinder::of_map(Tensor tensor, const Indices& indices) {
  const node::Map& map = *tensor->as<node::Map>();
  // If its elements take its place, the map never runs. So all of them must be checked here.
  if (is_checked_.try_emplace(tensor, true).second && may_fail(map.body)) {
    const auto positions = positions_in(tensor->shape, kMostFoundElements);
    const bool is_checked =
        positions && std::ranges::all_of(*positions, [&](const Indices& each) { return at(tensor, each); });
    is_checked_[tensor] = is_checked;
  }
  if (!is_checked_[tensor]) return nullptr;
  std::vector<Scalar> inputs;
  inputs.reserve(map.maps.size());
  for (std::size_t i = 0; i < map.maps.size(); ++i)
    inputs.push_back(at(tensor->inputs[i], pick(indices, map.maps[i])));
  return of_body(*tensor, map.body, inputs, indices);
}

Scalar ElementFinder::of_reduce(const Node& node, const Indices& indices) {
  const node::Reduce& reduce = *node.as<node::Reduce>();
  const auto steps =
      positions_in({reduce.loops.begin() + std::ssize(indices), reduce.loops.end()}, kMostFoundElements);
  if (!steps || std::ranges::any_of(reduce.bodies, may_fail)) return nullptr;
  std::vector<Scalar> accumulators;
  for (std::size_t i = reduce.maps.size(); i < node.inputs.size(); ++i)
    accumulators.push_back(at(node.inputs[i], indices));
  for (const Indices& step : *steps) {
    Indices position = indices;
    position.insert(position.end(), step.begin(), step.end());
    std::vector<Scalar> inputs;
    for (std::size_t i = 0; i < reduce.maps.size(); ++i)
      inputs.push_back(at(node.inputs[i], pick(position, reduce.maps[i])));
    inputs.insert(inputs.end(), accumulators.begin(), accumulators.end());
    // The order in which a kernel adds floats is its own.
    const auto is_unusable = [&](Scalar input) {
      return !input || (is_float(input->type) && !graph_.is_model);
    };
    if (std::ranges::any_of(inputs, is_unusable)) return nullptr;
    for (std::size_t i = 0; i < accumulators.size(); ++i)
      accumulators[i] = of_body(node, reduce.bodies[i], inputs, position);
  }
  return accumulators[0];
}

Scalar ElementFinder::of_scan(const Node& node, Indices indices) {
  const auto [axis, op] = *node.as<node::Scan>();
  const std::int64_t last = std::exchange(indices[axis], 0);
  Scalar total = last < kMostFoundElements ? at(node.inputs[0], indices) : nullptr;
  while (total && indices[axis]++ < last) {
    const Scalar next = at(node.inputs[0], indices);
    total = next ? of_operation(node, {op, node.type, 0, nullptr, {total, next}}) : nullptr;
  }
  return total;
}

Scalar ElementFinder::of_insert(const Node& node, const Indices& indices) {
  const node::Insert& window = *node.as<node::Insert>();
  if (!is_static(concatenate({window.offsets, window.sizes, window.strides}))) return nullptr;
  Indices inside;
  for (std::size_t d = 0; d < indices.size(); ++d) {
    const std::int64_t distance = indices[d] - window.offsets[d]->value;
    const std::int64_t stride = window.sizes[d]->value > 1 ? window.strides[d]->value : 1;
    inside.push_back(distance / stride);
    if (distance % stride != 0 || inside[d] < 0 || inside[d] >= window.sizes[d]->value)
      return at(node.inputs[1], indices);
  }
  return at(node.inputs[0], pick(inside, window.kept));
}

Scalar ElementFinder::of_concat(const Node& node, Indices indices) {
  const int axis = node.as<node::Concat>()->axis;
  for (const Tensor part : node.inputs) {
    const Scalar extent = part->shape[axis];
    if (!extent->is_constant()) break;
    if (indices[axis] < extent->value) return at(part, indices);
    indices[axis] -= extent->value;
  }
  return nullptr;
}

Scalar ElementFinder::of_pad(const Node& node, const Indices& indices) {
  const node::Pad& pad = *node.as<node::Pad>();
  const Tensor source = node.inputs[0];
  if (!is_static(pad.low) || !is_static(source->shape) || may_fail(pad.value)) return nullptr;
  Indices inside;
  for (std::size_t d = 0; d < indices.size(); ++d) {
    inside.push_back(indices[d] - pad.low[d]->value);
    if (inside[d] < 0 || inside[d] >= source->shape[d]->value) return of_body(node, pad.value, {}, indices);
  }
  return at(source, inside);
}

// An input may be null, and so may any part that a select passes over.
Scalar ElementFinder::of_body(const Node& node, Scalar body, const std::vector<Scalar>& inputs,
                              const Indices& indices) {
  std::unordered_map<Scalar, Scalar> values;
  const auto value_of = [&](Scalar part) { return part->is_size ? part : values.at(part); };
  for (const Scalar part : post_order({&body, 1}, &ScalarNode::is_size)) {
    ScalarNode operation = *part;
    for (Scalar& operand : operation.operands) operand = value_of(operand);
    const std::vector<Scalar>& operands = operation.operands;
    Scalar value = nullptr;
    if (part->op == ScalarOp::input) {
      value = inputs[part->value];
    } else if (part->op == ScalarOp::index) {
      value = graph_.scalars.size(indices[part->value]);
    } else if (part->op == ScalarOp::select && operands[0] && operands[0]->is_constant()) {
      value = operands[operands[0]->is(0) ? 2 : 1];
    } else if (std::ranges::count(operands, nullptr) == 0) {
      value = of_operation(node, operation);
    }
    if (!value && part->varies() && (part->op == ScalarOp::extract || is_division(part->op))) return nullptr;
    values[part] = value;
  }
  return value_of(body);
}

Scalar ElementFinder::of_operation(const Node& node, const ScalarNode& operation) {
  ScalarPool& s = graph_.scalars;
  const Scalar condition = precondition(s, &operation);
  if (--steps_left_ < 0 || (condition && condition->is(0))) return nullptr;
  const bool has_constant_operands = is_static(operation.operands);
  Scalar value = nullptr;
  if (operation.op == ScalarOp::extract && has_constant_operands) {
    value = at(operation.tensor, static_extents(operation.operands));
  } else if (has_constant_operands) {
    value = evaluate_constant(s, operation, graph_.is_model ? Fidelity::close : Fidelity::exact);
  } else if (--sizes_left_ >= 0) {
    value = s.make(operation);
  } else {
    steps_left_ = -1;
  }
  if (!value || !value->is_size) return nullptr;
  verifier_.guard(node.origin.at, &operation);
  return value;
}

}  // namespace tilewright::gen
