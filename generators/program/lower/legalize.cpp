#include "program/lower/legalize.h"

#include <algorithm>

#include "program/graph/patterns.h"

namespace tilewright::gen {
namespace {

// Merged maps stop growing here, which bounds the time that Halide takes over a kernel.
constexpr std::size_t kMostMergedOperations = 64;
constexpr std::size_t kMostMergedInputs = 12;

std::vector<Scalar> varying_parts(Scalar body) {
  return post_order({&body, 1}, std::not_fn(&ScalarNode::varies));
}

// Whether the indices are within a pad's source.
Scalar is_in_source(ScalarPool& scalars, const Node& pad) {
  Scalar inside = scalars.truth(true);
  for (const int d : identity_dims(pad.rank())) {
    const Scalar position = scalars.sub(scalars.index(d), pad.as<node::Pad>()->low[d]);
    inside = scalars.both(inside, scalars.compare(IntPredicate::ult, position, pad.inputs[0]->shape[d]));
  }
  return inside;
}

void guard_node(Graph& graph, const Node& node, Scalar body) {
  ScalarPool& scalars = graph.scalars;
  Scalar conditions[2] = {scalars.truth(true), scalars.truth(true)};  // of extracts, and of divisions
  for (const Scalar part : varying_parts(body)) {
    const Scalar condition = precondition(scalars, part);
    if (condition && condition->varies())
      conditions[is_division(part->op)] = scalars.both(conditions[is_division(part->op)], condition);
  }
  for (const int kind : {0, 1}) {
    Scalar condition = conditions[kind];
    if (condition->is_constant()) continue;
    const auto* map = node.as<node::Map>();
    if (!map) condition = scalars.either(is_in_source(scalars, node), condition);
    const Node truths =
        map ? make_map(scalars, node.inputs, {map->maps, condition}, node.shape, {node.origin.at})
            : make_fill(condition, node.shape, {node.origin.at});
    graph.checks.push_back(
        {.kind = Check::Kind::condition,
         .at = node.origin.at,
         .message = precondition_message(graph, kind == 0 ? ScalarOp::extract : ScalarOp::divsi),
         .elements = graph.add(truths)});
  }
}

Element element_for(ElementType type) { return type == ElementType::u8 ? Element::i8 : element_of(type); }

Tensor convert_contraction(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op) return nullptr;
  const MatmulTypes types = matmul_types(node);
  node::Contraction converted = *op;
  Node wide = node;
  const auto convert = [&](int input, ElementType type, bool& is_unsigned) {
    Tensor& tensor = wide.inputs[input];
    if (storage_type(tensor->type) == storage_type(element_for(type))) return;
    tensor = rewriter.add(
        make_conversion(rewriter.scalars(), tensor, element_for(type), is_unsigned, {node.origin.at}));
    is_unsigned = false;
  };
  bool start_is_unsigned = false;
  convert(0, types.lhs, converted.lhs_unsigned);
  convert(1, types.rhs, converted.rhs_unsigned);
  convert(2, types.sum, start_is_unsigned);
  if (wide.inputs == node.inputs) return nullptr;
  wide.op = converted;
  wide.type = wide.inputs[2]->type;
  const Tensor sums = rewriter.add(wide);
  return wide.type == node.type
             ? sums
             : rewriter.add(make_conversion(rewriter.scalars(), sums, node.type, false, {node.origin.at}));
}

Tensor split_indexed_pad(Rewriter& rewriter, const Node& node) {
  const auto* pad = node.as<node::Pad>();
  if (!pad || !pad->value->varies()) return nullptr;
  const Tensor source = node.inputs[0];
  const Tensor values = rewriter.add(make_fill(pad->value, node.shape, {node.origin.at}));
  const node::Window window = {pad->low, source->shape, Shape(node.rank(), rewriter.scalars().size(1)),
                               identity_dims(node.rank())};
  return rewriter.add({node::Insert{window}, node.type, node.shape, {source, values}, node.origin});
}

// Merges into a map each input that costs nothing to compute again, or that it alone reads, once per element.
Tensor merge_maps(Rewriter& rewriter, const Node& node, const Rules& rules) {
  const auto* map = node.as<node::Map>();
  if (!map || rules.find(node)) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  std::vector<Tensor> inputs = node.inputs;
  node::Map merged = *map;
  std::vector<Scalar> elements;
  std::size_t operations = varying_parts(map->body).size();
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor input = node.inputs[i];
    const auto* producer = input->as<node::Map>();
    elements.push_back(scalars.input(i, input->type));
    if (producer && rules.find(*input)) continue;
    if (const Scalar value =
            input->as<node::Empty>() ? scalars.constant(input->type, 0) : fill_value(scalars, input)) {
      elements.back() = value;
      continue;
    }
    if (!producer) continue;
    const std::size_t added = varying_parts(producer->body).size();
    const bool runs_once = rewriter.has_one_use(input) && is_permutation(map->maps[i], node.rank());
    // A transpose moves faster than a kernel that gathers, so one that ends a chain stays a transpose.
    const bool is_worthwhile = is_plain_copy(*input) || (runs_once && !is_plain_copy(node));
    if (!is_worthwhile || operations + added > kMostMergedOperations ||
        inputs.size() + input->inputs.size() > kMostMergedInputs)
      continue;
    operations += added;
    std::vector<Scalar> operands;
    for (std::size_t j = 0; j < input->inputs.size(); ++j) {
      operands.push_back(scalars.input(inputs.size(), input->inputs[j]->type));
      inputs.push_back(input->inputs[j]);
      merged.maps.push_back(pick(map->maps[i], producer->maps[j]));
    }
    std::vector<Scalar> indices;
    for (const int dim : map->maps[i]) indices.push_back(scalars.index(dim));
    elements.back() = scalars.substitute(producer->body, operands, indices);
  }
  merged.body = scalars.substitute(map->body, elements);
  if (merged.body == map->body) return nullptr;
  return rewriter.add(make_map(scalars, inputs, std::move(merged), node.shape, node.origin));
}

}  // namespace

void guard_loops(Graph& graph) {
  for (const Tensor node : graph.live_nodes()) {
    for (const Scalar body : element_scalars(*node)) {
      if (may_fail(body)) guard_node(graph, *node, body);
    }
  }
}

void legalize(Graph& graph, const Rules& rules) {
  const Rewrite steps[] = {{0, "convert-contraction", convert_contraction},
                           {0, "split-indexed-pad", split_indexed_pad},
                           {0, "merge-maps", [&](Rewriter& rewriter, const Node& node) {
                              return merge_maps(rewriter, node, rules);
                            }}};
  Rewriter(graph, steps).run();
}

}  // namespace tilewright::gen
