// The rest of rewrite 11: slices, concatenations and arithmetic of constants are done now, so that a weight
// that a model rearranges or converts is a constant when it is packed.
#include <algorithm>
#include <ranges>

#include "program/graph/constant_data.h"
#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// A result may have this many elements beyond those that its inputs store. A larger table is made at run
// time.
constexpr std::int64_t kMostAddedElements = 1 << 14;
// The constants that a pass replaces are freed only after it, so a pass stops once it has made this much.
constexpr std::int64_t kMostBytesInPass = std::int64_t{128} << 20;
// Folding stops once the constants have grown by this factor, plus the bytes of one pass.
constexpr std::int64_t kMostGrowth = 8;
constexpr int kMostPasses = 1000;

std::int64_t stored_elements(Tensor tensor) {
  const auto* constant = tensor->as<node::Constant>();
  return constant && !constant->is_splat ? count_elements(tensor->shape) : 0;
}

std::int64_t stored_bytes(const Graph& graph) {
  std::unordered_set<const std::string*> seen;
  std::int64_t bytes = 0;
  for (const Tensor node : graph.live_nodes()) {
    const auto* constant = node->as<node::Constant>();
    if (constant && seen.insert(constant->bytes.get()).second) bytes += std::ssize(*constant->bytes);
  }
  return bytes;
}

// The tensors that are only gathered from, or only multiplied as integers, perhaps after other maps. Widening
// such a constant would make the library larger and no faster.
std::unordered_set<Tensor> find_kept_narrow(const Graph& graph) {
  const std::vector<Tensor> nodes = graph.live_nodes();
  std::unordered_set<Tensor> narrow(nodes.begin(), nodes.end());
  for (const Result& result : graph.results) narrow.erase(result.value.tensor);
  for (const Check& check : graph.checks) narrow.erase(check.elements);
  for (const Tensor node : std::views::reverse(nodes)) {
    const bool multiplies_integers = node->as<node::Contraction>() && !is_float(node->type);
    if (multiplies_integers || (node->as<node::Map>() && narrow.contains(node))) continue;
    for (const Tensor input : node->inputs) narrow.erase(input);
  }
  return narrow;
}

// A map cut down to the dimensions along which it varies, and those dimensions.
std::pair<Node, Dims> varying_part(ScalarPool& scalars, const Node& node) {
  node::Map map = *node.as<node::Map>();
  std::vector<Scalar> elements;
  for (const Tensor input : node.inputs) {
    const Scalar value = fill_value(scalars, input);
    elements.push_back(value ? value : scalars.input(elements.size(), input->type));
  }
  map.body = scalars.substitute(map.body, elements);
  Shape extents(node.rank());
  for (const Scalar part : post_order({&map.body, 1}, std::not_fn(&ScalarNode::varies))) {
    if (part->op == ScalarOp::index) extents[part->value] = node.shape[part->value];
    if (part->op != ScalarOp::input) continue;
    const IndexingMap& dims = map.maps[part->value];
    for (std::size_t d = 0; d < dims.size(); ++d) extents[dims[d]] = node.inputs[part->value]->shape[d];
  }
  Dims kept = identity_dims(node.rank());
  std::erase_if(kept, [&](int d) { return extents[d] == nullptr; });
  std::vector<Scalar> indices;
  for (const int d : identity_dims(node.rank()))
    indices.push_back(scalars.index(std::max(position_of(kept, d), 0)));
  for (IndexingMap& dims : map.maps) {
    for (int& dim : dims) dim = position_of(kept, dim);
  }
  const Scalar body = scalars.substitute(map.body, {}, indices);
  return {make_map(scalars, node.inputs, {map.maps, body}, pick(extents, kept), node.origin), kept};
}

Tensor fold_constant_move(Rewriter& rewriter, const Node& node) {
  if (node.as<node::Slice>() || node.as<node::Reshape>() || is_plain_copy(node)) {
    const Scalar value = fill_value(rewriter.scalars(), node.inputs[0]);
    if (value && value->is_constant()) return rewriter.add(make_fill(value, node.shape, node.origin));
  }
  const bool is_insert = node.as<node::Insert>() != nullptr;
  if (!node.as<node::Slice>() && !is_insert && !node.as<node::Concat>()) return nullptr;
  std::int64_t stored = 0;
  for (const Tensor input : node.inputs) stored += stored_elements(input);
  // A fill that is written piece by piece starts out mostly unwritten.
  if (count_elements(node.shape) > (is_insert ? 16 : 2) * stored + kMostAddedElements) return nullptr;
  std::optional<std::string> bytes = moved_bytes(node);
  return bytes ? rewriter.add(make_constant(std::move(*bytes), node.type, node.shape, node.origin)) : nullptr;
}

