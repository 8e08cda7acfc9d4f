// The short way through a copy of a small matrix, for which planning a walk would take longer than the copy.
#include <algorithm>

#include "layout/move.h"

namespace tilewright::detail {
namespace {

/// Up to here, moving the elements one by one is quicker than planning a walk.
constexpr int64_t kMostSingleElements = 128;

MoveArguments::Loop loop_of(int64_t count, int64_t step, const Dim& dim) {
  return {static_cast<int32_t>(count), static_cast<int32_t>(step * dim.from),
          static_cast<int32_t>(step * dim.to)};
}

/// The first that moves single elements, at any strides, in tiles that fit.
const TransposeKernel* find_transpose(const Mover& mover, const Dim& written, const Dim& read) {
  if (written.to != 1 || read.from != 1) return nullptr;
  const auto found = std::ranges::find_if(mover.transposes, [&](const TransposeKernel& each) {
    const auto& [cell, rows, columns, adjacent_rows, adjacent_columns] = each.tile;
    return (cell | adjacent_rows | adjacent_columns) == 0 && written.extent >> rows != 0 &&
           read.extent >> columns != 0;
  });
  return found != mover.transposes.end() ? &*found : nullptr;
}

}  // namespace

void copy_matrix(const Mover& mover, Address from, Address to, const Dim& inner, const Dim& outer) {
  MoveArguments arguments;
  for (MoveArguments::Loop& loop : arguments.loops) loop.count = 1;
  const TransposeKernel* transpose = find_transpose(mover, inner, outer);
  if (transpose == nullptr && inner.extent * outer.extent > kMostSingleElements) {
    Dim dims[] = {inner, outer};
    return copy(mover, pointer_to(from), pointer_to(to), dims, 2);
  }
  if (transpose == nullptr) {
    const bool is_long = inner.extent >= outer.extent;
    arguments.from = from;
    arguments.to = to;
    arguments.loops[is_long ? 0 : 1] = loop_of(inner.extent, 1, inner);
    arguments.loops[is_long ? 1 : 0] = loop_of(outer.extent, 1, outer);
    mover.copies.back().kernel(&arguments);
    return;
  }

  const TransposeTile& tile = transpose->tile;
  for (int bit = 0; bit < tile.rows; ++bit) arguments.row_from[bit] = static_cast<int32_t>(inner.from << bit);
  for (int bit = 0; bit < tile.columns; ++bit)
    arguments.column_to[bit] = static_cast<int32_t>(outer.to << bit);
  // Calls visit(first, loop) for the whole tiles of a side, and for a last one that is shifted inwards.
  const auto for_each_part = [](const Dim& dim, int bits, const auto& visit) {
    const int64_t size = int64_t{1} << bits;
    const bool is_ragged = (dim.extent & (size - 1)) != 0;
    const bool is_pair = is_ragged && dim.extent < 2 * size;
    visit(0, is_pair ? loop_of(2, dim.extent - size, dim) : loop_of(dim.extent >> bits, size, dim));
    if (is_ragged && !is_pair) visit(dim.extent - size, loop_of(1, 0, dim));
  };
  for_each_part(outer, tile.columns, [&](int64_t column, MoveArguments::Loop across) {
    for_each_part(inner, tile.rows, [&](int64_t row, MoveArguments::Loop down) {
      arguments.from = from + (row * inner.from + column) * mover.element_bytes;
      arguments.to = to + (row + column * outer.to) * mover.element_bytes;
      arguments.loops[0] = across;
      arguments.loops[1] = down;
      transpose->kernel(&arguments);
    });
  });
}

}  // namespace tilewright::detail
