#include "program/lower/long_bodies.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "program/limits.h"

namespace tilewright::gen {
namespace {

// The weights are from timing chains of each operation.
constexpr int kFunctionWeight = 24;
// The time doubles with each read whose index comes from the one before.
constexpr int kExtractWeight = 40;
// For each tensor that a part reads. It keeps their number within what a kernel can take.
constexpr int kOperandWeight = 6;
constexpr int kMostPartWeight = kOperandWeight * kMaxMapInputs;

int own_weight(Scalar part) {
  using enum ScalarOp;
  if (part->operands.empty()) return 0;
  if (part->op == extract) return kExtractWeight;
  const auto is_narrow = [](Scalar value) { return is_float(value->type) && bits_of(value->type) < 32; };
  const bool converts = is_narrow(part) || is_narrow(part->operands[0]);
  const auto is_any = [part](auto... these) { return ((part->op == these) || ...); };
  if (is_any(powf, sin, cos)) return 2 * kFunctionWeight;
  if (is_any(exp, tanh, erf, log, log2, log10, log1p, sigmoid, gelu) || (part->op == fma && converts))
    return kFunctionWeight;
  if (converts) return 10;
  const bool is_one_instruction = (is_any(fma, maximumf, minimumf) && part->value == kQuick) ||
                                  part->op == addf || part->op == subf || part->op == mulf ||
                                  (info_of(part->op).on_sizes && !is_division(part->op));
  return is_one_instruction ? 1 : kOperandWeight;
}

class Cutter {
 public:
  Cutter(Graph& graph, BindingTimes& times, const Node& map)
      : graph_(graph), times_(times), map_(map), op_(*map.as<node::Map>()) {}

  std::vector<Tensor> cut() {
    const std::vector<Scalar> parts =
        post_order({&op_.body, 1}, [&](Scalar part) { return times_.is_size(part); });
    if (parts.size() > kMaxBodyOperations) return {};
    choose_cuts(parts);
    std::vector<Tensor> maps;
    for (const Scalar part : parts) {
      if (part == op_.body || cuts_.contains(part)) maps.push_back(stored_[part] = map_of(part));
    }
    return maps;
  }

 private:
  bool is_leaf(Scalar part) { return part->operands.empty() || times_.is_size(part); }

  // What `part` adds to the kernel that uses it.
  int load_of(Scalar part) {
    if (times_.is_size(part)) return 0;
    return is_leaf(part) || cuts_.contains(part) ? kOperandWeight : weights_.at(part);
  }

  void choose_cuts(const std::vector<Scalar>& parts) {
    std::unordered_map<Scalar, int> uses;
    for (const Scalar part : parts) {
      for (const Scalar operand : part->operands) ++uses[operand];
    }
    for (const Scalar part : parts) {
      const auto weight = [&] {
        int sum = own_weight(part);
        for (const Scalar operand : part->operands) sum += load_of(operand);
        return sum;
      };
      // The heaviest goes first, so that a long sum passes on its total and not each of its terms. The last
      // map has no room for many more inputs.
      std::vector<Scalar> operands = part->operands;
      std::ranges::stable_sort(operands, std::greater(), [&](Scalar operand) { return load_of(operand); });
      for (const Scalar operand : operands) {
        if (!is_leaf(operand) && (part == op_.body || weight() > kMostPartWeight)) cuts_.insert(operand);
      }
      weights_[part] = weight();
      // Several kernels would each compute it again.
      if (uses[part] > 1 && weights_[part] > kFunctionWeight) cuts_.insert(part);
    }
  }

  // Inputs are numbered as they are met, so that equal parts have equal bodies.
  Tensor map_of(Scalar root) {
    const bool is_last = root == op_.body;
    Node made = {
        node::Map{}, root->type, is_last || root->varies() ? map_.shape : Shape(), {}, {map_.origin.at}};
    node::Map op = {{}, nullptr};
    if (is_last) std::tie(made, op) = std::tuple(map_, op_);
    const auto input = [&](Tensor tensor, const IndexingMap& indexing) {
      made.inputs.push_back(tensor);
      op.maps.push_back(indexing);
      return graph_.scalars.input(made.inputs.size() - 1, tensor->type);
    };
    std::unordered_map<Scalar, Scalar> rebuilt;
    const auto is_outside = [&](Scalar part) { return times_.is_size(part) || stored_.contains(part); };
    for (const Scalar part : post_order({&root, 1}, is_outside)) {
      ScalarNode copy = *part;
      for (Scalar& operand : copy.operands) {
        if (const auto found = stored_.find(operand); found != stored_.end() && !rebuilt.contains(operand))
          rebuilt[operand] = input(found->second, identity_dims(found->second->rank()));
        if (!times_.is_size(operand)) operand = rebuilt.at(operand);
      }
      rebuilt[part] = part->op == ScalarOp::input && !is_last
                          ? input(map_.inputs[part->value], op_.maps[part->value])
                          : graph_.scalars.make(std::move(copy));
    }
    op.body = rebuilt.at(root);
    made.op = std::move(op);
    return graph_.add(std::move(made));
  }

  Graph& graph_;
  BindingTimes& times_;
  const Node& map_;
  const node::Map& op_;
  std::unordered_set<Scalar> cuts_;  // the values that get a buffer
  std::unordered_map<Scalar, int> weights_;
  std::unordered_map<Scalar, Tensor> stored_;
};

}  // namespace

int weight_of(Scalar body) {
  int sum = 0;
  for (const Scalar part : post_order({&body, 1}, &ScalarNode::is_size)) sum += own_weight(part);
  return sum;
}

std::vector<Tensor> cut_long_body(Graph& graph, BindingTimes& times, const Node& map) {
  if (weight_of(map.as<node::Map>()->body) <= kMostKernelWeight) return {};
  return Cutter(graph, times, map).cut();
}

}  // namespace tilewright::gen
