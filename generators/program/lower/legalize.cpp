#include "program/lower/legalize.h"

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// Merged maps stop growing here, which bounds the time that Halide takes over a kernel.
constexpr std::size_t kMostMergedOperations = 64;
constexpr std::size_t kMostMergedInputs = 12;
constexpr int kMostPasses = 5;

// Whether the indices are within a pad's source.
Scalar is_in_source(ScalarPool& scalars, const Node& pad) {
  Scalar inside = scalars.truth(true);
  for (const int d : identity_dims(pad.rank())) {
    const Scalar position = scalars.sub(scalars.index(d), pad.as<node::Pad>()->low[d]);
    inside = scalars.both(inside, scalars.compare(IntPredicate::ult, position, pad.inputs[0]->shape[d]));
  }
  return inside;
}

// An index along a loop of some extent is below that extent.
Scalar without_sure_bounds(ScalarPool& scalars, Scalar condition, const Shape& loops) {
  return scalars.transform(condition, &ScalarNode::uses_index, [&](Scalar part) {
    const bool is_bound = part->op == ScalarOp::cmpi && part->value == static_cast<int>(IntPredicate::ult) &&
                          part->operands[0]->op == ScalarOp::index;
    return is_bound && part->operands[1] == loops[part->operands[0]->value] ? scalars.truth(true) : part;
  });
}

// The condition at each position of the loops that it varies along. For a gather, those are the indices' own.
Node truths_of(Graph& graph, const Node& node, Scalar condition, const Shape& loops) {
  ScalarPool& scalars = graph.scalars;
  const auto* reduce = node.as<node::Reduce>();
  node::Map op = {{}, condition};
  std::vector<bool> varies(loops.size());
  const std::vector<bool> used = inputs_used_by(condition, node.inputs.size());
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i] && reduce && i >= reduce->maps.size())
      graph.fail(node.origin.at,
                 "a divisor or an index that depends on a reduction's accumulator is not supported");
    for (const int loop : op.maps.emplace_back(used[i] ? loops_of_input(node, i) : Dims()))
      varies[loop] = true;
  }
  for (const Scalar part : varying_parts(condition)) {
    if (part->op == ScalarOp::index) varies[part->value] = true;
  }
  Shape shape;
  Dims places;
  std::vector<Scalar> indices;
  Scalar has_no_iterations = scalars.truth(false);
  for (std::size_t loop = 0; loop < loops.size(); ++loop) {
    places.push_back(static_cast<int>(shape.size()));
    indices.push_back(scalars.index(shape.size()));
    if (varies[loop]) shape.push_back(loops[loop]);
    if (!varies[loop])
      has_no_iterations = scalars.either(has_no_iterations, scalars.equal(loops[loop], scalars.size(0)));
  }
  for (IndexingMap& map : op.maps) map = pick(places, map);
  op.body = scalars.either(has_no_iterations, scalars.substitute(condition, {}, indices));
  return make_map(scalars, node.inputs, op, shape, {node.origin.at});
}

void guard_node(Graph& graph, const Node& node, Scalar body) {
  ScalarPool& scalars = graph.scalars;
  const Shape& loops = node.as<node::Reduce>() ? node.as<node::Reduce>()->loops : node.shape;
  Scalar conditions[2] = {scalars.truth(true), scalars.truth(true)};  // of extracts, and of divisions
  for (const Scalar part : varying_parts(body)) {
    const Scalar condition = precondition(scalars, part);
    if (condition && condition->varies())
      conditions[is_division(part->op)] = scalars.both(conditions[is_division(part->op)], condition);
  }
  for (const int kind : {0, 1}) {
    Scalar condition = without_sure_bounds(scalars, conditions[kind], loops);
    if (condition->is_constant()) continue;
    if (node.as<node::Pad>()) condition = scalars.either(is_in_source(scalars, node), condition);
    graph.checks.push_back(
        {.kind = Check::Kind::condition,
         .at = node.origin.at,
         .message = precondition_message(graph, kind == 0 ? ScalarOp::extract : ScalarOp::divsi),
         .elements = graph.add(truths_of(graph, node, condition, loops))});
  }
}

Element element_for(ElementType type) { return type == ElementType::u8 ? Element::i8 : element_of(type); }

Tensor convert_contraction(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || node.inputs[1]->as<node::Blocks>()) return nullptr;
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

