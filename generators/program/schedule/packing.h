// Whole-tensor packing, as a change to the graph, so that the rewrites can cancel and move the packs.
#pragma once

#include "program/rewrite/rewriter.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {

// m, n and k: the product of the loops in each role, where those are all static.
StaticExtents static_role_extents(const node::Contraction& contraction);

// Each contraction whose rule has all three operands `whole` becomes packs, a contraction of the packed
// tensors, and an unpack. The graph is simplified as it goes.
std::vector<FiredRewrite> pack_contractions(Graph& graph, Rules& rules);

}  // namespace tilewright::gen
