#include "program/graph/graph.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace tilewright::gen {

std::string precondition_message(const Graph& graph, ScalarOp op) {
  return is_division(op) ? "division by zero"
                         : std::string(graph.extract_name) + ": an index is out of bounds";
}

bool has_static_interface(const Graph& graph) {
  const auto is_static = [](const StaticType& type) {
    return std::ranges::count(type.extents, StaticType::kDynamic) == 0;
  };
  return std::ranges::all_of(graph.results, is_static, &Result::type) &&
         std::ranges::all_of(graph.parameters,
                             [&](const Parameter& each) { return each.is_weight || is_static(each.type); });
}

std::vector<Scalar> element_scalars(const Node& node) {
  std::vector<Scalar> scalars;
  for_each_element_scalar(node, [&](Scalar scalar) { scalars.push_back(scalar); });
  return scalars;
}

std::vector<Tensor> tensors_read_by(std::span<const Scalar> scalars) {
  std::vector<Tensor> tensors;
  for (const Scalar scalar : post_order(scalars, [](Scalar s) { return !s->reads_tensor; })) {
    if (scalar->op == ScalarOp::extract) tensors.push_back(scalar->tensor);
  }
  return tensors;
}

std::vector<Tensor> dependencies(const Node& node) {
  std::vector<Tensor> tensors = node.inputs;
  for (const Tensor read : tensors_read_by(element_scalars(node))) tensors.push_back(read);
  return tensors;
}

std::vector<Tensor> topological_order(std::span<const Tensor> roots,
                                      const std::function<bool(Tensor)>& skip) {
  struct Visit {
    Tensor node;
    std::vector<Tensor> pending;  // in reverse
  };
  std::vector<Tensor> order;
  std::unordered_set<Tensor> seen;
  std::vector<Visit> stack;
  const auto enter = [&](Tensor node) {
    if ((skip && skip(node)) || !seen.insert(node).second) return;
    stack.push_back({node, dependencies(*node)});
    std::ranges::reverse(stack.back().pending);
  };
  for (const Tensor root : roots) {
    enter(root);
    while (!stack.empty()) {
      if (Visit& visit = stack.back(); visit.pending.empty()) {
        order.push_back(visit.node);
        stack.pop_back();
      } else {
        const Tensor next = visit.pending.back();
        visit.pending.pop_back();
        enter(next);
      }
    }
  }
  return order;
}

std::vector<Tensor> Graph::live_nodes() const { return topological_order(roots()); }

void Graph::release_dead_constants() {
  const std::vector<Tensor> listed = live_nodes();
  const std::unordered_set<Tensor> live(listed.begin(), listed.end());
  for (Node& node : nodes_) {
    if (auto* constant = std::get_if<node::Constant>(&node.op); constant && !live.contains(&node))
      constant->bytes.reset();
  }
}

std::vector<Tensor> Graph::roots() const {
  std::vector<Scalar> needed;
  for (const Check& check : checks) {
    if (check.condition) needed.push_back(check.condition);
  }
  for (const Result& result : results) {
    if (result.value.scalar) needed.push_back(result.value.scalar);
  }
  std::vector<Tensor> roots = tensors_read_by(needed);
  for (const Check& check : checks) {
    if (check.elements) roots.push_back(check.elements);
  }
  for (const Result& result : results) {
    if (result.value.tensor) roots.push_back(result.value.tensor);
  }
  return roots;
}

std::unordered_map<Tensor, int> count_uses(const Graph& graph, const std::vector<Tensor>& nodes) {
  std::unordered_map<Tensor, int> uses;
  for (const Tensor node : nodes) {
    for (const Tensor read : dependencies(*node)) ++uses[read];
  }
  for (const Tensor root : graph.roots()) ++uses[root];
  return uses;
}

std::vector<std::int64_t> static_extents(const Shape& shape) {
  std::vector<std::int64_t> extents;
  extents.reserve(shape.size());
  for (const Scalar size : shape) extents.push_back(size->is_constant() ? size->value : StaticType::kDynamic);
  return extents;
}

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &ScalarNode::is_constant); }

bool is_statically_empty(const Shape& shape) {
  return std::ranges::any_of(shape, [](Scalar size) { return size->is(0); });
}

StaticType type_of(Tensor tensor) { return {tensor->type, true, static_extents(tensor->shape)}; }

StaticType type_of(Value value) {
  return value.tensor ? type_of(value.tensor) : StaticType{value.scalar->type, false, {}};
}

Shape sharpest(Shape shape, const Shape& other) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (!shape[d]->is_constant() && other[d]->is_constant()) shape[d] = other[d];
  }
  return shape;
}

Dims identity_dims(std::size_t rank) {
  Dims dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Dims inverse(const Dims& permutation) {
  Dims result(permutation.size());
  for (std::size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int>(i);
  return result;
}

bool is_permutation(const Dims& dims, std::size_t rank) {
  return dims.size() == rank && std::ranges::is_permutation(dims, identity_dims(rank));
}

int position_of(const Dims& dims, int value) {
  const auto found = std::ranges::find(dims, value);
  return found == dims.end() ? -1 : static_cast<int>(found - dims.begin());
}

}  // namespace tilewright::gen