// A tile kernel needs columns that share their lhs. A depthwise convolution has none, and neither has a batch
// of dot products, such as a sum of squares for each row.
Tensor contraction_as_reduction(Rewriter& rewriter, const Node& node, Rules& rules) {
  const auto* op = node.as<node::Contraction>();
  if (!op || op->rule >= 0) return nullptr;
  const LoopRoles roles = roles_of(*op);
  const auto is_short = [&](const Dims& loops) { return long_dims(pick(op->loops, loops)).empty(); };
  const bool is_dots = is_short(roles.m) && !is_short(roles.batch) && node.inputs[0] == node.inputs[1];
  if (!is_short(roles.n) || (!node.inputs[0]->as<node::Windows>() && !is_dots) ||
      !rules.candidates(node, {}).empty())
    return nullptr;
  ScalarPool& s = rewriter.scalars();
  Dims order = op->maps[2];
  order.insert(order.end(), roles.k.begin(), roles.k.end());
  const Scalar lhs = s.convert(s.input(0, node.inputs[0]->type), node.type, op->lhs_unsigned);
  const Scalar rhs = s.convert(s.input(1, node.inputs[1]->type), node.type, op->rhs_unsigned);
  const Scalar sum = s.input(2, node.type);
  const Scalar body =
      is_float(node.type) ? s.quick(ScalarOp::fma, {lhs, rhs, sum}) : s.add(sum, s.mul(lhs, rhs));
  const node::Reduce reduce = {
      {pick(inverse(order), op->maps[0]), pick(inverse(order), op->maps[1])}, pick(op->loops, order), {body}};
  return rewriter.add(make_reduce(s, node.inputs, reduce, node.origin));
}

// Whether each reader of a map may as well compute it: it is a few additions and multiplications of one whole
// tensor, which the readers load in its place. A layer's bias is not, since it is free inside the layer.
bool is_cheaper_than_a_pass(const Node& node) {
  using enum ScalarOp;
  const node::Map& map = *node.as<node::Map>();
  int operations = 0;
  for (const Scalar part : varying_parts(map.body)) {
    if (part->op == input) continue;
    if (part->op != addf && part->op != subf && part->op != mulf &&
        (part->op != divf || part->operands[1]->varies()))
      return false;
    ++operations;
  }
  int whole_inputs = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Node& source = *node.inputs[i];
    if (long_dims(source.shape).size() < long_dims(node.shape).size()) continue;
    const auto* product = source.as<node::Contraction>();
    if (source.as<node::Reduce>() ||
        (product && (source.inputs[1]->as<node::Constant>() || roles_of(*product).batch.empty())))
      return false;
    ++whole_inputs;
  }
  return operations <= 2 && whole_inputs == 1 && node.type == Element::f32;
}

enum class Merging : std::uint8_t { copies, private_maps, cheap_maps };

// Merges into a map or a reduction each input that costs nothing to compute again, or that it alone reads,
// once per element.
Tensor merge_maps(Rewriter& rewriter, const Node& node, const Rules& rules, Merging what) {
  const auto* map = node.as<node::Map>();
  const auto* reduce = node.as<node::Reduce>();
  if (map ? rules.find(node) != nullptr : !reduce) return nullptr;
  ScalarPool& scalars = rewriter.scalars();
  const std::vector<IndexingMap>& own_maps = map ? map->maps : reduce->maps;
  const std::vector<Scalar> own_bodies = element_scalars(node);
  const std::size_t loops = map ? node.rank() : reduce->loops.size();
  std::vector<Tensor> inputs(node.inputs.begin(), node.inputs.begin() + std::ssize(own_maps));
  std::vector<IndexingMap> maps = own_maps;
  std::vector<Scalar> elements;
  std::size_t operations = post_order(own_bodies, std::not_fn(&ScalarNode::varies)).size();
  for (std::size_t i = 0; i < own_maps.size(); ++i) {
    const Tensor input = node.inputs[i];
    const auto* producer = input->as<node::Map>();
    elements.push_back(scalars.input(i, input->type));
    if (producer && rules.find(*input)) continue;
    if (const Scalar value = value_everywhere(scalars, input)) {
      elements.back() = value;
      continue;
    }
    if (!producer) continue;
    const std::size_t added = varying_parts(producer->body).size();
    const bool is_free =
        what == Merging::cheap_maps ? is_cheaper_than_a_pass(*input) : rewriter.has_one_use(input);
    const bool runs_once = what != Merging::copies && is_free && is_permutation(own_maps[i], loops);
    // A transpose moves faster than a kernel that gathers, so one that ends a chain stays a transpose.
    const bool is_unstored = what == Merging::cheap_maps && is_mask(*input);
    const bool is_worthwhile = is_plain_copy(*input) || ((runs_once || is_unstored) && !is_plain_copy(node));
    if (!is_worthwhile || operations + added > kMostMergedOperations ||
        inputs.size() + input->inputs.size() > kMostMergedInputs)
      continue;
    operations += added;
    std::vector<Scalar> operands;
    for (std::size_t j = 0; j < input->inputs.size(); ++j) {
      operands.push_back(scalars.input(inputs.size(), input->inputs[j]->type));
      inputs.push_back(input->inputs[j]);
      maps.push_back(pick(own_maps[i], producer->maps[j]));
    }
    std::vector<Scalar> indices;
    for (const int dim : own_maps[i]) indices.push_back(scalars.index(dim));
    elements.back() = scalars.substitute(producer->body, operands, indices);
  }
  for (const Tensor start : std::span(node.inputs).subspan(own_maps.size())) {
    elements.push_back(scalars.input(inputs.size(), start->type));
    inputs.push_back(start);
  }
  std::vector<Scalar> bodies;
  for (const Scalar body : own_bodies) bodies.push_back(scalars.substitute(body, elements));
  if (bodies == own_bodies) return nullptr;
  return rewriter.add(
      map ? make_map(scalars, inputs, {maps, bodies[0], map->written_loops}, node.shape, node.origin)
          : make_reduce(scalars, inputs, {maps, reduce->loops, bodies}, node.origin));
}