Tensor fold_constant_map(Rewriter& rewriter, const Node& node, Fidelity fidelity, bool may_widen) {
  if (!node.as<node::Map>() || is_plain_copy(node) || has_known_elements(&node)) return nullptr;
  const Node direct = without_copies(node);
  const std::vector<Tensor> sources = dependencies(direct);
  if (!std::ranges::all_of(sources, has_known_elements)) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  const auto [part, dims] = varying_part(scalars, direct);
  if (sharpest(pick(node.shape, dims), part.shape) != part.shape) return nullptr;
  std::int64_t most = 0;
  for (const Tensor source : sources) {
    const int widening = may_widen ? 1 : std::max(bytes_of(node.type) / bytes_of(source->type), 1);
    most = std::max(most, stored_elements(source) / widening);
  }
  if (count_elements(part.shape) > most + kMostAddedElements) return nullptr;
  std::optional<std::string> bytes = mapped_bytes(part, fidelity);
  if (!bytes) return nullptr;
  const Node constant = make_constant(std::move(*bytes), node.type, part.shape, node.origin);
  if (const Scalar value = fill_value(scalars, &constant))
    return rewriter.add(make_fill(value, node.shape, node.origin));
  if (dims.size() == node.rank()) return rewriter.add(constant);
  return rewriter.add(make_map(scalars, {rewriter.add(constant)}, {{dims}, scalars.input(0, node.type)},
                               node.shape, node.origin));
}

// Folds until it is done, or has made as much as a pass may. It returns whether it is done.
bool fold_some_constants(Graph& graph, std::vector<FiredRewrite>& fired) {
  const Fidelity fidelity = graph.is_model ? Fidelity::close : Fidelity::exact;
  const std::unordered_set<Tensor> kept_narrow = find_kept_narrow(graph);
  std::vector<Rewrite> folds = {{11, "fold-constant-layout", fold_constant_layout},
                                {11, "fold-constant-layout", fold_constant_move},
                                {11, "fold-constant-map", [&](Rewriter& rewriter, const Node& node) {
                                   return fold_constant_map(rewriter, node, fidelity,
                                                            !kept_narrow.contains(rewriter.original()));
                                 }}};
  if (graph.is_model) folds.push_back({15, "fold-scale-into-weights", fold_scale_into_weights});
  // Every constant that a fold makes passes through the rules, and so does each that was there before.
  std::unordered_set<const std::string*> seen;
  for (const Tensor node : graph.live_nodes()) {
    if (const auto* constant = node->as<node::Constant>()) seen.insert(constant->bytes.get());
  }
  std::int64_t made = 0;
  std::vector<Rewrite> rules = {{0, "count-bytes", [&](Rewriter&, const Node& node) -> Tensor {
                                   const auto* constant = node.as<node::Constant>();
                                   if (constant && seen.insert(constant->bytes.get()).second)
                                     made += std::ssize(*constant->bytes);
                                   return nullptr;
                                 }}};
  for (const Rewrite& fold : folds) {
    rules.push_back({fold.number, fold.name, [&](Rewriter& rewriter, const Node& node) {
                       return made > kMostBytesInPass ? nullptr : fold.apply(rewriter, node);
                     }});
  }
  for (const FiredRewrite& rewrite : Rewriter(graph, rules).run()) fired.push_back(rewrite);
  graph.release_dead_constants();
  return made <= kMostBytesInPass;
}

}  // namespace

std::vector<FiredRewrite> fold_constants(Graph& graph) {
  std::vector<FiredRewrite> fired;
  graph.release_dead_constants();
  const std::int64_t most_bytes = kMostGrowth * stored_bytes(graph) + kMostBytesInPass;
  for (int pass = 0; pass < kMostPasses && stored_bytes(graph) <= most_bytes; ++pass) {
    if (fold_some_constants(graph, fired)) break;
  }
  std::erase_if(graph.checks, [&](const Check& check) {
    const Scalar truth = check.elements ? fill_value(graph.scalars, check.elements) : nullptr;
    return truth == graph.scalars.truth(true);
  });
  const Rewrite gather = {14, "gather-before-map", gather_before_map};
  for (const FiredRewrite& rewrite : Rewriter(graph, {&gather, 1}).run()) fired.push_back(rewrite);
  return fired;
}

}  // namespace tilewright::gen
