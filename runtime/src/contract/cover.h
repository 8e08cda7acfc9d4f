// Covers a rectangle of sums with a rule's tile kernels, the largest that fit first.
#pragma once

#include <algorithm>

#include "contract/matmul_arguments.h"
#include "contract/matmul_rule.h"

namespace tilewright::detail {

/// The widest row of sums that a kernel may hold.
inline constexpr int kMaxKernelRowBytes = 2048;

/// Sums that start from nothing start from here, with a row stride of 0.
alignas(kCacheLine) inline constexpr std::byte kZeros[kMaxKernelRowBytes] = {};

/// Bytes from one row or column of the rectangle to the next.
struct TileSteps {
  int64_t lhs_row;
  int64_t rhs_column;
  int64_t start_row;
  int64_t start_column;  // 0 for kZeros
  int64_t sums_row;
  int64_t sums_column;
  int64_t addend_row;  // both are 0 if there is none
  int64_t addend_column;
};

inline bool has_every_height(const MatmulRule& rule) { return rule.row_sizes == rule.rows[0]; }

/// `arguments` describe the rectangle's first element, and their addresses are left changed.
/// call(kernel, arguments) runs each kernel.
template <class Call>
[[gnu::always_inline]] inline void cover(const MatmulRule& rule, const Kernel* kernels,
                                         TileArguments& arguments, const TileSteps& steps, int64_t rows,
                                         int64_t columns, const Call& call) {
  kernels += rule.first_kernel;
  const Address rhs = arguments.rhs;
  Address start = arguments.start;
  Address sums = arguments.sums;
  Address addend = arguments.addend;
  for (int r = 0;;) {
    // A kernel of very few rows waits on its sums, so the last two share theirs evenly.
    const int64_t most =
        rows > rule.rows[0] && rows < 2 * rule.rows[0] && has_every_height(rule) ? (rows + 1) / 2 : rows;
    if (has_every_height(rule)) r = static_cast<int>(std::max<int64_t>(rule.rows[0] - most, 0));
    while (rule.rows[r] > most) ++r;
    const Kernel* of_height = kernels + r * rule.column_sizes;
    for (int64_t done = 0, c = 0; done < columns; done += rule.columns[c]) {
      while (rule.least_columns[c] > columns - done) ++c;
      arguments.columns = static_cast<int32_t>(std::min<int64_t>(rule.columns[c], columns - done));
      arguments.rhs = rhs + done * steps.rhs_column;
      arguments.start = start + done * steps.start_column;
      arguments.sums = sums + done * steps.sums_column;
      arguments.addend = addend + done * steps.addend_column;
      call(of_height[c], arguments);
    }
    const int64_t height = rule.rows[r];
    rows -= height;
    if (rows == 0) return;
    arguments.lhs += height * steps.lhs_row;
    start += height * steps.start_row;
    sums += height * steps.sums_row;
    addend += height * steps.addend_row;
  }
}

}  // namespace tilewright::detail
