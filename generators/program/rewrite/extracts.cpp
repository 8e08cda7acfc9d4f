// Rewrite 14, which makes the extracts in a map cheaper.
#include <algorithm>

#include "program/graph/loop_nest.h"
#include "program/graph/patterns.h"
#include "program/limits.h"
#include "program/rewrite/equal_sizes.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// Bounds on how far a gather is moved, and on the body that it may grow to.
constexpr int kMostMapsBeforeGather = 4;
constexpr std::size_t kMostGatherOperations = 64;

// The dimension of a map whose position `index` is, as an index into `extent` elements; or -1.
int dimension_at(Scalar index, Scalar extent, const Node& map, EqualSizes& equal) {
  // That is how torch-mlir broadcasts a dimension that may have one element.
  if (index->op == ScalarOp::select && index->operands[1]->is(0)) {
    const Scalar condition = index->operands[0];
    const bool asks_for_one = condition->is_size && condition->op == ScalarOp::cmpi &&
                              static_cast<IntPredicate>(condition->value) == IntPredicate::eq &&
                              condition->operands[1]->is(1) && equal.holds(condition->operands[0], extent);
    if (asks_for_one) index = index->operands[2];
  }
  const bool is_own = index->op == ScalarOp::index && equal.holds(map.shape[index->value], extent);
  return is_own ? static_cast<int>(index->value) : -1;
}

Tensor without_unit_dims(Rewriter& rewriter, Tensor tensor, const Dims& kept, Location at) {
  if (kept.size() == tensor->rank()) return tensor;
  std::vector<Dims> groups(kept.size());
  std::size_t group = 0;
  for (const int d : identity_dims(kept.empty() ? 0 : tensor->rank())) {
    if (group + 1 < kept.size() && d == kept[group + 1]) ++group;
    groups[group].push_back(d);
  }
  return rewriter.add({node::Reshape{groups}, tensor->type, pick(tensor->shape, kept), {tensor}, {at}});
}

std::optional<Indexed> as_input(Rewriter& rewriter, Scalar extract, const Node& map, EqualSizes& equal) {
  const Shape& shape = extract->tensor->shape;
  Dims kept;
  IndexingMap dims;
  for (const int d : identity_dims(shape.size())) {
    if (extract->operands[d]->is(0) && shape[d]->is(1)) continue;
    const int dim = dimension_at(extract->operands[d], shape[d], map, equal);
    if (dim < 0 || position_of(dims, dim) >= 0) return std::nullopt;
    kept.push_back(d);
    dims.push_back(dim);
  }
  return Indexed{without_unit_dims(rewriter, extract->tensor, kept, map.origin.at), dims};
}

Tensor read_as_input(Rewriter& rewriter, const Node& node, EqualSizes& equal) {
  const auto* op = node.as<node::Map>();
  if (!op) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  node::Map map = *op;
  std::vector<Tensor> inputs = node.inputs;
  map.body = scalars.transform(map.body, &ScalarNode::uses_index, [&](Scalar part) {
    if (part->op != ScalarOp::extract || inputs.size() >= kMaxMapInputs) return part;
    const std::optional<Indexed> input = as_input(rewriter, part, node, equal);
    if (!input) return part;
    inputs.push_back(input->tensor);
    map.maps.push_back(input->map);
    return scalars.input(inputs.size() - 1, part->type);
  });
  if (inputs.size() == node.inputs.size()) return nullptr;
  return rewriter.add(make_map(scalars, inputs, std::move(map), node.shape, node.origin));
}

// An element of a tensor as an expression of constants' elements. Null unless it is a few maps of constants.
Scalar element_of_constants(ScalarPool& scalars, Tensor tensor, const std::vector<Scalar>& indices,
                            int maps) {
  if (const Scalar value = fill_value(scalars, tensor)) return value;
  if (tensor->as<node::Constant>())
    return scalars.make({ScalarOp::extract, tensor->type, 0, tensor, indices});
  const auto* map = tensor->as<node::Map>();
  if (!map || maps == 0 || map->maps.empty() || map->maps.size() > 3 || may_fail(map->body)) return nullptr;
  std::vector<Scalar> elements;
  for (const int i : identity_dims(map->maps.size())) {
    elements.push_back(
        element_of_constants(scalars, tensor->inputs[i], pick(indices, map->maps[i]), maps - 1));
    if (!elements.back()) return nullptr;
  }
  return scalars.substitute(map->body, elements, indices);
}

}  // namespace

std::vector<FiredRewrite> read_extracts_as_inputs(Graph& graph) {
  EqualSizes equal(graph);
  const Rewrite rule = {14, "read-as-input", [&](Rewriter& rewriter, const Node& node) {
                          return read_as_input(rewriter, node, equal);
                        }};
  return Rewriter(graph, {&rule, 1}).run();
}

Tensor gather_before_map(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Map>();
  if (!op) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  node::Map map = *op;
  map.body = scalars.transform(map.body, &ScalarNode::reads_tensor, [&](Scalar part) {
    if (part->op != ScalarOp::extract || !part->varies()) return part;
    const Scalar element = element_of_constants(scalars, part->tensor, part->operands, kMostMapsBeforeGather);
    return element ? element : part;
  });
  if (map.body == op->body || post_order({&map.body, 1}).size() > kMostGatherOperations) return nullptr;
  return rewriter.add(make_map(scalars, node.inputs, map, node.shape, node.origin));
}

}  // namespace tilewright::gen
