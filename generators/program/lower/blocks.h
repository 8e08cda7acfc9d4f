// Finds the runs of operations that go over the same rows several times, as a softmax, a normalization and
// attention do. Each run becomes a loop over blocks of rows. A row is then read from memory once, and no
// tensor inside the run is ever stored whole. No pattern is matched, so it does not matter how an exporter
// spelt them.
#pragma once

#include <unordered_map>

#include "program/graph/graph.h"

namespace tilewright::gen {

// The first `loops` dimensions of each member are the same loops, and every element depends only on the
// elements of other members that are at its own position in those. Only the last is read from outside.
struct BlockedRun {
  std::vector<Tensor> members;  // each after those that it reads
  std::size_t loops;
  bool takes_single_rows = false;  // so that every block has the same, static shape
};

// `nodes` are a graph's live ones. Only maps, reductions and contractions may pass `may_join`.
std::vector<BlockedRun> find_blocked_runs(const std::vector<Tensor>& nodes,
                                          const std::unordered_map<Tensor, int>& uses,
                                          const std::function<bool(Tensor)>& may_join);

// How many leading dimensions of a node's input are the same loops as the node's own.
std::size_t shared_leading_dims(const Node& node, std::size_t input);

}  // namespace tilewright::gen
