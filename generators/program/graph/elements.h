// The elements of tensors as sizes, which is how a model's arithmetic on shapes becomes size expressions.
#pragma once

#include <map>

#include "program/graph/verifier.h"

namespace tilewright::gen {

// Works an element out from the nodes that it depends on, and remembers it. Where that passes over a division
// or an extract that can fail, it adds the check.
class ElementFinder {
 public:
  using Indices = std::vector<std::int64_t>;

  ElementFinder(Graph& graph, Verifier& verifier) : graph_(graph), verifier_(verifier) {}

  // A constant, or a size of the tensor's type. Null if the element is neither, or is too much work to find.
  Scalar find(Tensor tensor, const Indices& indices);
  // All of a small tensor, in row-major order.
  std::optional<std::vector<Scalar>> find_all(Tensor tensor);

 private:
  void begin_search();
  Scalar at(Tensor tensor, const Indices& indices);
  Scalar work_out(Tensor tensor, const Indices& indices);
  Scalar of_map(Tensor tensor, const Indices& indices);
  Scalar of_reduce(const Node& node, const Indices& indices);
  Scalar of_scan(const Node& node, Indices indices);
  Scalar of_insert(const Node& node, const Indices& indices);
  Scalar of_concat(const Node& node, Indices indices);
  Scalar of_pad(const Node& node, const Indices& indices);
  Scalar of_body(const Node& node, Scalar body, const std::vector<Scalar>& inputs, const Indices& indices);
  Scalar of_operation(const Node& node, const ScalarNode& operation);

  Graph& graph_;
  Verifier& verifier_;
  std::map<std::pair<Tensor, Indices>, Scalar> known_;
  // Whether each element of a map that can fail has been found, and so has been checked.
  std::unordered_map<Tensor, bool> is_checked_;
  // What the current search may still use. It has given up if one is negative.
  int steps_left_ = 0;
  int sizes_left_ = 0;
  int depth_ = 0;
};

}  // namespace tilewright::gen
