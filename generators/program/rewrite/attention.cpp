// Rewrite 18, which moves attention's scaling and its softmax's division to where they cost the least. That
// changes how the results round, so it is only for models.
#include <algorithm>
#include <cmath>

#include "program/graph/patterns.h"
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

}  // namespace

// (c * q) (d * k) is cd * (q k). The keys of a cached step would otherwise be copied only to be scaled.
Tensor scale_after_product(Rewriter& rewriter, const Node& node) {
  ScalarPool& s = rewriter.scalars();
  if (!plain_product(s, node) || node.inputs[1]->as<node::Constant>()) return nullptr;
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
