#include "program/lower/binding_times.h"

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {

namespace {

// Whether a map has the extents of its one input in some order, and otherwise only extents of 1. Any others
// would be equal only by a check that involves the call's arguments.
bool reads_each_once(const Node& node, const node::Map& map) {
  const auto is_read_once = [&](int d) {
    return node.shape[d]->is(1) || std::ranges::count(map.maps[0], d) == 1;
  };
  return pick(node.shape, map.maps[0]) == node.inputs[0]->shape &&
         std::ranges::all_of(identity_dims(node.rank()), is_read_once);
}

// A copy, a change of float type, or bytes with their top bits flipped, which rewrite 13 asks for.
bool only_recodes(Scalar body) {
  using enum ScalarOp;
  const bool flips = body->op == xori && body->type == Element::i8 && body->operands[1]->is_constant();
  return (flips || body->op == extf || body->op == truncf ? body->operands[0] : body)->op == input;
}

}  // namespace

BindingTimes::Time BindingTimes::of(Scalar scalar) {
  if (!scalar->is_size) return Time::kernel;
  if (scalar->is_constant()) return Time::compile;
  const auto of_parameter = [this](std::size_t number) {
    return graph_.parameters[number].is_weight ? Time::prepare : Time::call;
  };
  for (const Scalar next :
       post_order({&scalar, 1}, [this](Scalar known) { return scalars_.contains(known); })) {
    Time time = Time::compile;
    for (const Scalar operand : next->operands) time = std::max(time, scalars_.at(operand));
    if (next->op == ScalarOp::argument) time = of_parameter(next->value);
    if (next->op == ScalarOp::extent) time = of_parameter(next->value / kMaxTensorRank);
    if (next->op == ScalarOp::extract) {
      const Time source = of_parameter(next->tensor->as<node::Argument>()->number);
      time = time > source ? Time::kernel : source;
    }
    // What is left of constants alone is a division by zero, which the call reports.
    if (time == Time::compile && !next->is_constant()) time = Time::call;
    scalars_[next] = time;
  }
  return scalars_.at(scalar);
}

bool BindingTimes::is_early(const Shape& sizes) {
  return std::ranges::all_of(sizes, [this](Scalar size) { return is_early(size); });
}

// Its loops are the dimensions of a weight, and its other inputs are constant fills.
bool BindingTimes::sums_a_weight(const Node& node, const node::Contraction& op) {
  const auto is_given = [&](int input) {
    const Scalar value = fill_value(graph_.scalars, node.inputs[input]);
    return value && value->is_constant() && node.inputs[input]->shape == pick(op.loops, op.maps[input]);
  };
  const auto is_weight = [&](int input) {
    return is_early(node.inputs[input]) && node.inputs[input]->shape == op.loops &&
           op.maps[input] == identity_dims(op.loops.size());
  };
  return is_given(2) && ((is_weight(0) && is_given(1)) || (is_given(0) && is_weight(1)));
}

bool BindingTimes::moves_early(const Node& node) {
  if (const auto* argument = node.as<node::Argument>()) return graph_.parameters[argument->number].is_weight;
  if (const auto* contraction = node.as<node::Contraction>()) return sums_a_weight(node, *contraction);
  if (node.inputs.size() != 1 || !is_early(node.inputs[0]) || !is_early(node.shape)) return false;
  if (const auto* pad = node.as<node::Pad>())
    return !pad->nofold && is_early(pad->value) && is_early(pad->low) && is_early(pad->high);
  if (const auto* pack = node.as<node::Pack>()) return !pack->padding || is_early(pack->padding);
  if (const auto* slice = node.as<node::Slice>())
    return is_early(slice->offsets) && is_early(slice->sizes) && is_early(slice->strides);
  if (const auto* map = node.as<node::Map>()) return reads_each_once(node, *map) && only_recodes(map->body);
  return node.as<node::Cast>() || node.as<node::Unpack>() || node.as<node::Reshape>();
}

bool BindingTimes::is_early(Tensor tensor) {
  if (const auto found = tensors_.find(tensor); found != tensors_.end()) return found->second;
  const bool early = moves_early(*tensor);
  return tensors_[tensor] = early;
}

}  // namespace tilewright::gen
