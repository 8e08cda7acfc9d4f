// Scalar expressions: sizes, the scalars of a function, and the bodies of elementwise operations.
//
// Expressions are interned, so two are the same expression exactly when they are the same pointer. Two
// constants are the same only if their bits are: 0.0 is not -0.0. Integer arithmetic on constants folds as
// it is built, and sizes take a normal form (sizes.h). Floating-point arithmetic is left as it is.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "program/graph/scalar_ops.h"

namespace tilewright::gen {

struct Node;
struct ScalarNode;
using Scalar = const ScalarNode*;
using Tensor = const Node*;

// The `value` of a float operation that may take a shortcut. Printing it drops the mark.
//   exp                 its operand is not positive, and a result below 2^-126 may be 0
//   maximumf, minimumf  the zeros are not ordered, and only a NaN in the second operand is sure to be kept
//   fma                 it may round twice
inline constexpr std::int64_t kQuick = 1;

// What is known of the value of a size. See sizes.h.
struct Bounds {
  std::int64_t least = INT64_MIN;
  std::int64_t most = INT64_MAX;
  // The most that its magnitude could be if all extents were small.
  double if_small = std::numeric_limits<double>::infinity();

  // Whether it is taken not to have wrapped.
  bool is_moderate() const { return if_small <= 0x1p60; }
};

struct ScalarNode {
  ScalarOp op;
  Element type;
  std::int64_t value = 0;
  Tensor tensor = nullptr;
  std::vector<Scalar> operands = {};
  // What the expression depends on, itself or through its operands.
  bool uses_input = false;
  bool uses_index = false;
  bool reads_tensor = false;
  // Whether the executor can compute it before any kernel runs: integer arithmetic on the arguments. A
  // float is one only if it is merely passed on.
  bool is_size = false;
  Bounds bounds = {};
  std::size_t serial = 0;  // how many expressions were made before it

  bool is_constant() const { return op == ScalarOp::constant; }
  bool is(std::int64_t constant) const { return is_constant() && value == constant; }
  // Whether it differs between the elements of a map.
  bool varies() const { return uses_input || uses_index; }
};

// An integer operation in the executor's terms: `op` on the operands, swapped first and inverted after.
struct SizeOperation {
  detail::IntegerOp op;
  int bits;
  bool swaps = false;
  bool inverts = false;
};
std::optional<SizeOperation> size_operation(const ScalarNode& node);

// Every expression that `roots` reach, operands first. It neither lists nor enters one that `skip` accepts.
std::vector<Scalar> post_order(std::span<const Scalar> roots, const std::function<bool(Scalar)>& skip = {});

class ScalarPool {
 public:
  // Folds, then interns.
  Scalar make(ScalarNode node);

  Scalar constant(Element type, std::int64_t bits);
  Scalar size(std::int64_t value) { return constant(Element::index, value); }
  Scalar truth(bool value) { return constant(Element::i1, value ? -1 : 0); }
  Scalar extent(std::size_t argument, std::size_t dimension);
  Scalar input(std::size_t number, Element type);
  Scalar index(std::size_t dimension);

  Scalar binary(ScalarOp op, Scalar a, Scalar b) { return make({op, a->type, 0, nullptr, {a, b}}); }
  Scalar quick(ScalarOp op, std::vector<Scalar> operands) {
    return make({op, operands[0]->type, kQuick, nullptr, std::move(operands)});
  }
  Scalar unary(ScalarOp op, Scalar a, Element type) { return make({op, type, 0, nullptr, {a}}); }
  Scalar add(Scalar a, Scalar b) { return binary(is_float(a->type) ? ScalarOp::addf : ScalarOp::addi, a, b); }
  Scalar sub(Scalar a, Scalar b) { return binary(is_float(a->type) ? ScalarOp::subf : ScalarOp::subi, a, b); }
  Scalar mul(Scalar a, Scalar b) { return binary(is_float(a->type) ? ScalarOp::mulf : ScalarOp::muli, a, b); }
  Scalar ceil_div(Scalar a, Scalar b) { return binary(ScalarOp::ceildivsi, a, b); }
  Scalar both(Scalar a, Scalar b) { return binary(ScalarOp::andi, a, b); }
  Scalar either(Scalar a, Scalar b) { return binary(ScalarOp::ori, a, b); }
  Scalar compare(IntPredicate predicate, Scalar a, Scalar b);
  Scalar equal(Scalar a, Scalar b) { return compare(IntPredicate::eq, a, b); }
  Scalar select(Scalar condition, Scalar a, Scalar b);
  Scalar product(std::span<const Scalar> sizes);
  // The size that gives `a` when multiplied by `b`. Null unless the factors of `b` are among those of `a`.
  Scalar exact_quotient(Scalar a, Scalar b);
  // The cast that linalg's named operations apply to their operands.
  Scalar convert(Scalar value, Element type, bool is_unsigned = false);

  // Rebuilds `root` bottom up, passing each rebuilt expression through `change`. Only expressions that
  // `affected` accepts are visited.
  Scalar transform(Scalar root, const std::function<bool(Scalar)>& affected,
                   const std::function<Scalar(Scalar)>& change);
  // Replaces input i by `inputs[i]` and index d by `indices[d]`. An empty list changes nothing.
  Scalar substitute(Scalar body, std::span<const Scalar> inputs, std::span<const Scalar> indices = {});

 private:
  struct Hash {
    std::size_t operator()(Scalar node) const;
  };
  struct Same {
    bool operator()(Scalar a, Scalar b) const;
  };

  friend class SizeFolder;

  Scalar fold(const ScalarNode& node);
  Scalar intern(ScalarNode node);

  std::deque<ScalarNode> nodes_;
  std::unordered_set<Scalar, Hash, Same> interned_;
};

}  // namespace tilewright::gen
