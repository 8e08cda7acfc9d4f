// One multiplication that every contender is given: the same seeded operands, and the same output to write.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "harness/suite.h"
#include "tilewright/matmul_options.h"

namespace tilewright::bench {

/// Everything about a problem but its shape.
struct Variant {
  ElementType lhs = ElementType::f32;
  ElementType rhs = ElementType::f32;
  ElementType out = ElementType::f32;
  /// Contenders may prepare the rhs outside the timing.
  bool prepacked = false;
  bool transpose_lhs = false;
  bool transpose_rhs = false;
  /// The leading dimension for rows of a given length; dense if null.
  std::int64_t (*leading)(std::int64_t length) = nullptr;
  /// Whether each operand is a block of its own from malloc, as in most apps, and not on a cache line.
  bool from_malloc = false;
  /// Anything but none makes it a layer, with an f32 bias, and for int8 a scale for each column.
  Activation activation = Activation::none;

  bool is_layer() const { return activation != Activation::none; }
};

/// Row-major, or column-major if `transposed`.
struct Matrix {
  Matrix(ElementType element_type, std::int64_t row_count, std::int64_t column_count,
         bool is_transposed = false, const Variant& variant = {});

  std::int64_t row_stride() const { return transposed ? 1 : leading; }
  std::int64_t column_stride() const { return transposed ? leading : 1; }
  std::size_t bytes() const { return (transposed ? columns : rows) * leading * size_of(type); }
  double at(std::int64_t row, std::int64_t column) const;

  template <class T = void>
  T* data() const {
    return static_cast<T*>(memory.get());
  }
  template <class T>
  View<T, 2> view() const {
    return {data<T>(), {rows, columns}, {row_stride(), column_stride()}};
  }

  ElementType type;
  std::int64_t rows;
  std::int64_t columns;
  bool transposed;
  std::int64_t leading;
  std::shared_ptr<void> memory;
};

/// Floats are uniform in [-1, 1), and integers cover their whole range.
struct Problem : Shape {
  Problem(const Shape& shape, const Variant& kind);

  /// A case with no contenders yet, which checks sampled elements of `out`. It borrows the problem.
  Case to_case() const;

  Variant variant;
  Matrix lhs;
  Matrix rhs;
  Matrix out;
  /// Both 1 x n and f32.
  Matrix bias;
  Matrix scales;
};

// Each adds the contenders that its libraries have for the problem, which they borrow.
void add_tilewright(const Problem& problem, Case& to);
void add_blas_libraries(const Problem& problem, const Session& session, Case& to);
void add_onednn(const Problem& problem, const Session& session, Case& to);
void add_libxsmm(const Problem& problem, Case& to);
/// For plain, dense f32 only.
void add_dispatched_libxsmm(const Problem& problem, Case& to);

/// Times all of those.
void measure_beside_peers(const Problem& problem, Session& session);
std::vector<std::string> all_matmul_columns();

}  // namespace tilewright::bench
