#include "program/lower/binding_times.h"

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {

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

bool BindingTimes::moves_early(const Node& node) {
  if (const auto* argument = node.as<node::Argument>()) return graph_.parameters[argument->number].is_weight;
  if (node.inputs.size() != 1 || !is_early(node.inputs[0]) || !is_early(node.shape)) return false;
  if (const auto* pad = node.as<node::Pad>())
    return !pad->nofold && is_early(pad->value) && is_early(pad->low) && is_early(pad->high);
  if (const auto* pack = node.as<node::Pack>()) return !pack->padding || is_early(pack->padding);
  if (const auto* slice = node.as<node::Slice>())
    return is_early(slice->offsets) && is_early(slice->sizes) && is_early(slice->strides);
  // Other extents would be equal only by a check that involves the call's arguments.
  if (const std::optional<Dims> permutation = transpose_permutation(node))
    return node.shape == pick(node.inputs[0]->shape, *permutation);
  return node.as<node::Cast>() || node.as<node::Unpack>() || node.as<node::Reshape>();
}

bool BindingTimes::is_early(Tensor tensor) {
  if (const auto found = tensors_.find(tensor); found != tensors_.end()) return found->second;
  const bool early = moves_early(*tensor);
  return tensors_[tensor] = early;
}

}  // namespace tilewright::gen
