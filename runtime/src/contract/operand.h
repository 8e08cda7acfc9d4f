// A matrix, or a batch of them, whose rows and columns may each be cut into tiles. Strided views, packed
// weights, the operands of mmt4d and the walker's own buffers are all of this one kind.
#pragma once

#include <cstddef>

#include "contract/kernel.h"
#include "contract/matmul_rule.h"

namespace tilewright::detail {

/// Index i is at i / tile * outer + i % tile * inner elements; or, if tile is 0, at i * inner.
struct Axis {
  int64_t inner = 0;
  int64_t tile = 0;
  int64_t outer = 0;

  int64_t offset(int64_t index) const {
    return tile == 0 ? index * inner : index / tile * outer + index % tile * inner;
  }
};

/// Drops the tiling where one stride says the same.
constexpr Axis tiled_axis(int64_t tile, int64_t outer, int64_t inner) {
  if (tile == 1) return {outer};
  return outer == tile * inner ? Axis{inner} : Axis{inner, tile, outer};
}

struct Operand {
  /// Where element (0, 0) is, or would be: a buffer that holds one block may start far from it.
  Address data = 0;
  ElementType type = ElementType::f32;
  /// Whether the tiles at the ends are whole in memory, and filled with zeros.
  bool padded = false;
  Axis rows;
  Axis columns;
  int64_t batch_stride = 0;

  Address at(int64_t row, int64_t column) const {
    return data + static_cast<Address>(rows.offset(row) + columns.offset(column)) * size_of(type);
  }

  Operand of_batch(int64_t batch) const {
    Operand one = *this;
    one.data += static_cast<Address>(batch * batch_stride) * size_of(type);
    return one;
  }

  Operand transposed() const { return {data, type, padded, columns, rows, batch_stride}; }
};

struct Span {
  int64_t first;
  int64_t size;

  int64_t end() const { return first + size; }
  bool operator==(const Span&) const = default;
};

/// `rows` x `columns` in `memory`, rounded up to whole tiles. Each span starts on a tile.
Operand packed_operand(Address memory, ElementType type, Span rows, Span columns, int64_t tile_rows,
                       int64_t tile_columns, TileOrder order);

/// `rows` x `columns` in `memory`, row by row.
Operand row_major_operand(Address memory, ElementType type, Span rows, Span columns, int64_t row_stride);

/// With the strides that do not matter made 1, or 0 for the batch, so that they never stand in a kernel's
/// way.
Operand operand_of(const AnyView& view);
Operand operand_of(const PackedMatrix& packed);

}  // namespace tilewright::detail
