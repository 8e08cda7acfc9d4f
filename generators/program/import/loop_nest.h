// Any linalg operation as what it abbreviates: loops, the element of each operand that an iteration touches,
// and a body. From that one description come the shape checks, and a map or a contraction for each result.
#pragma once

#include <string_view>
#include <vector>

#include "program/graph/verifier.h"

namespace tilewright::gen {

// How one dimension of an operand is indexed: by a loop, or with no loop at a fixed position.
struct Position {
  int loop = -1;
  std::int64_t fixed = 0;
};
using Access = std::vector<Position>;
Access accesses_of(const IndexingMap& map);

struct LoopOperand {
  Tensor tensor;
  Access access;
};

struct LoopNest {
  std::string_view operation;
  Origin origin;
  std::vector<bool> is_reduction = {};     // for each loop
  std::vector<LoopOperand> operands = {};  // the tensor ins, then the outs
  // One for each out. Input i is the element of operand i, and index d is the position along loop d.
  std::vector<Scalar> bodies = {};
  // Assertions on those same inputs and indices, which must hold in every iteration.
  std::vector<Check> assertions = {};
};

std::vector<Tensor> build_loop_nest(Graph& graph, Verifier& verifier, const LoopNest& nest);

}  // namespace tilewright::gen
