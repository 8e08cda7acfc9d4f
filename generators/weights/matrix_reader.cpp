#include "weights/matrix_reader.h"

namespace tilewright::gen::packing {
namespace {

using detail::ceil_div;
using detail::Span;
using std::int64_t;

/// The tiles that it touches.
Span in_tiles(Span span, int64_t tile) {
  return {span.first / tile, ceil_div(span.end(), tile) - span.first / tile};
}

}  // namespace

const detail::MatmulTable* table_of(ElementType type) {
#define TILEWRIGHT_TABLE(name) \
  if (type == ElementType::name) return &detail::tilewright_table_##name;
  TILEWRIGHT_TABLES
#undef TILEWRIGHT_TABLE
  return nullptr;
}

Piece MatrixReader::read(const Part& part, Span k, Span n) {
  if (part.tensor->packed) return read_packed(*part.tensor, k, n);
  const ElementType type = part.type();
  plain_.resize(k.size * n.size * size_of(type));
  Piece piece = Piece::by_columns(plain_.data(), type, k.size, n.size);
  if (part.is_k_by_n) piece.strides = {n.size, 1};
  read_cells(*part.tensor, part.is_k_by_n ? k : n, part.is_k_by_n ? n : k, part.tensor->shape[1],
             size_of(type), piece.data);
  return piece;
}

/// A rectangle of a dense table that has `width` cells in a row.
void MatrixReader::read_cells(const Model::Tensor& tensor, Span rows, Span columns, int64_t width,
                              int64_t cell_bytes, char* to) {
  const int64_t rows_at_once = columns.size == width ? rows.size : 1;
  const auto bytes = static_cast<std::size_t>(rows_at_once * columns.size * cell_bytes);
  for (int64_t row = rows.first; row < rows.end(); row += rows_at_once, to += bytes)
    model_.read(tensor, (row * width + columns.first) * cell_bytes, {to, bytes});
}

/// The tiles that the piece touches are themselves a packed matrix.
Piece MatrixReader::read_packed(const Model::Tensor& tensor, Span k, Span n) {
  const PackedLayout& whole = *tensor.packed;
  const int bytes = size_of(whole.type);
  const Span down = in_tiles(k, whole.tile_k);
  const Span across = in_tiles(n, whole.tile_n);
  PackedLayout part = whole;
  part.k = down.size * whole.tile_k;
  part.n = across.size * whole.tile_n;
  tiles_.resize(*packed_bytes(part));
  const int64_t tile_bytes = int64_t{whole.tile_k} * whole.tile_n * bytes;
  if (whole.order[0] == 'N') {
    read_cells(tensor, across, down, ceil_div(whole.k, whole.tile_k), tile_bytes, tiles_.data());
  } else {
    read_cells(tensor, down, across, ceil_div(whole.n, whole.tile_n), tile_bytes, tiles_.data());
  }
  plain_.resize(part.k * part.n * bytes);
  model_.require(detail::unpack_rhs(*table_of(whole.type), {part, tiles_.data()},
                                    detail::matrix_view(plain_.data(), whole.type, part.k, part.n)));
  const int64_t corner = k.first % whole.tile_k * part.n + n.first % whole.tile_n;
  return {plain_.data() + corner * bytes, whole.type, {k.size, n.size}, {part.n, 1}};
}

}  // namespace tilewright::gen::packing
