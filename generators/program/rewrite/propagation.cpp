// Rewrite 10: an unpack moves down through the map after it, and a pack up through the map before it.
//
// Either way the map then runs on packed tensors, so it also computes the padding, from whatever is there.
// That is harmless only because the unpack drops it, or because the pack's padding is never seen. A later
// pack that must write its own padding does not cancel with the unpack (rewrite 7).
#include <algorithm>

#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// The part of a map's tiling that falls on one of its inputs.
struct InputLayout {
  Tiling tiling;
  IndexingMap map;  // from the packed input to the packed map's dimensions
};

InputLayout layout_of_input(const Tiling& tiling, const IndexingMap& map) {
  InputLayout layout;
  int packed_dim = 0;
  const auto follow = [&](const Dims& of_map, Dims& of_input) {
    for (const int loop : of_map) {
      if (const int dim = position_of(map, loop); dim >= 0) {
        of_input.push_back(dim);
        layout.map.push_back(packed_dim);
      }
      ++packed_dim;
    }
  };
  follow(tiling.outer_dims_perm, layout.tiling.outer_dims_perm);
  follow(tiling.inner_dims_pos, layout.tiling.inner_dims_pos);
  return layout;
}

// The tensor that `input` unpacks, if that has the wanted layout and shape already.
Tensor already_packed(Tensor input, const InputLayout& layout, const Shape& packed) {
  const auto* unpack = input->as<node::Unpack>();
  const bool matches =
      unpack && unpack->tiling == layout.tiling && input->inputs[0]->shape == pick(packed, layout.map);
  return matches ? input->inputs[0] : nullptr;
}

// Moving must not add a copy as large as the one that it saves.
bool is_worth_packing(Rewriter& rewriter, const Node& map, const Tiling& tiling, const Shape& packed) {
  const node::Map& op = *map.as<node::Map>();
  if (op.body->uses_index || may_fail(op.body)) return false;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    const Tensor input = map.inputs[i];
    const InputLayout layout = layout_of_input(tiling, op.maps[i]);
    if (layout.tiling.outer_dims_perm.size() != input->rank()) return false;  // a diagonal
    const bool is_cheap = input->rank() < map.rank() || input->as<node::Constant>() ||
                          fill_value(rewriter.scalars(), input) ||
                          (is_plain_copy(*input) && input->inputs[0]->rank() < input->rank());
    if (!is_cheap && !already_packed(input, layout, packed)) return false;
  }
  return true;
}

Tensor packed_map(Rewriter& rewriter, const Node& map, const Tiling& tiling, const Shape& packed) {
  node::Map op{{}, map.as<node::Map>()->body};
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    const Tensor input = map.inputs[i];
    const InputLayout layout = layout_of_input(tiling, map.as<node::Map>()->maps[i]);
    if (const Tensor source = already_packed(input, layout, packed)) {
      inputs.push_back(source);
      op.maps.push_back(layout.map);
    } else if (layout.tiling.inner_dims_pos.empty()) {
      inputs.push_back(input);
      op.maps.push_back(pick(layout.map, inverse(layout.tiling.outer_dims_perm)));
    } else {
      const node::Pack pack{layout.tiling, rewriter.scalars().constant(input->type, 0),
                            identity_dims(input->rank())};
      inputs.push_back(rewriter.add({pack, input->type, pick(packed, layout.map), {input}, {map.origin.at}}));
      op.maps.push_back(layout.map);
    }
  }
  return rewriter.add({op, map.type, packed, inputs, map.origin});
}

Tensor sink_unpack(Rewriter& rewriter, const Node& map) {
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    const Tensor input = map.inputs[i];
    const IndexingMap& indexing = map.as<node::Map>()->maps[i];
    const auto* unpack = input->as<node::Unpack>();
    if (!unpack || !is_permutation(indexing, map.rank()) || !rewriter.has_one_use(input)) continue;
    const Tiling tiling{pick(indexing, unpack->tiling.inner_dims_pos),
                        pick(indexing, unpack->tiling.outer_dims_perm)};
    const Shape& packed = input->inputs[0]->shape;
    if (!is_worth_packing(rewriter, map, tiling, packed)) continue;
    return rewriter.add({node::Unpack{tiling},
                         map.type,
                         map.shape,
                         {packed_map(rewriter, map, tiling, packed)},
                         {map.origin.at}});
  }
  return nullptr;
}

Tensor hoist_pack(Rewriter& rewriter, const Node& pack) {
  const Node& map = *pack.inputs[0];
  const Tiling& tiling = pack.as<node::Pack>()->tiling;
  if (!map.as<node::Map>() || map.inputs.empty() || !rewriter.has_one_use(&map) || !padding_is_unseen(pack) ||
      !is_worth_packing(rewriter, map, tiling, pack.shape)) {
    return nullptr;
  }
  return packed_map(rewriter, map, tiling, pack.shape);
}

}  // namespace

Tensor move_layout_through_map(Rewriter& rewriter, const Node& node) {
  if (node.as<node::Map>()) return sink_unpack(rewriter, node);
  return node.as<node::Pack>() ? hoist_pack(rewriter, node) : nullptr;
}

}  // namespace tilewright::gen
