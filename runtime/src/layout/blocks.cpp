#include "layout/blocks.h"

#include <algorithm>

#include "contract/caches.h"
#include "layout/sort.h"

namespace tilewright::detail {
namespace {

/// A block reads at least this much of each stretch before it grows for the sake of its writes alone.
constexpr int64_t kLeastReadBytes = 4 * kCacheLine;

/// Longer stretches have too few partial lines to matter.
constexpr int64_t kMostBytesForOverlap = 4096;

/// The second-level cache holds the band that is being moved, the next one, and some room for bad luck.
constexpr int64_t kBandsPerL2 = 4;

int64_t length_of(const Cut& cut) { return cut.tile * cut.tiles; }

}  // namespace

// NOLINTNEXTLINE(*-member-init)
Blocks::Blocks(const Relayout& whole, const WalkRule& rule, int source_bytes, int element_bytes,
               int64_t most_bytes)
    : whole_(whole) {
  source_.element_bytes = source_bytes;
  source_.is_packed = !whole.packs;
  result_.element_bytes = element_bytes;
  result_.is_packed = whole.packs;
  list_axes(source_);
  list_axes(result_);
  choose_sides(rule, most_bytes);
  if (rule.streams) choose_overlap();
  choose_bands(rule);
}

void Blocks::list_axes(Tensor& tensor) const {
  const auto add = [&](const Axis& axis) {
    if (whole_.cuts[axis.cut].*axis.extent > 1) tensor.axes[tensor.rank++] = axis;
  };
  for (int c = 0; c < whole_.rank; ++c) {
    if (tensor.is_packed) {
      add({c, &Cut::tile, &Cut::inner});
      add({c, &Cut::tiles, &Cut::outer});
    } else {
      add({c, &Cut::extent, &Cut::plain});
    }
  }
  sort_by(tensor.axes, tensor.rank,
          [&](const Axis& axis) { return magnitude(whole_.cuts[axis.cut].*axis.stride); });
}

Blocks::Frontier Blocks::frontier(const Tensor& tensor) const {
  int64_t elements = 1;
  bool is_stretch = true;
  for (const Axis& axis : std::span(tensor.axes, tensor.rank)) {
    const Cut& cut = whole_.cuts[axis.cut];
    const bool counts_tiles = axis.extent == &Cut::tiles;
    const int64_t side = counts_tiles ? ceil_div(sides_[axis.cut], cut.tile) : sides_[axis.cut];
    is_stretch &= cut.*axis.stride == elements && !(counts_tiles && sides_[axis.cut] < cut.tile);
    elements *= std::min(side, cut.*axis.extent);
    if (side < cut.*axis.extent) return {axis.cut, elements * tensor.element_bytes, is_stretch};
  }
  return {-1, elements * tensor.element_bytes, is_stretch};
}

/// Doubles one side at a time: that of the stretch which is further from long enough, and then the reads.
void Blocks::choose_sides(const WalkRule& rule, int64_t most_bytes) {
  std::fill_n(sides_, whole_.rank, 1);
  for (block_bytes_ = result_.element_bytes;;) {
    const Frontier read = frontier(source_), written = frontier(result_);
    const bool lacks_reads = read.cut >= 0 && read.bytes < kLeastReadBytes;
    const bool lacks_writes = written.bytes < rule.write_bytes;
    if (written.cut < 0 || (!lacks_reads && !lacks_writes && block_bytes_ >= rule.block_bytes)) return;
    const bool grows_reads = !lacks_writes || read.bytes * rule.write_bytes < written.bytes * kLeastReadBytes;
    const int c = grows_reads && read.cut >= 0 ? read.cut : written.cut;
    const Cut& cut = whole_.cuts[c];
    const int64_t side = std::min(2 * sides_[c], sides_[c] < cut.tile ? cut.tile : length_of(cut));
    const int64_t bytes = block_bytes_ / sides_[c] * side;
    if (bytes > most_bytes) return;
    sides_[c] = side;
    block_bytes_ = bytes;
  }
}

void Blocks::choose_overlap() {
  const Frontier written = frontier(result_);
  if (written.cut < 0 || !written.is_stretch || written.bytes > kMostBytesForOverlap) return;
  auto offsets = whole_.to | static_cast<Address>(written.bytes);
  for (const Axis& axis : std::span(result_.axes, result_.rank)) {
    const int64_t stride = magnitude(whole_.cuts[axis.cut].*axis.stride) * result_.element_bytes;
    if (stride > written.bytes) offsets |= stride;
  }
  if (offsets % kCacheLine == 0) return;

  const Cut& cut = whole_.cuts[written.cut];
  const int64_t side = sides_[written.cut];
  const int64_t overlap =
      round_up(ceil_div(kCacheLine * side, written.bytes), side < cut.tile ? 1 : cut.tile);
  // A block that reached the end of the axis would have stretches that run on along the next.
  const int64_t length =
      std::min(side < cut.tile ? cut.tile : length_of(cut), whole_.packs ? INT64_MAX : cut.extent);
  if (overlap * kLeastSideForOverlap > side || side + overlap >= length) return;
  overlap_cut_ = written.cut;
  overlap_ = overlap;
  own_bytes_ = written.bytes;
}

void Blocks::choose_bands(const WalkRule& rule) {
  if (const Frontier read = frontier(source_);
      read.cut >= 0 && sides_[read.cut] >= whole_.cuts[read.cut].tile) {
    const int64_t most = std::max<int64_t>(cpu_caches().l2 / kBandsPerL2 / block_bytes_, 1);
    band_cut_ = read.cut;
    band_side_ = sides_[read.cut] * std::min(ceil_div(rule.read_bytes, read.bytes), most);
  }
  for (int c = 0; c < whole_.rank; ++c) {
    const Cut& cut = whole_.cuts[c];
    per_tile_[c] = ceil_div(cut.tile, band_side(c));
    counts_[c] = per_tile_[c] > 1 ? per_tile_[c] * cut.tiles : ceil_div(length_of(cut), band_side(c));
    bands_ *= counts_[c];
    order_[c] = c;
  }
  const bool is_packed = tensor(rule.block_order).is_packed;
  sort_by(order_, whole_.rank, [&](int c) {
    const Cut& cut = whole_.cuts[c];
    return magnitude(!is_packed ? cut.plain : per_tile_[c] > 1 ? cut.inner : cut.outer);
  });
}

void Blocks::find_band(int64_t number, Corner& corner) const {
  for (const int c : std::span(order_, whole_.rank)) {
    const int64_t place = number % counts_[c];
    number /= counts_[c];
    corner.at[c] = per_tile_[c] > 1
                       ? place / per_tile_[c] * whole_.cuts[c].tile + place % per_tile_[c] * sides_[c]
                       : place * band_side(c);
  }
}

bool Blocks::advance(Corner& corner) const {
  if (band_cut_ < 0) return false;
  const int64_t next = corner.at[band_cut_] += sides_[band_cut_];
  return next % band_side_ != 0 && next < length_of(whole_.cuts[band_cut_]);
}

void Blocks::get_band(const Corner& corner, Relayout& band) const {
  cut_out(corner, band_cut_, band_side_, band);
}

Overlap Blocks::get_block(const Corner& corner, Relayout& block) const {
  const int c = overlap_cut_;
  cut_out(corner, c, c < 0 ? 0 : sides_[c] + overlap_, block);
  if (c < 0) return {};
  // No block goes on from part of one tile into the next.
  const int64_t tile = whole_.cuts[c].tile;
  return {(sides_[c] < tile ? corner.at[c] % tile : corner.at[c]) != 0, own_bytes_};
}

/// A block, but for its side along one cut.
void Blocks::cut_out(const Corner& corner, int longer_cut, int64_t longer_side, Relayout& part) const {
  int64_t plain_at = 0;
  int64_t packed_at = 0;
  for (int c = 0; c < whole_.rank; ++c) {
    const Cut& cut = whole_.cuts[c];
    const int64_t side = c == longer_cut ? longer_side : sides_[c];
    const int64_t first_tile = corner.at[c] / cut.tile;
    const int64_t within = corner.at[c] % cut.tile;
    Cut& piece = part.cuts[c] = cut;
    piece.tile = std::min(side, cut.tile - within);
    piece.tiles = sides_[c] < cut.tile ? 1 : std::min(side / cut.tile, cut.tiles - first_tile);
    const int64_t start = corner.at[c] - cut.low * cut.tile;
    const int64_t first = std::clamp<int64_t>(start, 0, cut.extent);
    piece.low = std::clamp<int64_t>(cut.low - first_tile, 0, piece.tiles);
    piece.extent = std::clamp<int64_t>(start + length_of(piece), 0, cut.extent) - first;
    if (piece.extent != 0) plain_at += first * cut.plain;
    packed_at += first_tile * cut.outer + within * cut.inner;
  }
  part.packs = whole_.packs;
  part.from = whole_.from + (whole_.packs ? plain_at : packed_at) * source_.element_bytes;
  part.to = whole_.to + (whole_.packs ? packed_at : plain_at) * result_.element_bytes;
  part.padding = whole_.padding;
  part.rank = whole_.rank;
}

void Blocks::find_stretches(const Relayout& block, Side side, Stretches& stretches) const {
  const Tensor& of = tensor(side);
  stretches.start = side == Side::from ? block.from : block.to;
  stretches.element_bytes = of.element_bytes;
  stretches.dims[0] = {1, 1, 1};
  stretches.rank = 1;
  for (const Axis& axis : std::span(of.axes, of.rank)) {
    const int64_t extent = block.cuts[axis.cut].*axis.extent;
    const int64_t stride = block.cuts[axis.cut].*axis.stride;
    if (stride < 0) stretches.start += (extent - 1) * stride * of.element_bytes;
    if (extent == 1) continue;
    if (stretches.rank == 1 && magnitude(stride) == stretches.dims[0].extent) {
      stretches.dims[0].extent *= extent;
    } else {
      stretches.dims[stretches.rank++] = {extent, magnitude(stride), 0};
    }
  }
}

void Blocks::move_to_buffer(Relayout& block, Side side, Address buffer, Stretches& stretches) const {
  find_stretches(block, side, stretches);
  const Tensor& of = tensor(side);
  const int bytes = result_.element_bytes;  // a source is converted on its way to the buffer
  const int64_t stretch = stretches.dims[0].extent;
  int64_t step = 1;
  Dim* next = stretches.dims + 1;
  for (const Axis& axis : std::span(of.axes, of.rank)) {
    const int64_t extent = block.cuts[axis.cut].*axis.extent;
    int64_t& stride = block.cuts[axis.cut].*axis.stride;
    if (extent == 1) continue;
    if (step == stretch && step * bytes % kCrowdedBytes == 0) step += kCacheLine / bytes;
    if (step >= stretch) next++->to = step;
    if (stride < 0) buffer += (extent - 1) * step * bytes;
    stride = stride < 0 ? -step : step;
    step *= extent;
  }
  (side == Side::from ? block.from : block.to) = buffer;
}

}  // namespace tilewright::detail
