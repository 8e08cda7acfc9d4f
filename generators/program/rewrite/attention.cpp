// Rewrite 18, for attention. It keeps the batch and the heads apart, so that nothing stands between its
// steps. It also moves the scaling and softmax's division to where they cost the least, which changes how the
// results round, and so is only for models.
#include <algorithm>
#include <cmath>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/limits.h"
#include "program/rewrite/producers.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// A float contraction whose sums start from zero.
const node::Contraction* plain_product(ScalarPool& scalars, const Node& node) {
  const auto* op = node.as<node::Contraction>();
  if (!op || op->rule >= 0 || node.type != Element::f32) return nullptr;
  const Scalar start = fill_value(scalars, node.inputs[2]);
  return start && start->is(0) ? op : nullptr;
}

bool is_nan_test_of(Scalar condition, Scalar value) {
  const auto predicate = static_cast<FloatPredicate>(condition->value);
  return condition->op == ScalarOp::cmpf &&
         (predicate == FloatPredicate::uno || predicate == FloatPredicate::une) &&
         condition->operands == std::vector{value, value};
}

// The extents that a reshape merges into its first dimension, if it changes no other.
Shape merged_into_first(const Node& node) {
  if (!collapses(node) || node.rank() < 2) return {};
  const Dims& first = node.as<node::Reshape>()->groups[0];
  const Shape parts = pick(node.inputs[0]->shape, first);
  return first.size() + node.rank() - 1 == node.inputs[0]->rank() ? parts : Shape();
}

// Whether a tensor is a product over several batch loops, or a few maps after one.
bool is_like_scores(Tensor tensor, int depth = 4) {
  if (const auto* product = tensor->as<node::Contraction>()) return roles_of(*product).batch.size() > 1;
  return tensor->as<node::Map>() && depth > 0 && std::ranges::any_of(tensor->inputs, [&](Tensor input) {
           return input->rank() == tensor->rank() && is_like_scores(input, depth - 1);
         });
}

// The node with `parts` in place of the loop of its first dimension.
Tensor with_first_loop_split(Rewriter& rewriter, const Node& node, const Shape& parts) {
  ScalarPool& s = rewriter.scalars();

  const int loop = loops_of_result(node)[0];
  const auto split_map = [&](const IndexingMap& map) {
    IndexingMap finer;
    for (const int each : map) {
      for (int part = 0; part < (each == loop ? std::ssize(parts) : 1); ++part)
        finer.push_back(each + (each > loop ? static_cast<int>(parts.size()) - 1 : part));
    }
    return finer;
  };
  const auto split_shape = [&](const Shape& shape, const IndexingMap& map) {
    Shape finer;
    for (std::size_t d = 0; d < map.size(); ++d)
      finer = concatenate({finer, map[d] == loop ? parts : Shape{shape[d]}});
    return finer;
  };
  Node split = node;
  split.shape = split_shape(node.shape, loops_of_result(node));
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor input = node.inputs[i];
    const Shape shape = split_shape(input->shape, loops_of_input(node, i));
    const Scalar value = fill_value(s, input);
    split.inputs[i] = value ? rewriter.add(make_fill(value, shape, input->origin))
                            : in_shape(rewriter, input, shape, node.origin);
  }
  std::visit(
      [&](auto& op) {
        if constexpr (requires { op.maps; }) std::ranges::transform(op.maps, op.maps.begin(), split_map);
        if constexpr (requires { op.loops; })
          op.loops = split_shape(op.loops, identity_dims(op.loops.size()));
        if constexpr (requires { op.written_loops; }) op.written_loops.clear();
      },
      split.op);
  return in_shape(rewriter, rewriter.add(std::move(split)), node.shape, node.origin);
}

}  // namespace

// torch-mlir and older exporters merge the batch with the heads for each product, which copies the queries,
// the keys and the values, and part them again to add the mask.
Tensor split_heads(Rewriter& rewriter, const Node& node) {
  const auto* product = node.as<node::Contraction>();
  const bool is_batched = product && product->rule < 0 && node.rank() > 0 &&
                          position_of(roles_of(*product).batch, product->maps[2][0]) >= 0;
  const bool is_layer = node.as<node::Reduce>() || (node.as<node::Map>() && !is_plain_copy(node));
  if ((!is_batched && !is_layer) || node.rank() == 0 ||
      std::ranges::any_of(element_scalars(node), &ScalarNode::uses_index))
    return nullptr;
  const auto* reduce = node.as<node::Reduce>();
  const std::size_t loops = product ? product->loops.size() : reduce ? reduce->loops.size() : node.rank();
  for (std::size_t i = 0; i < (product ? 1 : node.inputs.size()); ++i) {
    const Node& input = *node.inputs[i];
    const Shape parts = merged_into_first(input);
    const bool has_room = std::max(loops, input.rank()) + parts.size() <= kMaxTensorRank;
    if (!parts.empty() && has_room && loops_of_input(node, i)[0] == loops_of_result(node)[0] &&
        (product || is_like_scores(input.inputs[0])))
      return with_first_loop_split(rewriter, node, parts);
  }
  return nullptr;
}

