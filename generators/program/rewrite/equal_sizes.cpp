#include "program/rewrite/equal_sizes.h"

#include <algorithm>

#include "program/graph/layout_rules.h"
#include "program/graph/patterns.h"
#include "program/limits.h"
#include "program/rewrite/rewriter.h"

namespace tilewright::gen {
namespace {

// One equality can reveal another, as max(a, b) == c does once a == b.
constexpr int kMostRounds = 8;

bool is_extent(Scalar size) { return size->op == ScalarOp::extent; }

bool is_polynomial(Scalar size) {
  return size->is_constant() || size->op == ScalarOp::addi || size->op == ScalarOp::subi ||
         size->op == ScalarOp::muli;
}

std::vector<Scalar> required_equalities(const Graph& graph) {
  std::vector<Scalar> conditions;
  for (const Check& check : graph.checks) {
    if (check.condition && check.condition->is_size) conditions.push_back(check.condition);
  }
  const auto is_equality = [](Scalar part) {
    return part->op == ScalarOp::cmpi && static_cast<IntPredicate>(part->value) == IntPredicate::eq &&
           part->operands[0]->type == Element::index;
  };
  std::vector<Scalar> parts = post_order(conditions, [&](Scalar part) {
    return part->type != Element::i1 || (part->op != ScalarOp::andi && !is_equality(part));
  });
  std::erase_if(parts, std::not_fn(is_equality));
  return parts;
}

std::vector<Shape*> sizes_in(Node& node) {
  if (auto* op = std::get_if<node::Contraction>(&node.op)) return {&node.shape, &op->loops};
  if (auto* op = std::get_if<node::Reduce>(&node.op)) return {&node.shape, &op->loops};
  if (auto* op = std::get_if<node::Windows>(&node.op)) return {&node.shape, &op->steps};
  if (auto* op = std::get_if<node::Pad>(&node.op)) return {&node.shape, &op->low, &op->high};
  node::Window* window = std::get_if<node::Slice>(&node.op);
  if (!window) window = std::get_if<node::Insert>(&node.op);
  if (window) return {&node.shape, &window->offsets, &window->sizes, &window->strides};
  return {&node.shape};
}

// With other sizes, one of these might move to the prepare phase, ahead of the check that makes them right.
std::unordered_set<Tensor> fed_by_weights_alone(const Graph& graph) {
  std::unordered_set<Tensor> fed;
  for (const Tensor node : graph.live_nodes()) {
    const auto* argument = node->as<node::Argument>();
    const auto is_fed = [&](Tensor input) { return fed.contains(input); };
    const auto is_fixed = [&](Tensor input) {
      return is_fed(input) || (input->inputs.empty() && !input->as<node::Argument>());
    };
    if (argument ? graph.parameters[argument->number].is_weight
                 : std::ranges::any_of(node->inputs, is_fed) && std::ranges::all_of(node->inputs, is_fixed))
      fed.insert(node);
  }
  return fed;
}

}  // namespace

EqualSizes::EqualSizes(const Graph& graph) : graph_(graph) {
  const std::vector<Scalar> equalities = required_equalities(graph);
  bool has_changed = true;
  for (int round = 0; round < kMostRounds && has_changed; ++round) {
    has_changed = false;
    for (const Scalar equality : equalities) {
      const Scalar a = resolve(equality->operands[0]);
      has_changed |= join(a, resolve(equality->operands[1]));
    }
    resolved_.clear();
  }
  // No call can pass such a check, and the nodes would have static sizes that make no sense.
  if (!is_empty() &&
      std::ranges::any_of(graph.checks, [this](const Check& check) { return must_fail(check); })) {
    replacements_.clear();
    resolved_.clear();
  }
}

bool EqualSizes::must_fail(Check check) {
  if (check.elements) return false;
  if (check.condition) return check.condition->is_size && resolve(check.condition)->is(0);
  for (Scalar& size : check.sizes) size = resolve(size);
  return !layout_fault(check).empty();
}

bool EqualSizes::is_of_call(Scalar extent) const {
  return is_extent(extent) && !graph_.parameters[extent->value / kMaxTensorRank].is_weight;
}

// A constant, a sum or a product says the most, so it replaces an extent. An extent replaces any other size.
bool EqualSizes::join(Scalar a, Scalar b) {
  // What the sides share cancels: past + tokens == other + tokens joins past and other.
  const Scalar difference = graph_.scalars.sub(a, b);
  if (difference->op == ScalarOp::subi && std::ranges::all_of(difference->operands, is_extent)) {
    a = follow(difference->operands[0]);
    b = follow(difference->operands[1]);
  }
  if (a == b) return false;
  if (!is_of_call(a) || (is_of_call(b) && b->value > a->value)) std::swap(a, b);
  if (!is_of_call(a)) return false;
  if (!is_extent(b) && !is_polynomial(b)) {
    replacements_[b] = a;
    return true;
  }
  if (std::ranges::count(post_order({&b, 1}), a) != 0) return false;
  replacements_[a] = b;
  return true;
}

Scalar EqualSizes::follow(Scalar size) const {
  for (auto next = replacements_.find(size); next != replacements_.end(); next = replacements_.find(size))
    size = next->second;
  return size;
}

Scalar EqualSizes::resolve(Scalar scalar) {
  if (is_empty()) return scalar;
  for (const Scalar part :
       post_order({&scalar, 1}, [this](Scalar known) { return resolved_.contains(known); })) {
    ScalarNode copy = *part;
    for (Scalar& operand : copy.operands) operand = follow(resolved_.at(operand));
    resolved_[part] = replacements_.contains(part) ? part : graph_.scalars.make(std::move(copy));
  }
  return follow(resolved_.at(scalar));
}

void unify_sizes(Graph& graph) {
  EqualSizes equal(graph);
  if (equal.is_empty()) return;
  const std::unordered_set<Tensor> kept = fed_by_weights_alone(graph);
  const Rewrite rule = {0, "unify-sizes", [&](Rewriter& rewriter, Node node) -> Tensor {
                          if (kept.contains(rewriter.original())) return nullptr;
                          for (Shape* sizes : sizes_in(node)) {
                            for (Scalar& size : *sizes) size = equal.resolve(size);
                          }
                          for_each_element_scalar(node, [&](Scalar& body) { body = equal.resolve(body); });
                          // A body that has folded may no longer read every input.
                          if (const auto* map = node.as<node::Map>())
                            node = make_map(graph.scalars, node.inputs, *map, node.shape, node.origin);
                          return graph.add(std::move(node));
                        }};
  Rewriter(graph, {&rule, 1}).run();
}

}  // namespace tilewright::gen
