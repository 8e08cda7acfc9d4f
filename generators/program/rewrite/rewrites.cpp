#include "program/rewrite/rewrites.h"

#include <utility>

namespace tilewright::gen {

std::span<const Rewrite> all_rewrites() {
  static const Rewrite kRewrites[] = {
      {1, "fold-needless-pad", fold_needless_pad},
      {2, "fold-into-static-type", fold_cast},
      {3, "fold-padded-fill", fold_padded_fill},
      {4, "fold-pad-of-empty", fold_pad_of_empty},
      {5, "merge-pads", merge_pads},
      {6, "drop-padding-value", drop_padding_value},
      {7, "cancel-pack-and-unpack", cancel_pack_and_unpack},
      {8, "fold-pad-into-pack", fold_pad_into_pack},
      {9, "fold-slice-or-transpose", fold_slice_or_transpose},
      {10, "move-layout-through-map", move_layout_through_map},
      {11, "fold-constant-layout", fold_constant_layout},
  };
  return kRewrites;
}

std::vector<FiredRewrite> simplify(Graph& graph) {
  std::vector<FiredRewrite> fired;
  for (const Location at : std::exchange(graph.sharpened, {}))
    fired.push_back({2, all_rewrites()[1].name, at});
  for (const FiredRewrite& rewrite : Rewriter(graph, all_rewrites()).run()) fired.push_back(rewrite);
  return fired;
}

std::vector<FiredRewrite> find_layers(Graph& graph) {
  static const Rewrite kRewrites[] = {
      {12, "fold-batch-broadcast", fold_batch_broadcast},
      {13, "narrow-truncated-sum", narrow_truncated_sum},
      {13, "narrow-integer-layer", narrow_integer_layer},
      {13, "find-small-weights", find_small_weights},
  };
  std::vector<FiredRewrite> fired = Rewriter(graph, kRewrites).run();
  // Folding comes after, since it would hide the bytes of a quantized weight.
  for (const FiredRewrite& rewrite : fold_constants(graph)) fired.push_back(rewrite);
  return fired;
}

}  // namespace tilewright::gen
