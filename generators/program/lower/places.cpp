// Where each node puts its elements. That is a buffer of its own, unless the node after it would only copy
// them: it then writes straight into a result, into the middle of a pad, into its part of a concatenation, or
// in the order that a transpose wants.
#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/lower/phase_builder.h"

namespace tilewright::gen {
namespace {

// The most hosts that may lie one inside another, since `place` follows them by recursion.
constexpr int kMostNestedHosts = 64;

bool is_same_place(const View& a, const View& b) { return a.buffer == b.buffer && is_same_layout(a, b); }

}  // namespace

// The window of a pad or a concatenation that holds one of its inputs.
node::Window PhaseBuilder::part_of(const Node& whole, std::size_t input) {
  node::Window window = {Shape(whole.rank(), scalars_.size(0)), whole.inputs[input]->shape,
                         Shape(whole.rank(), scalars_.size(1)), identity_dims(whole.rank())};
  if (const auto* pad = whole.as<node::Pad>()) {
    window.offsets = pad->low;
    return window;
  }
  const int axis = whole.as<node::Concat>()->axis;
  Shape& starts = starts_.try_emplace(&whole, 1, scalars_.size(0)).first->second;
  while (starts.size() <= input)
    starts.push_back(scalars_.add(starts.back(), whole.inputs[starts.size() - 1]->shape[axis]));
  window.offsets[axis] = starts[input];
  return window;
}

void PhaseBuilder::find_hosts(const std::vector<Tensor>& nodes) {
  std::unordered_set<Tensor> updated;  // in place, perhaps, which a guest's other readers must not see
  for (const Tensor node : nodes) {
    if (node->as<node::Insert>()) updated.insert(node->inputs[1]);
  }
  std::unordered_map<Tensor, int> depths;
  const auto takes_any_strides = [&](Tensor node) {
    if (lowering_.times.is_early(node) || depths[node] >= kMostNestedHosts) return false;
    if (node->as<node::Map>())
      return !node->inputs.empty() && !is_plain_copy(*node) && !lowering_.rules.find(*node);
    return node->as<node::Contraction>() || node->as<node::Reduce>() || node->as<node::Concat>();
  };
  const auto host = [&](Tensor guest, Tensor node) {
    depths[node] = std::max(depths[node], depths[guest] + 1);
    return hosts_.try_emplace(guest, node).second;
  };
  for (const Tensor node : nodes) {
    const auto* pad = node->as<node::Pad>();
    if (((pad && !pad->nofold) || node->as<node::Concat>()) && !updated.contains(node)) {
      for (const Tensor input : node->inputs) {
        if (takes_any_strides(input)) host(input, node);
        if (collapses(*input) && takes_any_strides(input->inputs[0]) && host(input->inputs[0], input))
          host(input, node);
      }
    }
    // The heads of attention are put side by side like this. Rows must stay whole, for the kernels' vectors.
    const std::optional<Dims> order =
        collapses(*node) ? transpose_permutation(*node->inputs[0]) : std::nullopt;
    if (order && !order->empty() && order->back() + 1 == std::ssize(*order) && !updated.contains(node) &&
        takes_any_strides(node->inputs[0]->inputs[0]))
      host(node->inputs[0]->inputs[0], node);
  }
}

View PhaseBuilder::place(Tensor node) {
  if (const auto found = places_.find(node); found != places_.end()) return found->second;
  const auto host = hosts_.find(node);
  if (const auto found = destinations_.find(node); found != destinations_.end() || host == hosts_.end()) {
    owners_.insert(node);
    return places_[node] = found != destinations_.end()
                               ? dense_view(scalars_, found->second, node->shape)
                               : temporary(node->type, node->shape, display_name(graph_, node->origin));
  }
  const Node& whole = *host->second;
  const View room = place(&whole);
  if (const auto* reshape = whole.as<node::Reshape>()) {
    const Node& source = *whole.inputs[0];
    const View parts = *reshaped(scalars_, room, {*reshape, source.type, source.shape});
    return places_[node] = &source == node
                               ? parts
                               : over_loops(scalars_, parts, *transpose_permutation(source), node->shape);
  }
  const auto number = std::ranges::find(whole.inputs, node) - whole.inputs.begin();
  return places_[node] = window_of(scalars_, room, part_of(whole, number));
}

View PhaseBuilder::concat(Tensor node) {
  View whole = place(node);
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const View part = window_of(scalars_, whole, part_of(*node, i));
    if (!is_same_place(view(node->inputs[i]), part)) copy(view(node->inputs[i]), part, node->origin);
  }
  return whole;
}

View PhaseBuilder::pad(Tensor node) {
  const node::Pad& op = *node->as<node::Pad>();
  const View source = view(node->inputs[0]);
  View whole = place(node);
  const node::Window middle = part_of(*node, 0);
  if (!is_same_place(source, window_of(scalars_, whole, middle)))
    return move(node, op.value,
                {.kind = detail::Step::Kind::pad, .from = source, .low = op.low, .high = op.high});

  // Only the borders are left. Those of a later dimension leave out the corners.
  node::Window border = {Shape(node->rank(), scalars_.size(0)), node->shape, middle.strides, middle.kept};
  for (const int d : middle.kept) {
    const Scalar end = scalars_.add(middle.offsets[d], middle.sizes[d]);
    for (const auto& [first, size] : {std::pair(scalars_.size(0), op.low[d]), std::pair(end, op.high[d])}) {
      if (size->is(0)) continue;
      border.offsets[d] = first;
      border.sizes[d] = size;
      MoveStep step = {detail::Step::Kind::fill, {}, window_of(scalars_, whole, border)};
      set_value(step, op.value, node->origin);
      add_step(step, node->origin);
    }
    border.offsets[d] = middle.offsets[d];
    border.sizes[d] = middle.sizes[d];
  }
  return whole;
}

}  // namespace tilewright::gen
