// Changes to the graph that come before it is turned into steps. `opt` makes neither.
#pragma once

#include "program/rewrite/rewriter.h"
#include "program/schedule/schedule.h"

namespace tilewright::gen {

// Adds a check for each division and each extract inside a loop. It comes before the rewrites, so that none
// of them can hide an error.
void guard_loops(Graph& graph);

// Leaves only what a step can run: contractions on the types that kernels have, and pads of one value. Maps
// that no rule picks out are merged.
std::vector<FiredRewrite> legalize(Graph& graph, Rules& rules);

}  // namespace tilewright::gen
