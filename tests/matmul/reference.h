// Plain matrices and a plain matmul, which share no code with the library.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "support/guarded.h"
#include "tilewright/matmul.h"

#define ASSERT_OK(call)                             \
  do {                                              \
    const ::tilewright::Status checked = (call);    \
    ASSERT_TRUE(checked.ok()) << checked.message(); \
  } while (false)

namespace tilewright::test {

using std::int64_t;
using Random = std::mt19937;

inline int64_t between(Random& random, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random() % (most - least + 1));
}

/// The value of a 16-bit float with `fraction` bits after the point.
inline double decode(unsigned bits, int fraction) {
  const int most = (1 << (15 - fraction)) - 1;
  const int exponent = static_cast<int>(bits >> fraction) & most;
  const int digits = static_cast<int>(bits) & ((1 << fraction) - 1);
  double size = std::ldexp(exponent == 0 ? digits : digits + (1 << fraction),
                           std::max(exponent, 1) - most / 2 - fraction);
  if (exponent == most) size = digits == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

/// The nearest such float, with ties to even.
inline std::uint16_t encode(double value, int fraction) {
  const int most = (1 << (15 - fraction)) - 1;
  const unsigned infinity = most << fraction;
  if (std::isnan(value)) return infinity | 1U << (fraction - 1);
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value) || value == 0) return sign | (value == 0 ? 0 : infinity);
  const int exponent = std::max(std::ilogb(value) + most / 2, 1);
  const double digits = std::nearbyint(std::ldexp(std::abs(value), fraction + most / 2 - exponent));
  return sign | std::min(((exponent - 1) << fraction) + static_cast<unsigned>(digits), infinity);
}

template <class T>
double value_of(T element) {
  if constexpr (std::is_arithmetic_v<T>) {
    return element;
  } else {
    return decode(element.bits, std::is_same_v<T, Float16> ? 10 : 7);
  }
}

template <class T>
T element_of(double value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(value);
  } else {
    return {encode(value, std::is_same_v<T, Float16> ? 10 : 7)};
  }
}

enum class Order { rows, columns, padded, spaced, reversed };

inline Order any_order(Random& random) {
  return static_cast<Order>(std::max<int64_t>(between(random, -2, 4), 0));
}

/// A matrix against a guard page, and its values. The gaps between its elements hold a pattern.
template <class T>
class Matrix {
 public:
  Matrix(int64_t row_count, int64_t column_count, Order order = Order::rows, Flush flush = Flush::end)
      : rows(row_count), columns(column_count) {
    const int64_t strides[][2] = {
        {columns, 1}, {1, rows}, {columns + 3, 1}, {2 * columns + 1, 2}, {-columns, -1}};
    const auto [row, column] = strides[static_cast<int>(order)];
    const int64_t size =
        rows == 0 || columns == 0 ? 0 : (rows - 1) * std::abs(row) + (columns - 1) * std::abs(column) + 1;
    memory_ = std::make_shared<Guarded<T>>(size, flush);
    std::memset(memory_->data(), kGap, size * sizeof(T));
    view = {size == 0 ? nullptr : memory_->data() + (order == Order::reversed ? size - 1 : 0),
            {rows, columns},
            {row, column}};
  }

  T& operator()(int64_t i, int64_t j) const { return view.data[i * view.strides[0] + j * view.strides[1]]; }

  template <class Value>
  Matrix fill(const Value& value) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) (*this)(i, j) = element_of<T>(value(i, j));
    }
    return *this;
  }
  Matrix constant(double value) const {
    return fill([=](int64_t, int64_t) { return value; });
  }
  Matrix copy_of(const std::vector<double>& from) const {
    return fill([&](int64_t i, int64_t j) { return from[i * columns + j]; });
  }

  /// Small integers for floats, so that sums are exact in any order; and the full range for 8 bits.
  Matrix whole(Random& random) const {
    return fill([&](int64_t, int64_t) {
      return sizeof(T) > 1 ? between(random, -4, 4)
                           : between(random, 0, 255) - (std::is_signed_v<T> ? 128 : 0);
    });
  }
  /// Fractions, whose sums show the order of their additions.
  Matrix fractions(Random& random) const {
    return sizeof(T) == 1
               ? whole(random)
               : fill([&](int64_t, int64_t) { return static_cast<double>(random()) / 0x1p31 - 1; });
  }

  /// Row by row.
  std::vector<double> values() const {
    std::vector<double> all;
    all.reserve(rows * columns);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) all.push_back(value_of((*this)(i, j)));
    }
    return all;
  }

  View<T, 1> line() const { return {view.data, {columns}, {view.strides[1]}}; }

  /// Whether it holds `expected`, rounded to its type, and its gaps are as they were.
  testing::AssertionResult holds(const std::vector<double>& expected) const {
    const std::vector<double> actual = values();
    int64_t like_gaps = 0;
    const auto is_gap = [](const T& element) {
      return std::ranges::count(std::bit_cast<std::array<unsigned char, sizeof(T)>>(element), kGap) ==
             sizeof(T);
    };
    for (int64_t i = 0; i < rows * columns; ++i) {
      const double wanted = value_of(element_of<T>(expected[i]));
      like_gaps += is_gap((*this)(i / columns, i % columns));
      if (actual[i] == wanted || (std::isnan(actual[i]) && std::isnan(wanted))) continue;
      return testing::AssertionFailure() << "(" << i / columns << ", " << i % columns << ") of " << rows
                                         << "x" << columns << " is " << actual[i] << ", not " << wanted;
    }
    if (std::ranges::count_if(*memory_, is_gap) - like_gaps == std::ssize(*memory_) - rows * columns)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "a gap between the elements was written";
  }

  int64_t rows;
  int64_t columns;
  View<T, 2> view;

 private:
  static constexpr unsigned char kGap = 0x7b;
  std::shared_ptr<Guarded<T>> memory_;
};

/// Row by row, for lhs values of m x k and rhs values of k x n.
inline std::vector<double> product(const std::vector<double>& lhs, const std::vector<double>& rhs, int64_t m,
                                   int64_t n, int64_t k) {
  std::vector<double> out(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t j = 0; j < n; ++j) out[i * n + j] += lhs[i * k + p] * rhs[p * n + j];
    }
  }
  return out;
}

template <class L, class R>
std::vector<double> product(const Matrix<L>& lhs, const Matrix<R>& rhs) {
  return product(lhs.values(), rhs.values(), lhs.rows, rhs.columns, lhs.columns);
}

template <class L, class R, class O>
struct Types {
  using Lhs = L;
  using Rhs = R;
  using Out = O;
  static std::string name() {
    return std::string(name_of(kElementType<L>)) + " x " + name_of(kElementType<R>) + " -> " +
           name_of(kElementType<O>);
  }
};

/// Calls test(Types<...>{}) for each pair of input types, with the type that it is summed in.
template <class Test>
void for_each_types(const Test& test) {
  const auto run = [&](auto types) {
    SCOPED_TRACE(types.name());
    test(types);
  };
  run(Types<float, float, float>{});
  run(Types<double, double, double>{});
  run(Types<Float16, Float16, float>{});
  run(Types<float, Float16, float>{});
  run(Types<BFloat16, BFloat16, float>{});
  run(Types<float, BFloat16, float>{});
  run(Types<std::uint8_t, std::int8_t, std::int32_t>{});
  run(Types<std::int8_t, std::int8_t, std::int32_t>{});
}

}  // namespace tilewright::test
