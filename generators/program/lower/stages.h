// When each size and tensor can be computed: as the weights are prepared, or only in a call.
#pragma once

#include <unordered_map>

#include "program/graph/graph.h"

namespace tilewright::gen {

class Stages {
 public:
  explicit Stages(const Graph& graph) : graph_(graph) {}

  // Whether the executor can compute it. It cannot index a weight by a later size, as the weight is gone
  // then.
  bool is_size(Scalar scalar) { return of(scalar) != Stage::kernel; }
  // Whether it is a size that depends on no argument but the weights.
  bool is_early(Scalar scalar) { return of(scalar) <= Stage::prepare; }
  bool is_early(const Shape& sizes);
  // Whether it is a weight, or one whose elements have only been moved. Ask about a node's inputs first.
  bool is_early(Tensor tensor);

 private:
  enum class Stage : std::uint8_t { compile, prepare, call, kernel };
  Stage of(Scalar scalar);
  bool moves_early(const Node& node);

  const Graph& graph_;
  std::unordered_map<Scalar, Stage> scalars_;
  std::unordered_map<Tensor, bool> tensors_;
};

}  // namespace tilewright::gen
