#include "program/onnx/operators/broadcast.h"

#include <fmt/core.h>

#include <algorithm>

namespace tilewright::gen::onnx {
namespace {

// Whether `extent` is min(whole, c), for a constant c > 1.
bool is_capped(Scalar extent, Scalar whole) {
  if (extent->op != ScalarOp::minsi || std::ranges::count(extent->operands, whole) != 1) return false;
  const Scalar cap = extent->operands[extent->operands[0] == whole ? 1 : 0];
  return cap->is_constant() && cap->value > 1;
}

Expr stretched_extent(Expr a, Scalar b) { return select(equal(a, 1), b, a); }

// Whether `extent` came from broadcasting `other` already.
bool has_met(Call& c, Scalar extent, Scalar other) {
  while (extent->op == ScalarOp::select &&
         extent == stretched_extent(c.expr(extent->operands[2]), extent->operands[1])) {
    if (extent->operands[1] == other || extent->operands[2] == other) return true;
    extent = extent->operands[2];
  }
  return false;
}

bool is_statically_broadcast(const Shape& shape, const Shape& to) {
  return shape.size() < to.size() || !std::equal(
                                         to.rbegin(), to.rend(), shape.rbegin(),
                                         [](Scalar wide, Scalar own) { return !own->is(1) || wide->is(1); });
}

Operand map_stretched(Call& c, const Shape& shape, const std::vector<Operand>& operands,
                      const std::function<Expr(const Exprs&)>& formula) {
  Operand result;
  std::vector<Read> reads;
  for (const Operand& operand : operands) {
    reads.push_back(stretch(c, operand, shape));
    result.is_product |= operand.is_product && operand.tensor->shape == shape;
  }
  result.tensor = c.map(shape, reads, [&](const Exprs& elements) {
    const Expr value = formula(elements);
    result.is_unsigned = value.is_unsigned();
    return value;
  });
  return result;
}

}  // namespace

Scalar common_extent(Call& c, Scalar a, Scalar b) {
  if (a == b || b->is(1) || is_capped(b, a) || has_met(c, a, b)) return a;
  if (a->is(1) || is_capped(a, b) || has_met(c, b, a)) return b;
  if (!a->is_constant() && b->is_constant()) return b;
  return stretched_extent(c.expr(a), b);
}

Shape common_shape(Call& c, Shape a, Shape b) {
  const std::size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), c.size(1));
  b.insert(b.begin(), rank - b.size(), c.size(1));
  for (std::size_t d = 0; d < rank; ++d) a[d] = common_extent(c, a[d], b[d]);
  return a;
}

Read stretch(Call& c, const Operand& source, const IndexingMap& map, const Shape& loops) {
  const Shape& own = source.tensor->shape;
  const Shape wanted = pick(loops, map);
  Dims kept;
  Shape strides;
  for (const int d : identity_dims(own.size())) {
    if (own[d]->is(1) && !wanted[d]->is(1)) continue;
    kept.push_back(d);
    const bool may_stretch = own[d] != wanted[d] && !is_capped(own[d], wanted[d]);
    const Expr stretches = may_stretch ? equal(c.expr(own[d]), 1) : c.zero({Element::i1});
    strides.push_back(select(stretches, 0, c.size(1)));
    if (own[d] == wanted[d]) continue;
    const std::string list = shape_placeholder(own.size());
    c.require(stretches | equal(c.expr(own[d]), wanted[d]),
              fmt::format("{} cannot be broadcast to {}", list, list), concatenate({own, wanted}));
  }
  Tensor tensor = c.reshape(source.tensor, pick(own, kept));
  if (!is_static(strides)) {
    tensor =
        c.b.slice(c.site, tensor,
                  {Shape(kept.size(), c.size(0)), pick(wanted, kept), strides, identity_dims(kept.size())});
  }
  return {tensor, pick(map, kept), source.is_unsigned};
}

Read stretch(Call& c, const Operand& source, const Shape& shape) {
  const std::size_t rank = source.tensor->rank();
  if (rank > shape.size())
    c.fail(fmt::format("a tensor of rank {} cannot be broadcast to rank {}", rank, shape.size()));
  return stretch(c, source, dims_between(shape.size() - rank, shape.size()), shape);
}

Operand elementwise(Call& c, const std::vector<Operand>& operands,
                    const std::function<Expr(const Exprs&)>& formula) {
  Shape shape;
  for (const Operand& operand : operands) shape = common_shape(c, shape, operand.tensor->shape);
  for (const Operand& product : operands) {
    const Shape& own = product.tensor->shape;
    const auto yields = [&](const Operand& other) {
      return &other == &product || is_statically_broadcast(other.tensor->shape, own);
    };
    if (!product.is_product || own.size() != shape.size() || !std::ranges::all_of(operands, yields)) continue;
    for (std::size_t d = 0; d < own.size(); ++d) {
      if (!own[d]->is(1) && !shape[d]->is_constant()) shape[d] = own[d];
    }
    break;
  }
  return map_stretched(c, shape, operands, formula);
}

Operand elementwise_onto(Call& c, const std::vector<Operand>& operands,
                         const std::function<Expr(const Exprs&)>& formula) {
  return map_stretched(c, operands[0].tensor->shape, operands, formula);
}

}  // namespace tilewright::gen::onnx
