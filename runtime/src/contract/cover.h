// Covers a rectangle of sums with a rule's tile kernels, the largest that fit first.
//
// The tallest kernels and the widest can repeat by themselves, and are then called once for a whole row of
// tiles. With a short k, setting up a call takes longer than the arithmetic does.
#pragma once

#include <algorithm>

#include "contract/matmul_arguments.h"
#include "contract/matmul_rule.h"

namespace tilewright::detail {

/// The widest row of sums that a kernel may hold.
inline constexpr int kMaxKernelRowBytes = 2048;

/// Sums that start from nothing start from here, with strides of 0. Nothing writes it, but as a constant it
/// would take room in an app's file.
alignas(kCacheLine) inline std::byte zero_sums[kMaxKernelRowBytes] = {};

/// What one row or column of the rectangle adds to each address.
struct TileSteps {
  Address lhs_row = 0;
  Address rhs_column = 0;
  Address start_row = 0;
  Address start_column = 0;
  Address sums_row = 0;
  Address sums_column = 0;
  Address addend_row = 0;
  Address addend_column = 0;
  /// For a rectangle that spans panels of the rhs, whose width is a power of two: the mask that rounds a
  /// column down to its panel's first, and what each column of a whole panel adds beyond rhs_column.
  Address whole_panels = 0;
  Address rhs_gap = 0;

  TileAddresses down(Address rows) const {
    return {rows * lhs_row, 0, rows * start_row, rows * sums_row, rows * addend_row};
  }
  TileAddresses across(Address columns) const {
    return {0, columns * rhs_column + (columns & whole_panels) * rhs_gap, columns * start_column,
            columns * sums_column, columns * addend_column};
  }
};

/// Whether the kernel for rows[r] and columns[c] can repeat. The others are for one corner of a tile.
constexpr bool kernel_repeats(int r, int c) { return r == 0 || c == 0; }

inline bool has_every_height(const MatmulRule& rule) { return rule.row_sizes == rule.rows[0]; }

/// The number of the kernel height that the next of `rows` get.
[[gnu::always_inline]] inline int next_height(const MatmulRule& rule, std::uint32_t rows) {
  const std::uint32_t tallest = rule.rows[0];
  if (has_every_height(rule)) {
    // A kernel of very few rows waits on its sums, so the last two share theirs evenly.
    return static_cast<int>(rows >= 2 * tallest ? 0 : tallest - (rows > tallest ? (rows + 1) / 2 : rows));
  }
  int r = 0;
  while (rule.rows[r] > rows) ++r;
  return r;
}

/// The number of the kernel width that the next of `columns` get.
[[gnu::always_inline]] inline int next_width(const MatmulRule& rule, std::uint32_t columns) {
  int c = 0;
  while (rule.least_columns[c] > columns) ++c;
  return c;
}

/// `corner` is the rectangle's first element, and `arguments` has the strides. call(kernel, arguments) runs
/// each kernel.
template <class Call>
[[gnu::always_inline]] inline void cover(const MatmulRule& rule, const Kernel* kernels,
                                         TileArguments& arguments, TileAddresses corner,
                                         const TileSteps& steps, std::uint32_t rows, std::uint32_t columns,
                                         const Call& call) {
  if (columns == 1 && rule.column_rows != 0 && rows >= rule.column_rows) [[unlikely]] {
    arguments.at = corner;
    arguments.advance = steps.down(rule.column_rows);
    arguments.repeats = static_cast<int32_t>(rows / rule.column_rows);
    corner += steps.down(rows - rows % rule.column_rows);
    rows %= rule.column_rows;
    call(kernels[rule.helper(kOneColumn)], arguments);
    if (rows == 0) return;
  }
  const std::uint32_t tallest = rule.rows[0];
  const std::uint32_t widest = rule.columns[0];
  // The kernels repeat along the side that has more of them.
  std::uint32_t down = 1;
  if (rows >= 2 * tallest && std::uint64_t{rows} * widest > std::uint64_t{columns} * tallest)
    down = rows / tallest - (rows % tallest != 0 && has_every_height(rule) ? 1 : 0);
  for (;; down = 1) {
    const int r = next_height(rule, rows);
    const Kernel* of_height = kernels + rule.first_kernel + r * rule.column_sizes;
    arguments.at = corner;
    for (std::uint32_t done = 0;;) {
      const std::uint32_t left = columns - done;
      const int c = next_width(rule, left);
      const std::uint32_t width = std::min<std::uint32_t>(rule.columns[c], left);
      const bool goes_across = c == 0 && down == 1 && left >= 2 * width;
      const std::uint32_t across = goes_across ? left / width : 1;
      arguments.columns = static_cast<int32_t>(width);
      arguments.repeats = static_cast<int32_t>(down * across);
      if (down * across > 1) arguments.advance = goes_across ? steps.across(width) : steps.down(tallest);
      call(of_height[c], arguments);
      done += across * width;
      if (done == columns) break;
      arguments.at = corner + steps.across(done);
    }
    const std::uint32_t height = down * rule.rows[r];
    rows -= height;
    if (rows == 0) return;
    corner += steps.down(height);
  }
}

}  // namespace tilewright::detail
