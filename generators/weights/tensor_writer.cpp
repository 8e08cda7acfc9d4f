#include "weights/tensor_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ostream>

#include "contract/block_source.h"
#include "contract/types.h"
#include "tilewright/layout.h"
#include "tilewright/pack_blocks.h"
#include "weights/matrix_reader.h"

namespace tilewright::gen::packing {
namespace {

using detail::ceil_div;
using detail::kPanelColumns;
using detail::round_up;
using detail::Span;
using std::int64_t;

/// Large enough that a piece's rows are worth a read each, even when it is a band of a tall matrix.
constexpr int64_t kPieceBytes = 8 << 20;
constexpr int64_t kPieceFloats = kPieceBytes / sizeof(float);

/// Calls visit(k, n) for pieces of whole tiles that follow one another in the packed matrix: several panels
/// at a time or, if one panel is too large, a part of one.
template <class Visit>
void for_each_piece(const PackedLayout& layout, const Visit& visit) {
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

const detail::MoveTable& move_table_of(ElementType type) {
  switch (size_of(type)) {
    case 1: return detail::move_table<1>();
    case 2: return detail::move_table<2>();
    case 4: return detail::move_table<4>();
    default: return detail::move_table<8>();
  }
}

const detail::BlockTable* block_table_of(BlockFormat format) {
#define TILEWRIGHT_ROW(name, ...) detail::block_table_of<BlockFormat::name>(),
  const detail::BlockTable* const tables[] = {TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)};
#undef TILEWRIGHT_ROW
  return tables[static_cast<int>(format)];
}

class EntryWriter {
 public:
  EntryWriter(Model& model, const Entry& entry, std::ostream& stream)
      : model_(model), entry_(entry), stream_(stream), reader_(model) {}

  ValueError write() {
    if (entry_.method == Method::pack) {
      write_tiles(*entry_.packed);
    } else if (entry_.method == Method::pack_blocks || entry_.method == Method::quantize) {
      write_blocks(*entry_.blocks);
    } else {
      for (const Part& part : entry_.parts) write_in_order(*part.tensor);
    }
    if (entry_.method != Method::plain) fill_line();
    return error_;
  }

 private:
  void write_in_order(const Model::Tensor& tensor) {
    if (entry_.method == Method::plain && (tensor.raw_blocks || tensor.dtype != entry_.dtype))
      return convert(tensor);
    // Packed blocks lose their padding, as the panels of another part may follow them.
    const auto bytes = tensor.packed_blocks ? static_cast<int64_t>(*packed_block_bytes(*tensor.packed_blocks))
                                            : tensor.bytes;
    for (int64_t at = 0; at < bytes && stream_; at += kPieceBytes) {
      input_.resize(std::min(kPieceBytes, bytes - at));
      model_.read(tensor, at, input_);
      put(input_);
    }
  }

  void convert(const Model::Tensor& tensor) {
    for (int64_t at = 0; at < tensor.elements() && stream_; at += kPieceFloats) {
      const Piece from = read_values(tensor, {at, std::min(kPieceFloats, tensor.elements() - at)});
      copy(from, piece_in(output_, *entry_.dtype->type, from.shape[0], from.shape[1]));
      put(output_);
    }
  }

  /// Some values of a tensor that is not packed, in their order. The span is whole blocks, if it has them.
  Piece read_values(const Model::Tensor& tensor, Span values) {
    const ElementType type = *tensor.dtype->type;
    if (!tensor.raw_blocks) {
      const Piece piece = piece_in(input_, type, values.size, 1);
      model_.read(tensor, values.first * size_of(type), input_);
      return piece;
    }
    // Any run of blocks is a matrix with one block in each column.
    const int block = detail::row_of(*tensor.raw_blocks).block,
              bytes = detail::source_of(*tensor.raw_blocks).bytes;
    const BlockLayout layout = {*tensor.raw_blocks, block, values.size / block};
    input_.resize(layout.n * bytes);
    model_.read(tensor, values.first / block * bytes, input_);
    pack_raw(layout);
    return dequantize(layout, input_floats_);
  }

  void write_tiles(const PackedLayout& layout) {
    // Unsigned, as the sums wrap.
    std::vector<std::uint32_t> sums(detail::is_quantized(layout.type) ? layout.n : 0);
    for_each_piece(layout, [&](Span k, Span n) {
      if (!stream_) return;
      PackedLayout part = layout;
      part.k = k.size;
      part.n = n.size;
      output_.resize(*packed_bytes(part));
      require(detail::pack_rhs(*table_of(layout.type), gather(k, n, layout.type).view(), part, output_.data(),
                               output_.size(), {}));
      put(std::span(output_).first(tiles_bytes(part)));
      if (sums.empty()) return;
      const char* part_sums = output_.data() + round_up(tiles_bytes(part), detail::kCacheLine);
      for (int64_t column = 0; column < n.size; ++column) {
        std::uint32_t sum = 0;
        std::memcpy(&sum, part_sums + column * sizeof sum, sizeof sum);
        sums[n.first + column] += sum;
      }
    });
    fill_line();
    put({reinterpret_cast<const char*>(sums.data()), std::span(sums).size_bytes()});
  }

