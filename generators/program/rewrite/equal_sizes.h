// Sizes that differ as expressions, but that the graph's checks require to be equal.
//
// Importers give every argument extents of its own, and assert that they agree. Views and loops merge only
// where their sizes are the same expression, so one size is chosen to stand for the others.
#pragma once

#include "program/graph/graph.h"

namespace tilewright::gen {

class EqualSizes {
 public:
  explicit EqualSizes(const Graph& graph);

  // The expression with each size in it replaced by the one that stands for it. The two agree once a call
  // has passed its checks, and so perhaps not while the weights are prepared.
  Scalar resolve(Scalar scalar);
  bool holds(Scalar a, Scalar b) { return a == b || resolve(a) == resolve(b); }
  bool is_empty() const { return replacements_.empty(); }

 private:
  Scalar follow(Scalar size) const;
  bool join(Scalar a, Scalar b);
  bool is_of_call(Scalar extent) const;
  bool must_fail(Check check);

  const Graph& graph_;
  std::unordered_map<Scalar, Scalar> replacements_;
  std::unordered_map<Scalar, Scalar> resolved_;
};

// Resolves the sizes of every node that a call computes. The checks and the parameters stay as they are.
void unify_sizes(Graph& graph);

}  // namespace tilewright::gen
