// The rules of validity that more than one operation has.
//
// Each is decided as early as it can be: now, if the sizes are constants, and otherwise at run time, through
// a check that is added to the graph. A rule that is broken now throws InputError.
#pragma once

#include <string>
#include <unordered_set>

#include "program/graph/graph.h"

namespace tilewright::gen {

// An operation as its reader found it. Like the name in `origin`, `operation` must outlive the graph.
struct Site {
  Origin origin;
  // What messages call it, such as "linalg.matmul" or "Gemm". If this is empty, they use the builder's word.
  std::string_view operation = {};

  Site or_called(std::string_view word) const { return {origin, operation.empty() ? word : operation}; }
};

class Verifier {
 public:
  explicit Verifier(Graph& graph) : graph_(graph) {}
  Verifier(const Verifier&) = delete;

  // The message follows the name of the operation.
  [[noreturn]] void fail(const Site& site, std::string_view message) const;
  // Fails with `fault`, unless it is empty.
  void refuse_any(Location at, std::string_view fault) const;

  // Rules that are always decided now. `what` names the value in the message.

  void require_type(Location at, const StaticType& type) const { refuse_any(at, type.fault()); }
  void require_rank(Location at, std::size_t rank) const { refuse_any(at, rank_fault(rank)); }
  // An index that the executor can compute before any kernel runs.
  void require_size(Location at, std::string_view what, Scalar value) const;
  void require_sizes(Location at, std::string_view what, const Shape& values) const;
  // The same for every element of any enclosing map.
  void require_uniform(Location at, std::string_view what, Scalar value) const;
  void require_operands(const Site& site, ScalarOp op, const std::vector<Scalar>& operands,
                        Element result) const;
  void require_axis(const Site& site, int axis, std::size_t rank) const;
  void require_padding(const Site& site, Scalar value, Tensor source) const;
  void require_window_rank(const Site& site, const node::Window& window, std::size_t rank) const;
  void require_groups(const Site& site, const std::vector<Dims>& groups, std::size_t high_rank,
                      std::size_t low_rank) const;

  // Rules that may leave a check.

  void require(Check check);
  // Each "{}" in `message` stands for the next of `sizes`.
  void require(Location at, Scalar condition, std::string message, Shape sizes = {}) {
    require({Check::Kind::condition, at, condition, std::move(message), std::move(sizes)});
  }
  // Sizes that are not negative.
  void require_shape(const Site& site, const Shape& shape);
  void require_inside(const Site& site, const node::Window& window, const Shape& shape);
  // That windows of `shape` lie inside `source`.
  void require_windows(const Site& site, const node::Windows& windows, const Shape& shape,
                       const Shape& source);
  // Returns `scalar`, having required that a division or an extract is defined. If that depends on the
  // element of a map, guard_loops adds the check later, once it is known that the map is needed.
  Scalar guard(Location at, Scalar scalar);

 private:
  Graph& graph_;
  std::unordered_set<Scalar> required_;
};

// "{}x{}" for rank 2, for use in a message.
std::string shape_placeholder(std::size_t rank, std::string_view separator = "x");
Shape concatenate(std::initializer_list<Shape> shapes);

}  // namespace tilewright::gen