  /// Bands of whole panels, each packed as a matrix of its own, make up the packed matrix.
  void write_blocks(const BlockLayout& whole) {
    if (whole.k == 0) return;
    const int64_t panel_floats = round_up(whole.k, detail::block_of(whole)) * kPanelColumns;
    const int64_t step = std::max<int64_t>(kPieceFloats / panel_floats, 1) * kPanelColumns;
    for (int64_t first = 0; first < whole.n && stream_; first += step) {
      BlockLayout band = whole;
      band.n = std::min(step, whole.n - first);
      entry_.method == Method::quantize ? quantize_band(band, first) : pack_band(band, first);
      put(output_);
    }
  }

  void pack_band(const BlockLayout& band, int64_t first) {
    const int64_t row_bytes = detail::raw_row_bytes(band).data;
    input_.resize(band.n * row_bytes);
    for_each_part({first, band.n}, [&](const Part& part, Span own, int64_t place) {
      model_.read(*part.tensor, own.first * row_bytes,
                  std::span(input_).subspan(place * row_bytes, own.size * row_bytes));
    });
    pack_raw(band);
  }

  void quantize_band(const BlockLayout& band, int64_t first) {
    const Piece before = gather({0, band.k}, {first, band.n},
                                entry_.parts.size() == 1 ? entry_.parts[0].type() : ElementType::f32);
    const AnyView floats = before.view();
    const detail::BlockMemory memory = room_for(band);
    const Status status =
        detail::quantize_blocks(detail::block_packer_among<>(band.format), {&floats, 1}, band, &memory, {})
            .status();
    if (status.code() == StatusCode::invalid_argument) {
      model_.refuse(fmt::format(
          "tensor '{}' cannot be quantized to {}: it has a NaN, an infinity, or a weight too large "
          "for an f16 scale; leave it out with --exclude",
          entry_.name, name_of(band.format)));
    }
    require(status);
    dequantize(band, after_);
    error_.add(as_floats(before, before_), after_);
  }

  /// From input_ to output_.
  void pack_raw(const BlockLayout& layout) {
    const RawBlocks raw = {layout, input_.data(), input_.size()};
    const detail::BlockMemory memory = room_for(layout);
    require(
        detail::pack_blocks(detail::block_packer_among<>(layout.format), {&raw, 1}, &memory, {}).status());
  }

  detail::BlockMemory room_for(const BlockLayout& layout) {
    output_.resize(*packed_block_bytes(layout));
    return {output_.data(), output_.size()};
  }

  /// From output_.
  Piece dequantize(const BlockLayout& layout, std::vector<float>& values) {
    const Piece piece = piece_in(values, ElementType::f32, layout.k, layout.n);
    require(detail::unpack_rhs({layout, output_.data(), block_table_of(layout.format)},
                               {values.data(), piece.shape, piece.strides}));
    return piece;
  }

  /// Calls visit(part, own, place) for each part that has some of the entry's `columns`. They are `own` among
  /// the part's, and start at `place` among those asked for.
  template <class Visit>
  void for_each_part(Span columns, const Visit& visit) const {
    int64_t start = 0;
    for (const Part& part : entry_.parts) {
      const int64_t first = std::max(columns.first, start), end = std::min(columns.end(), start + part.n());
      if (first < end) visit(part, Span{first - start, end - first}, first - columns.first);
      start += part.n();
    }
  }

  /// A piece of the joined matrix.
  Piece gather(Span k, Span n, ElementType type) {
    const Part& first = entry_.parts.front();
    if (entry_.parts.size() == 1 && first.type() == type) return reader_.read(first, k, n);
    const Piece all = piece_in(input_, type, k.size, n.size);
    for_each_part(n, [&](const Part& part, Span own, int64_t place) {
      // Widening the parts of a matrix that is then quantized is no part of its error.
      const Piece from = reader_.read(part, k, own), to = all.columns({place, own.size});
      entry_.method == Method::quantize ? move(from, to) : copy(from, to);
    });
    return all;
  }

  /// Also measures what a change of type does.
  void copy(const Piece& from, const Piece& to) {
    move(from, to);
    if (from.type != to.type) error_.add(as_floats(from, before_), as_floats(to, after_));
  }

  void move(const Piece& from, const Piece& to) const {
    require(detail::pack(move_table_of(to.type), detail::strided(from), detail::strided(to), {}, nullptr, {},
                         detail::conversions(from.type, to.type)));
  }

  std::span<const float> as_floats(const Piece& piece, std::vector<float>& floats) const {
    move(piece, piece_in(floats, ElementType::f32, piece.shape[0], piece.shape[1]));
    return floats;
  }

  template <class T>
  static Piece piece_in(std::vector<T>& buffer, ElementType type, int64_t k, int64_t n) {
    buffer.resize(k * n * size_of(type) / sizeof(T));
    return Piece::by_columns(buffer.data(), type, k, n);
  }

  void put(std::span<const char> bytes) {
    stream_.write(bytes.data(), std::ssize(bytes));
    written_ += std::ssize(bytes);
  }

  void fill_line() { put(std::string(round_up(written_, detail::kCacheLine) - written_, '\0')); }

  void require(const Status& status) const {
    if (!status.ok()) model_.refuse(fmt::format("tensor '{}': {}", entry_.name, status.message()));
  }

  Model& model_;
  const Entry& entry_;
  std::ostream& stream_;
  MatrixReader reader_;
  int64_t written_ = 0;
  ValueError error_;
  std::vector<char> input_, output_;
  std::vector<float> input_floats_, before_, after_;
};

}  // namespace

ValueError write_entry(Model& model, const Entry& entry, std::ostream& stream) {
  return EntryWriter(model, entry, stream).write();
}

}  // namespace tilewright::gen::packing
