// Rewrite 11, for constants that the program holds: the stock library moves their bytes now. Lowering does
// the other half, and gives the same operations on weights to the prepare call.
#include "contract/shape_rules.h"
#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// A fold may grow a constant by this much beyond doubling it. More padding than that is made at run time.
constexpr std::int64_t kMostAddedBytes = std::int64_t{16} << 20;

const detail::MoveTable& table_for(Element type) {
  const int bytes = bytes_of(type);
  if (bytes <= 2) return bytes == 1 ? detail::move_table<1>() : detail::move_table<2>();
  return bytes == 4 ? detail::move_table<4>() : detail::move_table<8>();
}

// Null for a node that is not one of these, or whose operands are not all constants.
std::function<Status(const detail::Strided&, const detail::Strided&)> mover_of(const Node& node) {
  using detail::Strided;
  const detail::MoveTable* table = &table_for(node.type);
  const auto bits_of_value = [](Scalar value) {
    return detail::zero_extend(value->value, bits_of(value->type));
  };
  if (const std::optional<Dims> permutation = transpose_permutation(node)) {
    return [=](const Strided& from, const Strided& to) {
      return detail::transpose(*table, from, to, widened(*permutation), {});
    };
  }
  if (const auto* pad = node.as<node::Pad>()) {
    if (pad->nofold || !pad->value->is_constant() || !is_static(pad->low) || !is_static(pad->high))
      return nullptr;
    return [=](const Strided& from, const Strided& to) {
      const std::uint64_t bits = bits_of_value(pad->value);
      return detail::pad(*table, from, to, static_extents(pad->low), static_extents(pad->high), &bits, {});
    };
  }
  const auto* pack = node.as<node::Pack>();
  const auto* unpack = node.as<node::Unpack>();
  if (!unpack && (!pack || (pack->padding && !pack->padding->is_constant()))) return nullptr;
  return [=](const Strided& from, const Strided& to) {
    const Tiling& tiling = pack ? pack->tiling : unpack->tiling;
    const std::vector<std::int64_t> positions = widened(tiling.inner_dims_pos);
    const std::vector<std::int64_t> permutation = widened(tiling.outer_dims_perm);
    const detail::TilingLists lists = {positions, (pack ? to : from).shape.last(positions.size()),
                                       permutation};
    if (unpack) return detail::unpack(*table, from, to, lists, {});
    const std::uint64_t bits = pack->padding ? bits_of_value(pack->padding) : 0;
    return detail::pack(*table, from, to, lists, pack->padding ? &bits : nullptr, {});
  };
}

}  // namespace

std::optional<Node> folded_constant(const Node& node) {
  const auto* constant = node.inputs.size() == 1 ? node.inputs[0]->as<node::Constant>() : nullptr;
  if (!constant || constant->is_splat || !is_static(node.shape)) return std::nullopt;
  const std::vector<std::int64_t> from = static_extents(node.inputs[0]->shape);
  const std::vector<std::int64_t> to = static_extents(node.shape);
  std::int64_t size = bytes_of(node.type);
  for (const std::int64_t extent : to) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size)) return std::nullopt;
  }
  if ((node.as<node::Reshape>() || is_whole_slice(node)) && size == std::ssize(*constant->bytes))
    return Node{*constant, node.type, node.shape, {}, node.origin};
  const auto move = mover_of(node);
  if (!move || size > 2 * std::ssize(*constant->bytes) + kMostAddedBytes) return std::nullopt;
  auto bytes = std::make_shared<std::string>(size, '\0');
  // A refusal means that one of the graph's checks is going to fail.
  if (!move({constant->bytes->data(), from, {}}, {bytes->data(), to, {}}).ok()) return std::nullopt;
  return Node{node::Constant{std::move(bytes)}, node.type, node.shape, {}, node.origin};
}

Tensor fold_constant_layout(Rewriter& rewriter, const Node& node) {
  std::optional<Node> folded = folded_constant(node);
  return folded ? rewriter.add(std::move(*folded)) : nullptr;
}

}  // namespace tilewright::gen
