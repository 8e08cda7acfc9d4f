// Rewrites 1 to 5.
#include <algorithm>

#include "program/graph/patterns.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

bool all_zero(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](Scalar size) { return size->is(0); });
}

// A pad that rewrites may remove.
const node::Pad* foldable_pad(const Node& node) {
  const auto* pad = node.as<node::Pad>();
  return pad && !pad->nofold ? pad : nullptr;
}

}  // namespace

Tensor fold_needless_pad(Rewriter&, const Node& node) {
  const node::Pad* pad = foldable_pad(node);
  if (!pad) return nullptr;
  const Tensor source = node.inputs[0];
  return (all_zero(pad->low) && all_zero(pad->high)) || node.shape == source->shape ? source : nullptr;
}

// Import has folded constant amounts, and dropped the casts that only forget extents. That leaves a cast
// that knows more than the operation before it.
Tensor fold_cast(Rewriter& rewriter, const Node& node) {
  if (!node.as<node::Cast>()) return nullptr;
  const Tensor source = node.inputs[0];
  Node sharper = *source;
  sharper.shape = sharpest(source->shape, node.shape);
  if (sharper.shape == source->shape) return source;
  const bool is_free =
      source->as<node::Cast>() || source->as<node::Empty>() || fill_value(rewriter.scalars(), source);
  const bool takes_any_type =
      source->as<node::Pad>() || source->as<node::Pack>() || source->as<node::Unpack>();
  // With other readers the operation would run twice.
  return is_free || (takes_any_type && rewriter.has_one_use(source)) ? rewriter.add(sharper) : nullptr;
}

Tensor fold_padded_fill(Rewriter& rewriter, const Node& node) {
  const node::Pad* pad = foldable_pad(node);
  const auto* pack = node.as<node::Pack>();
  if (!pad && !pack && !node.as<node::Unpack>()) return nullptr;
  const Scalar value = fill_value(rewriter.scalars(), node.inputs[0]);
  if (!value || (pad && pad->value != value)) return nullptr;
  if (pack && pack->padding != value && !padding_is_unseen(node)) return nullptr;
  return rewriter.add(make_fill(value, node.shape, node.origin));
}

Tensor fold_pad_of_empty(Rewriter& rewriter, const Node& node) {
  const auto* pad = node.as<node::Pad>();
  if (!pad || !is_statically_empty(node.inputs[0]->shape)) return nullptr;
  return rewriter.add(make_fill(pad->value, node.shape, node.origin));
}

Tensor merge_pads(Rewriter& rewriter, const Node& node) {
  const node::Pad* outer = foldable_pad(node);
  const node::Pad* inner = outer ? foldable_pad(*node.inputs[0]) : nullptr;
  if (!inner || inner->value != outer->value || outer->value->varies()) return nullptr;
  node::Pad merged = *outer;
  for (std::size_t d = 0; d < node.rank(); ++d) {
    merged.low[d] = rewriter.scalars().add(inner->low[d], outer->low[d]);
    merged.high[d] = rewriter.scalars().add(inner->high[d], outer->high[d]);
  }
  return rewriter.add({merged, node.type, node.shape, node.inputs[0]->inputs, node.origin});
}

}  // namespace tilewright::gen
