#include "matmul/block_copy.h"

#include <algorithm>

namespace tilewright::detail {
namespace {

/// The longest stretch of indices from `first` that two loops can visit on both axes.
struct Stretch {
  Dim outer;
  Dim inner;

  Stretch(const Axis& from, const Axis& to, int64_t first, int64_t end) {
    const auto left_in_tile = [&](const Axis& axis) {
      return axis.tile == 0 ? end - first : std::min(end - first, axis.tile - first % axis.tile);
    };
    const int64_t in_from = left_in_tile(from);
    const int64_t in_to = left_in_tile(to);
    const int64_t run = std::min(in_from, in_to);
    const bool whole_from = run == from.tile;
    const bool whole_to = run == to.tile;
    const int64_t reach = whole_from && whole_to ? end - first
                          : whole_from           ? in_to
                          : whole_to             ? in_from
                                                 : run;
    inner = {run, from.inner, to.inner};
    outer = {reach == run ? 1 : reach / run, whole_from ? from.outer : run * from.inner,
             whole_to ? to.outer : run * to.inner};
  }

  int64_t size() const { return outer.extent * inner.extent; }
};

/// Without a source, it stores zeros.
[[gnu::noinline]] void move_block(const Movers& movers, const Operand* source, const Operand& to, Span rows,
                                  Span columns) {
  const Operand& from = source != nullptr ? *source : to;
  for (int64_t row = rows.first; row < rows.end();) {
    const Stretch down(from.rows, to.rows, row, rows.end());
    for (int64_t column = columns.first; column < columns.end();) {
      const Stretch across(from.columns, to.columns, column, columns.end());
      Dim dims[] = {across.inner, down.inner, down.outer, across.outer};
      void* first = pointer_to(to.at(row, column));
      source != nullptr ? copy(movers.of(to.type), pointer_to(from.at(row, column)), first, dims, 4)
                        : fill(movers.of(to.type), 0, first, dims, 4);
      column += across.size();
    }
    row += down.size();
  }
}

}  // namespace

void copy_block(const Movers& movers, const Operand& from, const Operand& to, Span rows, Span columns) {
  move_block(movers, &from, to, rows, columns);
}

void zero_block(const Movers& movers, const Operand& to, Span rows, Span columns) {
  move_block(movers, nullptr, to, rows, columns);
}

void pack_block(const Movers& movers, const Operand& from, const Operand& to, Span rows, Span columns,
                int64_t tile_rows, int64_t tile_columns) {
  const auto padding = [](Span span, int64_t tile) {
    return Span{span.end(), tile == 1 ? 0 : round_up(span.size, tile) - span.size};
  };
  const Span below = padding(rows, tile_rows);
  const Span beside = padding(columns, tile_columns);
  copy_block(movers, from, to, rows, columns);
  if (below.size > 0) zero_block(movers, to, below, columns);
  if (beside.size > 0) zero_block(movers, to, {rows.first, rows.size + below.size}, beside);
}

}  // namespace tilewright::detail
