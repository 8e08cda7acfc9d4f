// The rewrites. docs/programs.md says when each applies.
#pragma once

#include "program/rewrite/rewriter.h"

namespace tilewright::gen {

// pads.cpp
Tensor fold_needless_pad(Rewriter& rewriter, const Node& node);
Tensor fold_cast(Rewriter& rewriter, const Node& node);
Tensor fold_padded_fill(Rewriter& rewriter, const Node& node);
Tensor fold_pad_of_empty(Rewriter& rewriter, const Node& node);
Tensor merge_pads(Rewriter& rewriter, const Node& node);

// packs.cpp
Tensor drop_padding_value(Rewriter& rewriter, const Node& node);
Tensor cancel_pack_and_unpack(Rewriter& rewriter, const Node& node);
Tensor fold_pad_into_pack(Rewriter& rewriter, const Node& node);
Tensor fold_slice_or_transpose(Rewriter& rewriter, const Node& node);

// propagation.cpp
Tensor move_layout_through_map(Rewriter& rewriter, const Node& node);

// constants.cpp
Tensor fold_constant_layout(Rewriter& rewriter, const Node& node);
// The constant that `node` comes to, if that rewrite applies.
std::optional<Node> folded_constant(const Node& node);

// constant_maps.cpp. It applies all of rewrite 11, the two that follow here, and frees the dead constants.
std::vector<FiredRewrite> fold_constants(Graph& graph);

// weights.cpp
Tensor fold_scale_into_weights(Rewriter& rewriter, const Node& node);

// extracts.cpp
Tensor gather_before_map(Rewriter& rewriter, const Node& node);
// This comes before the checks of loops are collected, because an input needs none.
std::vector<FiredRewrite> read_extracts_as_inputs(Graph& graph);

// layers.cpp
Tensor fold_batch_broadcast(Rewriter& rewriter, const Node& node);
Tensor narrow_truncated_sum(Rewriter& rewriter, const Node& node);
Tensor narrow_integer_layer(Rewriter& rewriter, const Node& node);
Tensor find_small_weights(Rewriter& rewriter, const Node& node);

// approximations.cpp. It is only for a model, and only once its maps have been merged.
Tensor approximate_functions(Rewriter& rewriter, const Node& node);

// views.cpp. `in_shape` reshapes a tensor, with nodes that take only their position from `origin`.
Tensor in_shape(Rewriter& rewriter, Tensor source, const Shape& shape, const Origin& origin);
Tensor simplify_views(Rewriter& rewriter, const Node& node);
Tensor move_layout_through_layer(Rewriter& rewriter, const Node& node);

// attention.cpp
Tensor split_heads(Rewriter& rewriter, const Node& node);
Tensor scale_after_product(Rewriter& rewriter, const Node& node);
Tensor divide_after_product(Rewriter& rewriter, const Node& node);

// masks.cpp. `is_mask` takes a map.
bool is_mask(const Node& node);
Tensor reshape_mask(Rewriter& rewriter, const Node& node);

// Those that simplify, in the order of their numbers.
std::span<const Rewrite> all_rewrites();

// Applies all of them.
std::vector<FiredRewrite> simplify(Graph& graph);

// Applies those of layers.cpp. What they make suits our kernels, but is no simpler to read.
std::vector<FiredRewrite> find_layers(Graph& graph);

}  // namespace tilewright::gen
