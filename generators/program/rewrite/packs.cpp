// Rewrites 6 to 9.
#include <algorithm>

#include "contract/basics.h"
#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

// Whether `size` is known to reach into the last of the tiles along a tiled dimension.
bool needs_every_tile(const Tiling& tiling, const Shape& packed, int dim, Scalar size) {
  const int position = position_of(tiling.inner_dims_pos, dim);
  if (position < 0) return false;
  const Scalar tile = tiles_of(tiling, packed)[position];
  const Scalar outer = outer_extent(tiling, packed, dim);
  return is_static({size, tile, outer}) && tile->value > 0 &&
         detail::ceil_div(size->value, tile->value) == outer->value;
}

// The same tiling, when dimension d of the unpacked tensor becomes dimension renumbering[d].
Tiling renumber_unpacked(const Tiling& tiling, const Dims& renumbering) {
  return {pick(renumbering, tiling.inner_dims_pos), pick(renumbering, tiling.outer_dims_perm)};
}

// The tiling whose packed tensor is this one's, transposed. There is none if outer and tile dimensions mix.
std::optional<Tiling> transpose_packed(const Tiling& tiling, const Dims& permutation) {
  const int rank = static_cast<int>(tiling.outer_dims_perm.size());
  Tiling result;
  for (const int d : identity_dims(permutation.size())) {
    const int from = permutation[d];
    if ((d < rank) != (from < rank)) return std::nullopt;
    if (d < rank) result.outer_dims_perm.push_back(tiling.outer_dims_perm[from]);
    if (d >= rank) result.inner_dims_pos.push_back(tiling.inner_dims_pos[from - rank]);
  }
  return result;
}

Tensor fold_slice_into_unpack(Rewriter& rewriter, const Node& node, const node::Slice& slice) {
  const Tensor source = node.inputs[0];
  const auto* unpack = source->as<node::Unpack>();
  if (!unpack || node.rank() != source->rank()) return nullptr;
  for (const int d : identity_dims(node.rank())) {
    if (!slice.offsets[d]->is(0) || !slice.strides[d]->is(1)) return nullptr;
    if (node.shape[d] != source->shape[d] &&
        !needs_every_tile(unpack->tiling, source->inputs[0]->shape, d, node.shape[d])) {
      return nullptr;
    }
  }
  return rewriter.add({*unpack, node.type, node.shape, source->inputs, node.origin});
}

// pack(transpose(x)) and unpack(transpose(x))
Tensor fold_transpose_before(Rewriter& rewriter, const Node& node) {
  const Tensor transpose = node.inputs[0];
  const std::optional<Dims> permutation = transpose_permutation(*transpose);
  if (!permutation) return nullptr;
  Node folded = node;
  // The transpose may know extents that its source does not, and an unpack's tiles are among them.
  const Tensor source = transpose->inputs[0];
  const Shape shape = sharpest(source->shape, pick(transpose->shape, inverse(*permutation)));
  if (auto* pack = std::get_if<node::Pack>(&folded.op)) {
    pack->tiling = renumber_unpacked(pack->tiling, *permutation);
    pack->unread_padding = pick(*permutation, pack->unread_padding);
  } else if (const std::optional<Tiling> tiling =
                 transpose_packed(node.as<node::Unpack>()->tiling, inverse(*permutation))) {
    folded.op = node::Unpack{*tiling};
  } else {
    return nullptr;
  }
  folded.inputs = {shape == source->shape
                       ? source
                       : rewriter.add({node::Cast{}, node.type, shape, {source}, node.origin})};
  return rewriter.add(folded);
}

// transpose(pack(x)) and transpose(unpack(x))
Tensor fold_transpose_after(Rewriter& rewriter, const Node& node, const Dims& permutation) {
  Node folded = *node.inputs[0];
  if (!folded.as<node::Pack>() && !folded.as<node::Unpack>()) return nullptr;
  folded.shape = pick(folded.shape, permutation);
  if (auto* unpack = std::get_if<node::Unpack>(&folded.op)) {
    unpack->tiling = renumber_unpacked(unpack->tiling, inverse(permutation));
  } else if (const std::optional<Tiling> tiling =
                 transpose_packed(folded.as<node::Pack>()->tiling, permutation)) {
    std::get<node::Pack>(folded.op).tiling = *tiling;
  } else {
    return nullptr;
  }
  return rewriter.add(folded);
}

}  // namespace

Tensor drop_padding_value(Rewriter& rewriter, const Node& node) {
  const auto* pack = node.as<node::Pack>();
  if (!pack || !pack->padding || !adds_no_padding(node)) return nullptr;
  return rewriter.add({node::Pack{pack->tiling}, node.type, node.shape, node.inputs, node.origin});
}

Tensor cancel_pack_and_unpack(Rewriter&, const Node& node) {
  if (!node.as<node::Pack>() && !node.as<node::Unpack>()) return nullptr;
  const Tensor middle = node.inputs[0];
  const auto* pack = (node.as<node::Pack>() ? &node : middle)->as<node::Pack>();
  const auto* unpack = (node.as<node::Pack>() ? middle : &node)->as<node::Unpack>();
  if (!pack || !unpack || pack->tiling != unpack->tiling || node.shape != middle->inputs[0]->shape)
    return nullptr;
  // The unpack dropped whatever was in the padding, and the pack would write its own value there.
  return node.as<node::Pack>() && !padding_is_unseen(node) ? nullptr : middle->inputs[0];
}

Tensor fold_pad_into_pack(Rewriter& rewriter, const Node& node) {
  const auto* pack = node.as<node::Pack>();
  const auto* pad = pack ? node.inputs[0]->as<node::Pad>() : nullptr;
  if (!pad || pad->nofold || pad->value->varies() || (pack->padding && pack->padding != pad->value))
    return nullptr;
  const Tensor source = node.inputs[0]->inputs[0];
  node::Pack folded{pack->tiling, pad->value};
  for (const int d : identity_dims(source->rank())) {
    if (!pad->low[d]->is(0)) return nullptr;
    if (!pad->high[d]->is(0) && !needs_every_tile(pack->tiling, node.shape, d, source->shape[d]))
      return nullptr;
  }
  return rewriter.add({folded, node.type, node.shape, {source}, node.origin});
}

Tensor fold_slice_or_transpose(Rewriter& rewriter, const Node& node) {
  if (const auto* slice = node.as<node::Slice>()) return fold_slice_into_unpack(rewriter, node, *slice);
  if (node.as<node::Pack>() || node.as<node::Unpack>()) return fold_transpose_before(rewriter, node);
  const std::optional<Dims> permutation = transpose_permutation(node);
  return permutation ? fold_transpose_after(rewriter, node, *permutation) : nullptr;
}

}  // namespace tilewright::gen
