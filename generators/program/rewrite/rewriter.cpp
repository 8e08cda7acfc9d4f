#include "program/rewrite/rewriter.h"

namespace tilewright::gen {
namespace {

// Rules that build on one another stop here, so that a long chain of operations cannot exhaust the stack.
constexpr int kMaxDepth = 64;

}  // namespace

std::vector<FiredRewrite> Rewriter::run() {
  const std::vector<Tensor> nodes = graph_.live_nodes();
  old_uses_ = count_uses(graph_, nodes);
  for (const Tensor old : nodes) {
    original_ = old;
    Node node = *old;
    for (Tensor& input : node.inputs) input = replacements_.at(input);
    for_each_element_scalar(node, [this](Scalar& scalar) { scalar = remap(scalar); });
    const Tensor made = old->as<node::Argument>() ? old : add(std::move(node));
    replacements_[old] = made;
    // A node that folds to one that exists gives up its own use of that, and brings its readers.
    const auto [entry, is_new] = uses_.try_emplace(made, 1);
    entry->second +=
        old_uses_[old] - (is_new || old->inputs.empty() || made == replacements_.at(old->inputs[0]) ? 1 : 0);
  }
  for (Result& result : graph_.results) {
    if (result.value.tensor) result.value.tensor = replacements_.at(result.value.tensor);
    result.value.scalar = remap(result.value.scalar);
  }
  for (Check& check : graph_.checks) {
    if (check.elements) check.elements = replacements_.at(check.elements);
    check.condition = remap(check.condition);
  }
  return std::move(fired_);
}

Scalar Rewriter::remap(Scalar scalar) {
  if (!scalar) return nullptr;
  return graph_.scalars.transform(scalar, &ScalarNode::reads_tensor, [this](Scalar next) {
    if (next->op != ScalarOp::extract) return next;
    return graph_.scalars.make({next->op, next->type, 0, replacements_.at(next->tensor), next->operands});
  });
}

Tensor Rewriter::add(Node node) {
  Tensor replacement = nullptr;
  ++depth_;
  for (const Rewrite& rule : depth_ > kMaxDepth ? std::span<const Rewrite>() : rules_) {
    const std::size_t position = fired_.size();
    replacement = rule.apply(*this, node);
    if (!replacement) continue;
    if (rule.number != 0)
      fired_.insert(fired_.begin() + static_cast<std::ptrdiff_t>(position),
                    {rule.number, rule.name, node.origin.at});
    // Readers may rely on every extent that was static.
    if (const Shape shape = sharpest(replacement->shape, node.shape); shape != replacement->shape) {
      replacement = add({node::Cast{}, node.type, shape, {replacement}, {node.origin.at}});
    }
    break;
  }
  --depth_;
  return replacement ? replacement : graph_.add(std::move(node));
}

bool Rewriter::has_one_use(Tensor tensor) const {
  const auto found = uses_.find(tensor);
  return found == uses_.end() || found->second <= 1;
}

}  // namespace tilewright::gen
