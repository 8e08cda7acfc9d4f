// The short way through a small matmul, which the general checks and the walker would take longer to set up
// than the kernels take to finish.
//
// It takes only what is plainly valid, and only where the rule asks for one block, one thread and no copy. It
// refuses nothing: whatever it passes over goes the long way, and gets the same bits there.
#pragma once

#include "matmul/select.h"
#include "matmul/table.h"
#include "matmul/tile.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

/// A matrix with adjacent columns, small enough that no product of its numbers overflows.
struct SmallMatrix {
  Address data;
  std::uint64_t rows;
  std::uint64_t columns;
  std::uint64_t stride;

  /// Small only if the extents are positive and they and the stride are all small.
  std::uint64_t bound() const { return (rows - 1) | (columns - 1) | stride; }
  Address end(int bytes) const { return data + ((rows - 1) * stride + columns) * bytes; }
  unsigned form() const { return form_of(rows, columns, stride, 1); }
};

inline SmallMatrix small_matrix(const AnyView& view) {
  const bool suits = view.shape[0] == 1 && view.strides[2] == 1 && view.rank >= 2 && view.data != nullptr;
  return {address_of(view.data), static_cast<std::uint64_t>(view.shape[1]),
          static_cast<std::uint64_t>(view.shape[2]),
          suits ? static_cast<std::uint64_t>(view.strides[1]) : UINT64_MAX};
}

/// Whether it computed out = lhs * rhs, plus out if `accumulate`.
[[gnu::always_inline]] inline bool multiply_directly(const MatmulTable& table, const AnyView& lhs_view,
                                                     const AnyView& rhs_view, const PackedMatrix* packed,
                                                     const AnyView& out_view, bool accumulate) {
  const ElementType type = table.rhs;
  if (type > ElementType::f64 || lhs_view.type != type || out_view.type != type) return false;
  const int bytes = type == ElementType::f32 ? 4 : 8;
  const SmallMatrix lhs = small_matrix(lhs_view);
  const SmallMatrix out = small_matrix(out_view);
  SmallMatrix rhs;
  std::uint64_t panel = out.columns;  // the columns that are adjacent in the rhs
  Address rhs_end = 0;
  if (packed == nullptr) {
    if (rhs_view.type != type) return false;
    rhs = small_matrix(rhs_view);
    rhs_end = rhs.end(bytes);
  } else {
    const PackedLayout& layout = packed->layout;
    if (layout.type != type || layout.tile_k != 1 || layout.order[0] != 'N' || layout.tile_n < 1 ||
        packed->data == nullptr)
      return false;
    panel = layout.tile_n;
    rhs = {address_of(packed->data), static_cast<std::uint64_t>(layout.k),
           static_cast<std::uint64_t>(layout.n), panel};
    rhs_end = rhs.data + rhs.rows * (rhs.columns + panel - 1) * bytes;
  }
  const Address out_end = out.end(bytes);
  if ((lhs.bound() | rhs.bound() | out.bound()) >> 13 != 0 ||
      ((lhs.data | rhs.data | out.data) & (bytes - 1)) != 0 || lhs.rows != out.rows ||
      rhs.columns != out.columns || lhs.columns != rhs.rows || out.stride < out.columns ||
      (out.data < lhs.end(bytes) && lhs.data < out_end) || (out.data < rhs_end && rhs.data < out_end)) {
    return false;
  }

  const MatmulEntry* entry = table.find(type);
  if (entry == nullptr) return false;
  const int64_t extent[3] = {static_cast<int64_t>(out.rows), static_cast<int64_t>(out.columns),
                             static_cast<int64_t>(rhs.rows)};
  const unsigned lhs_form = lhs.form();
  const unsigned rhs_form = packed != nullptr ? unsigned{kPacked} : rhs.form();
  const MatmulRule* rule = entry->rules.data();
  while (!matches(*rule, extent, lhs_form, rhs_form)) ++rule;
  const auto one_block = [&](Loop loop) {
    return static_cast<std::uint64_t>(extent[loop] - 1) <= static_cast<std::uint64_t>(rule->block[loop] - 1);
  };
  if (rule->form != KernelForm::rows || rule->tile[kK] != 1 || rule->lhs.pack != PackLevel::edges ||
      rule->out.pack != PackLevel::edges || (packed == nullptr && rule->rhs.pack != PackLevel::edges) ||
      !one_block(kM) || !one_block(kN) || !one_block(kK) ||
      extent[kM] * extent[kN] * extent[kK] / 2 >= rule->thread_grain) {
    return false;
  }

  const auto out_row = static_cast<int32_t>(out.stride);
  const int32_t start_row = accumulate ? out_row : 0;
  const TileSteps steps = {static_cast<int64_t>(lhs.stride * bytes),
                           bytes,
                           start_row * bytes,
                           accumulate ? bytes : 0,
                           out_row * bytes,
                           bytes};
  for (std::uint64_t first = 0; first < out.columns; first += panel) {
    const Address sums = out.data + first * bytes;
    TileArguments arguments = {.lhs = lhs.data,
                               .rhs = rhs.data + first * rhs.rows * bytes,
                               .start = accumulate ? sums : address_of(kZeros),
                               .sums = sums,
                               .prefetch = lhs.data,
                               .prefetch_step = 0,
                               .steps = static_cast<int32_t>(rhs.rows),
                               .columns = 0,
                               .lhs_row = static_cast<int32_t>(lhs.stride),
                               .lhs_step = 1,
                               .lhs_inner = 1,
                               .rhs_step = static_cast<int32_t>(rhs.stride),
                               .rhs_inner = 0,
                               .start_row = start_row,
                               .sums_row = out_row};
    cover(*rule, entry->kernels, arguments, steps, extent[kM], std::min(panel, out.columns - first),
          [](TileArguments&) {});
  }
  return true;
}

}  // namespace tilewright::detail
