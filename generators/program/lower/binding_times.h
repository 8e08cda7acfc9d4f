// The binding time of each size and tensor: the earliest moment at which it can be computed. That is as the
// program is compiled, as the weights are prepared, as a call starts, or only inside a kernel.
#pragma once

#include <unordered_map>

#include "program/graph/graph.h"

namespace tilewright::gen {

class BindingTimes {
 public:
  explicit BindingTimes(const Graph& graph) : graph_(graph) {}

  // Whether the executor can compute it. It cannot index a weight by a later size, as the weight is gone
  // then.
  bool is_size(Scalar scalar) { return of(scalar) != Time::kernel; }
  // Whether it is a size that depends on no argument but the weights.
  bool is_early(Scalar scalar) { return of(scalar) <= Time::prepare; }
  bool is_early(const Shape& sizes);
  // Whether it is a weight, one whose elements have only been moved or converted, or the sums of one that a
  // zero point needs. Ask about a node's inputs first.
  bool is_early(Tensor tensor);

 private:
  enum class Time : std::uint8_t { compile, prepare, call, kernel };
  Time of(Scalar scalar);
  bool moves_early(const Node& node);
  bool sums_a_weight(const Node& node, const node::Contraction& op);

  const Graph& graph_;
  std::unordered_map<Scalar, Time> scalars_;
  std::unordered_map<Tensor, bool> tensors_;
};

}  // namespace tilewright::gen
