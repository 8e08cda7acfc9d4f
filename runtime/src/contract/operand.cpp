#include "contract/operand.h"

namespace tilewright::detail {
namespace {

Operand starting_at(Operand operand, Span rows, Span columns) {
  operand.data -= operand.at(rows.first, columns.first) - operand.data;
  return operand;
}

}  // namespace

Operand packed_operand(Address memory, ElementType type, Span rows, Span columns, int64_t tile_rows,
                       int64_t tile_columns, TileOrder order) {
  const int64_t tile = tile_rows * tile_columns;
  const int64_t next_down = order.column_major_tiles ? tile : tile * ceil_div(columns.size, tile_columns);
  const int64_t next_across = order.column_major_tiles ? tile * ceil_div(rows.size, tile_rows) : tile;
  const Axis down = tiled_axis(tile_rows, next_down, order.column_major_inside ? 1 : tile_columns);
  const Axis across = tiled_axis(tile_columns, next_across, order.column_major_inside ? tile_rows : 1);
  return starting_at({memory, type, true, down, across}, rows, columns);
}

Operand row_major_operand(Address memory, ElementType type, Span rows, Span columns, int64_t row_stride) {
  return starting_at({memory, type, true, {row_stride}, {1}}, rows, columns);
}

Operand operand_of(const AnyView& view) {
  const auto stride = [&](int d, int64_t unused) { return view.shape[d] > 1 ? view.strides[d] : unused; };
  return {address_of(view.data), view.type, false, {stride(1, 1)}, {stride(2, 1)}, stride(0, 0)};
}

Operand operand_of(const PackedMatrix& packed) {
  const PackedLayout& layout = packed.layout;
  return packed_operand(address_of(packed.data), layout.type, {0, layout.k}, {0, layout.n}, layout.tile_k,
                        layout.tile_n, {layout.order[0] == 'N', layout.order[2] == 'n'});
}

}  // namespace tilewright::detail
