// Rebuilds a graph from its arguments to its results, trying rules on each node as it is made.
//
// A rule sees a node whose inputs are already as simple as they will get. What it builds through add() is
// tried in turn, so one pass reaches a fixed point, in time that is linear in the graph.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "program/graph/graph.h"

namespace tilewright::gen {

class Rewriter;

struct Rewrite {
  int number;  // as the manual lists it, or 0 for a step of scheduling or lowering
  std::string_view name;
  // The node's replacement, which has the same type and shape at run time; or null.
  std::function<Tensor(Rewriter&, const Node&)> apply;
};

struct FiredRewrite {
  int number;
  std::string_view name;
  Location at;
};

class Rewriter {
 public:
  Rewriter(Graph& graph, std::span<const Rewrite> rules) : graph_(graph), rules_(rules) {}

  std::vector<FiredRewrite> run();

  // Adds a node, or what the rules make of it.
  Tensor add(Node node);
  ScalarPool& scalars() { return graph_.scalars; }
  // Whether the node being rewritten is all that reads `tensor`.
  bool has_one_use(Tensor tensor) const;
  // The node being rewritten, as it was before the pass.
  Tensor original() const { return original_; }

 private:
  Scalar remap(Scalar scalar);

  Graph& graph_;
  std::span<const Rewrite> rules_;
  std::vector<FiredRewrite> fired_;
  std::unordered_map<Tensor, Tensor> replacements_;
  std::unordered_map<Tensor, int> old_uses_;
  std::unordered_map<Tensor, int> uses_;
  Tensor original_ = nullptr;
  int depth_ = 0;
};

}  // namespace tilewright::gen