// (c * q) (d * k) is cd * (q k). The keys of a cached step would otherwise be copied only to be scaled.
Tensor scale_after_product(Rewriter& rewriter, const Node& node) {
  ScalarPool& s = rewriter.scalars();
  if (!plain_product(s, node) || is_held(node.inputs[1])) return nullptr;
  Node product = node;
  std::vector<IndexingMap>& maps = std::get<node::Contraction>(product.op).maps;
  double factor = 1;
  for (const int side : {0, 1}) {
    const Tensor operand = node.inputs[side];
    if (operand->type != node.type || !rewriter.has_one_use(operand)) continue;
    const auto [inputs, body] =
        expression_of(rewriter, {operand, maps[side]}, [&](const Node& map) { return &map == operand; });
    if (body->op != ScalarOp::mulf || inputs.size() != 1 || inputs[0].map.size() != operand->rank()) continue;
    const int constant = body->operands[0]->is_constant() ? 0 : 1;
    if (!body->operands[constant]->is_constant() || body->operands[1 - constant]->op != ScalarOp::input)
      continue;
    const double value = decode_float(detail::zero_extend(body->operands[constant]->value, 32), node.type);
    // A far smaller or larger one may be there to keep the sums in range.
    if (!(std::abs(value) >= 0x1p-10 && std::abs(value) <= 0x1p10)) continue;
    factor *= value;
    product.inputs[side] = inputs[0].tensor;
    maps[side] = inputs[0].map;
  }
  if (product.inputs == node.inputs) return nullptr;
  const Scalar body = s.mul(s.input(0, node.type), s.constant(node.type, encode_float(factor, node.type)));
  return rewriter.add({node::Map{{identity_dims(node.rank())}, body},
                       node.type,
                       node.shape,
                       {rewriter.add(product)},
                       {node.origin.at}});
}

// (e / sum(e)) v is (e v) / sum(e), which has far fewer elements to divide. PyTorch also makes the weights 0
// where they are NaN, for rows that are masked whole. As e is from 0 to 1, those are the rows whose sum is
// NaN.
Tensor divide_after_product(Rewriter& rewriter, const Node& node) {
  ScalarPool& s = rewriter.scalars();
  const node::Contraction* op = plain_product(s, node);
  const Tensor weights = op ? node.inputs[0] : nullptr;
  const auto* map = op ? weights->as<node::Map>() : nullptr;
  if (!map || weights->type != node.type || weights->inputs.size() != 2 || !rewriter.has_one_use(weights))
    return nullptr;
  const std::vector<Scalar>& parts = map->body->operands;
  const bool clears_nan =
      map->body->op == ScalarOp::select && parts[1]->is(0) && is_nan_test_of(parts[0], parts[2]);
  const Scalar quotient = clears_nan ? parts[2] : map->body;
  const auto is_input = [](Scalar part) { return part->op == ScalarOp::input; };
  if (quotient->op != ScalarOp::divf || !std::ranges::all_of(quotient->operands, is_input)) return nullptr;
  const std::int64_t top = quotient->operands[0]->value;
  const std::int64_t bottom = quotient->operands[1]->value;
  const Tensor powers = weights->inputs[top];
  const Tensor sums = weights->inputs[bottom];
  const auto* exponential = powers->as<node::Map>();
  if (!exponential || exponential->body->op != ScalarOp::exp || exponential->body->value != kQuick ||
      !sums->as<node::Reduce>() || sums->inputs[0] != powers)
    return nullptr;
  IndexingMap rows = pick(op->maps[0], map->maps[bottom]);
  for (int& loop : rows) loop = position_of(op->maps[2], loop);
  if (position_of(rows, -1) >= 0) return nullptr;

  Node product = node;
  product.inputs[0] = powers;
  std::get<node::Contraction>(product.op).maps[0] = pick(op->maps[0], map->maps[top]);
  const Scalar zero = s.constant(node.type, 0);
  const Scalar sum = s.input(1, node.type);
  // With no keys, the sum is 0 and so is the result.
  const FloatPredicate is_void = clears_nan ? FloatPredicate::ueq : FloatPredicate::oeq;
  const Scalar body =
      s.select(s.make({ScalarOp::cmpf, Element::i1, static_cast<int>(is_void), nullptr, {sum, zero}}), zero,
               s.binary(ScalarOp::divf, s.input(0, node.type), sum));
  return rewriter.add({node::Map{{identity_dims(node.rank()), rows}, body},
                       node.type,
                       node.shape,
                       {rewriter.add(product), sums},
                       {node.origin.at}});
}

}  // namespace tilewright::gen
