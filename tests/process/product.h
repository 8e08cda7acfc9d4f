// An f32 matmul of seeded random operands, whose sums round, so that a change in their order shows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "tilewright/matmul.h"

namespace tilewright::test {

struct Product {
  Product(std::int64_t rows, std::int64_t columns, std::int64_t depth, float scale = 1)
      : m(rows), n(columns), k(depth), a(m * k), b(k * n), c(m * n, kUnwritten) {
    std::minstd_rand random(m + n + k);
    for (std::vector<float>* matrix : {&a, &b}) {
      for (float& element : *matrix) element = scale * (static_cast<float>(random() % 20001) / 10000 - 1);
    }
  }

  View<const float, 2> lhs() const { return view(a.data(), {m, k}); }
  View<const float, 2> rhs() const {
    return rhs_by_columns ? view(b.data(), {n, k}).transposed() : view(b.data(), {k, n});
  }
  View<float, 2> out() { return view(c.data(), {m, n}); }

  Status run(const Context& context = {}) { return matmul(lhs(), rhs(), out(), {.context = context}); }

  /// Compares some hundreds of elements, spread over the result, with plain sums.
  bool is_right() const {
    for (std::int64_t i = m * n - 1; i >= 0; i -= m * n / 300 | 1) {
      double sum = 0;
      for (std::int64_t j = 0; j < k; ++j)
        sum += double{a[i / n * k + j]} * b[rhs_by_columns ? i % n * k + j : j * n + i % n];
      if (!(std::abs(c[i] - sum) < 1e-6 * static_cast<double>(k))) return false;
    }
    return std::ranges::count(c, kUnwritten) == 0;
  }

  bool is_untouched() const { return std::ranges::count(c, kUnwritten) == m * n; }

  /// The bits of the result, which is then cleared.
  std::vector<std::uint32_t> take_bits() {
    std::vector<std::uint32_t> bits(c.size());
    std::memcpy(bits.data(), c.data(), c.size() * sizeof(float));
    std::ranges::fill(c, kUnwritten);
    return bits;
  }

  static constexpr float kUnwritten = -12345;
  std::int64_t m, n, k;
  std::vector<float> a, b, c;
  bool rhs_by_columns = false;
};

/// A caller's pool that runs the tasks last to first, and notes the most that it was given in `pool`.
inline void run_backwards(void* pool, std::int64_t count, Task task, void* closure) {
  *static_cast<std::int64_t*>(pool) = std::max(*static_cast<std::int64_t*>(pool), count);
  while (count > 0) task(closure, --count);
}

}  // namespace tilewright::test
