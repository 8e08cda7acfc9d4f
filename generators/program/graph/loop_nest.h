// An operation as perfectly nested loops: the element of each operand that an iteration touches, and a body
// that computes each result's element from those. Elementwise operations, broadcasts and matmuls all fit.
// From that one description come the shape checks, and a map, a contraction or a reduction for each result.
//
// The last operands are the "outs", one for each result. An out gives its result a shape and a starting
// value.
#pragma once

#include <climits>
#include <vector>

#include "program/graph/verifier.h"

namespace tilewright::gen {

// An operand that has a loop for each of its dimensions.
struct Indexed {
  Tensor tensor;
  IndexingMap map;
};

// How one dimension of an operand is indexed: by a loop, or with no loop at a fixed position.
// With `terms`, the index is that position plus each term's loop times its step, as in a convolution.
struct Position {
  static constexpr int kFixed = INT_MIN;
  struct Term {
    int loop;
    std::int64_t step;
  };
  int loop = kFixed;
  std::int64_t fixed = 0;
  std::vector<Term> terms = {};
};
using Access = std::vector<Position>;
Access accesses_of(const IndexingMap& map);

struct LoopOperand {
  Tensor tensor;
  Access access;
};

struct LoopNest {
  Site site;
  std::vector<bool> is_reduction = {};     // for each loop
  std::vector<LoopOperand> operands = {};  // the inputs, then the outs
  // One for each out. Input i is the element of operand i, and index d is the position along loop d.
  std::vector<Scalar> bodies = {};
  // Assertions on those same inputs and indices, which must hold in every iteration.
  std::vector<Check> assertions = {};
};

// The extent of each loop, on which the operands are required to agree. The outs and bodies may still be
// missing.
Shape measure_loops(Graph& graph, Verifier& verifier, const LoopNest& nest);
std::vector<Tensor> build_loop_nest(Graph& graph, Verifier& verifier, const LoopNest& nest);

}  // namespace tilewright::gen
