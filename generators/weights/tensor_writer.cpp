#include "weights/tensor_writer.h"

#include <algorithm>
#include <cstring>
#include <ostream>

#include "contract/operand.h"
#include "contract/types.h"

namespace tilewright::gen {
namespace {

using detail::ceil_div;
using detail::round_up;
using detail::Span;
using std::int64_t;

/// Large enough that a block's rows are worth a read each, even when it is a band of a tall matrix.
constexpr int64_t kPieceBytes = 8 << 20;

/// The tiles that it touches.
Span in_tiles(Span span, int64_t tile) {
  return {span.first / tile, ceil_div(span.end(), tile) - span.first / tile};
}

/// Reads blocks of a stored matrix. Each lasts until the next is read.
class BlockReader {
 public:
  BlockReader(Model& model, const Model::Tensor& tensor, bool is_k_by_n, ElementType type)
      : model_(model), tensor_(tensor), is_k_by_n_(is_k_by_n), type_(type) {}

  AnyView read(Span k, Span n) {
    if (const auto& layout = tensor_.stored->packed) return read_packed(*layout, k, n);
    const Span rows = is_k_by_n_ ? k : n;
    const Span columns = is_k_by_n_ ? n : k;
    plain_.resize(k.size * n.size * size_of(type_));
    read_cells(rows, columns, tensor_.stored->shape[1], size_of(type_), plain_.data());
    AnyView block = detail::matrix_view(plain_.data(), type_, rows.size, columns.size);
    if (!is_k_by_n_) {
      std::swap(block.shape[1], block.shape[2]);
      std::swap(block.strides[1], block.strides[2]);
    }
    return block;
  }

 private:
  /// A rectangle of a dense table that has `width` cells in a row.
  void read_cells(Span rows, Span columns, int64_t width, int64_t cell_bytes, char* to) {
    const int64_t rows_at_once = columns.size == width ? rows.size : 1;
    const auto bytes = static_cast<std::size_t>(rows_at_once * columns.size * cell_bytes);
    for (int64_t row = rows.first; row < rows.end(); row += rows_at_once, to += bytes)
      model_.read(tensor_, (row * width + columns.first) * cell_bytes, {to, bytes});
  }

  /// The tiles that the block touches are themselves a packed matrix.
  AnyView read_packed(const PackedLayout& whole, Span k, Span n) {
    const Span down = in_tiles(k, whole.tile_k);
    const Span across = in_tiles(n, whole.tile_n);
    PackedLayout part = whole;
    part.k = down.size * whole.tile_k;
    part.n = across.size * whole.tile_n;
    tiles_.resize(*packed_bytes(part));
    const int64_t tile_bytes = int64_t{whole.tile_k} * whole.tile_n * size_of(type_);
    if (whole.order[0] == 'N') {
      read_cells(across, down, ceil_div(whole.k, whole.tile_k), tile_bytes, tiles_.data());
    } else {
      read_cells(down, across, ceil_div(whole.n, whole.tile_n), tile_bytes, tiles_.data());
    }
    plain_.resize(part.k * part.n * size_of(type_));
    model_.require(detail::unpack_rhs(*table_of(type_), {part, tiles_.data()},
                                      detail::matrix_view(plain_.data(), type_, part.k, part.n)));
    const int64_t corner = k.first % whole.tile_k * part.n + n.first % whole.tile_n;
    AnyView block = detail::matrix_view(plain_.data() + corner * size_of(type_), type_, k.size, part.n);
    block.shape[2] = n.size;
    return block;
  }

  Model& model_;
  const Model::Tensor& tensor_;
  bool is_k_by_n_;
  ElementType type_;
  std::vector<char> plain_;
  std::vector<char> tiles_;
};

/// Calls visit(k, n) for blocks of whole tiles that follow one another in the packed matrix: several panels
/// at a time or, if one panel is too large, a part of one.
template <class Visit>
void for_each_block(const PackedLayout& layout, const Visit& visit) {
  const bool is_n_outer = layout.order[0] == 'N';
  const auto [outer, inner] = is_n_outer ? std::pair(layout.n, layout.k) : std::pair(layout.k, layout.n);
  const auto [outer_tile, inner_tile] =
      is_n_outer ? std::pair(layout.tile_n, layout.tile_k) : std::pair(layout.tile_k, layout.tile_n);
  if (outer == 0 || inner == 0) return;
  const int64_t tiles = std::max<int64_t>(kPieceBytes / size_of(layout.type) / outer_tile / inner_tile, 1);
  const int64_t outer_step = std::max<int64_t>(tiles / ceil_div(inner, inner_tile), 1) * outer_tile;
  const int64_t inner_step = tiles * inner_tile;
  for (int64_t i = 0; i < outer; i += outer_step) {
    for (int64_t j = 0; j < inner; j += inner_step) {
      const Span panels = {i, std::min(outer_step, outer - i)};
      const Span along = {j, std::min(inner_step, inner - j)};
      is_n_outer ? visit(along, panels) : visit(panels, along);
    }
  }
}

int64_t tiles_bytes(const PackedLayout& layout) {
  return round_up(layout.k, layout.tile_k) * round_up(layout.n, layout.tile_n) * size_of(layout.type);
}

void fill_line(int64_t written, std::ostream& stream) {
  stream << std::string(round_up(written, detail::kCacheLine) - written, '\0');
}

}  // namespace

const detail::MatmulTable* table_of(ElementType type) {
#define TILEWRIGHT_TABLE(name) \
  if (type == ElementType::name) return &detail::tilewright_table_##name;
  TILEWRIGHT_TABLES
#undef TILEWRIGHT_TABLE
  return nullptr;
}

void copy_tensor(Model& model, const Model::Tensor& tensor, std::ostream& stream) {
  const int64_t bytes = tensor.stored->end - tensor.stored->begin;
  std::vector<char> piece;
  for (int64_t at = 0; at < bytes && stream; at += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, bytes - at));
    model.read(tensor, at, piece);
    stream.write(piece.data(), std::ssize(piece));
  }
}

void pack_tensor(Model& model, const Model::Tensor& tensor, bool is_k_by_n, const PackedLayout& layout,
                 std::ostream& stream) {
  BlockReader reader(model, tensor, is_k_by_n, layout.type);
  std::vector<char> packed;
  // Unsigned, as the sums wrap.
  std::vector<std::uint32_t> sums(detail::is_quantized(layout.type) ? layout.n : 0);
  for_each_block(layout, [&](Span k, Span n) {
    if (!stream) return;
    PackedLayout part = layout;
    part.k = k.size;
    part.n = n.size;
    packed.resize(*packed_bytes(part));
    model.require(
        detail::pack_rhs(*table_of(layout.type), reader.read(k, n), part, packed.data(), packed.size(), {}));
    stream.write(packed.data(), tiles_bytes(part));
    if (sums.empty()) return;
    const char* part_sums = packed.data() + round_up(tiles_bytes(part), detail::kCacheLine);
    for (int64_t column = 0; column < n.size; ++column) {
      std::uint32_t sum = 0;
      std::memcpy(&sum, part_sums + column * sizeof sum, sizeof sum);
      sums[n.first + column] += sum;
    }
  });
  fill_line(tiles_bytes(layout), stream);
  const auto sums_bytes = static_cast<int64_t>(std::span(sums).size_bytes());
  stream.write(reinterpret_cast<const char*>(sums.data()), sums_bytes);
  fill_line(sums_bytes, stream);
}

}  // namespace tilewright::gen