// Other programs are small enough for their authors to choose the layouts, and keep them as they are written.
bool is_network(const Graph& graph) {
  return graph.is_model || std::ranges::any_of(graph.live_nodes(), [](Tensor node) {
           return node->as<node::Reduce>() || node->as<node::Windows>();
         });
}

}  // namespace

void guard_loops(Graph& graph) {
  for (const Tensor node : graph.live_nodes()) {
    for (const Scalar body : element_scalars(*node)) {
      if (may_fail(body)) guard_node(graph, *node, body);
    }
  }
}

std::vector<FiredRewrite> legalize(Graph& graph, Rules& rules) {
  const auto merging = [&](Merging what) {
    return Rewrite{0, "merge-maps", [&rules, what](Rewriter& rewriter, const Node& node) {
                     return merge_maps(rewriter, node, rules, what);
                   }};
  };
  std::vector<Rewrite> arithmetic = {
      {0, "convert-contraction", convert_contraction},
      {0, "split-indexed-pad", split_indexed_pad},
      {0, "contraction-as-reduction",
       [&](Rewriter& rewriter, const Node& node) { return contraction_as_reduction(rewriter, node, rules); }},
      merging(Merging::private_maps)};
  if (!is_network(graph)) return Rewriter(graph, arithmetic).run();

  // A map that has a rule keeps the loops that the rule was written for.
  const auto unless_ruled = [&](auto apply) {
    return [&rules, apply](Rewriter& rewriter, const Node& node) {
      return node.as<node::Map>() && rules.find(node) ? nullptr : apply(rewriter, node);
    };
  };
  const Rewrite views[] = {merging(Merging::copies),
                           {0, "simplify-views", simplify_views},
                           {18, "split-heads", unless_ruled(split_heads)},
                           {17, "move-layout-through-layer", unless_ruled(move_layout_through_layer)}};
  std::vector<FiredRewrite> fired;
  const auto run = [&](std::span<const Rewrite> rewrites) {
    std::ranges::copy(Rewriter(graph, rewrites).run(), std::back_inserter(fired));
  };
  if (graph.is_model) {
    run(std::array{Rewrite{18, "scale-after-product", scale_after_product}});
    arithmetic.push_back({18, "divide-after-product", divide_after_product});
  }
  // Readers are counted as a pass begins. A view hides some of them, so views go in a pass of their own. And
  // a tensor that several maps read may have one reader once those are merged, and can then be merged in
  // turn.
  std::size_t count = SIZE_MAX;
  for (int pass = 0; pass < kMostPasses && count != graph.live_nodes().size(); ++pass) {
    count = graph.live_nodes().size();
    run(views);
    run(arithmetic);
  }
  run(std::array{Rewrite{0, "reshape-mask", reshape_mask}, merging(Merging::cheap_maps)});
  if (graph.is_model) run(std::array{Rewrite{16, "approximate-functions", approximate_functions}});
  return fired;
}

}  // namespace tilewright::gen
