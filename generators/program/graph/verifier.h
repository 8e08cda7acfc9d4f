// Decides each rule of validity as early as it can be decided: now, if the sizes are constants, and
// otherwise at run time, through a check that it adds to the graph.
#pragma once

#include <string>
#include <unordered_set>

#include "program/graph/graph.h"

namespace tilewright::gen {

class Verifier {
 public:
  explicit Verifier(Graph& graph) : graph_(graph) {}

  void require(Check check);
  // Each "{}" in `message` stands for the next of `sizes`.
  void require(Offset at, Scalar condition, std::string message, Shape sizes = {}) {
    require({Check::Kind::condition, at, condition, std::move(message), std::move(sizes)});
  }
  void require_not_negative(Offset at, std::string_view operation, const Shape& shape);
  void require_inside(Offset at, std::string_view operation, const node::Window& window, const Shape& shape);

  // `tensor`, known from here on to have the static extents of `type`.
  Tensor refine(Offset at, Tensor tensor, const WrittenType& type);

 private:
  Graph& graph_;
  std::unordered_set<Scalar> required_;
};

// "{}x{}" for rank 2, for use in a message.
std::string shape_placeholder(std::size_t rank, std::string_view separator = "x");
Shape concatenate(std::initializer_list<Shape> shapes);

}  // namespace tilewright::gen
