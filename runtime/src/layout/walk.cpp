#include "layout/walk.h"

#include <algorithm>
#include <bit>

#include "contract/caches.h"
#include "layout/sort.h"

namespace tilewright::detail {
namespace {

/// The furthest that one loop, or one side of a tile, may reach. All of them together fit a kernel's index.
constexpr int64_t kMaxReach = kMaxKernelOffset / (kMoveLoops + 2);

/// Addresses that are a multiple of this apart compete for one set of a first-level cache.
constexpr int64_t kCacheWayBytes = 4096;

/// Nearly a multiple is as bad, since a stretch that is not aligned spans two lines.
bool shares_cache_set(int64_t bytes) {
  constexpr int64_t kSlack = 2 * kCacheLine;
  return bytes > kSlack && (bytes + kSlack) % kCacheWayBytes < 2 * kSlack;
}

bool within_reach(int64_t steps, int64_t stride) { return steps * magnitude(stride) <= kMaxReach; }

int64_t whole_tiles(int64_t extent, int64_t tile) {
  return extent >> std::countr_zero(static_cast<std::uint64_t>(tile));
}

/// Field by field. A wider load would stall on the stores that have just made `dim`.
Dim copy_of(const Dim& dim) { return {dim.extent, dim.from, dim.to}; }

template <class T>
void sort_by_stride(T* items, int count, int64_t Dim::* stride) {
  sort_by(items, count, [=](const T& item) { return magnitude(item.*stride); });
}

int64_t Dim::* stride_of(Side side, bool mirrored) {
  return (side == Side::from) != mirrored ? &Dim::from : &Dim::to;
}

/// The low bits of the dimensions that are contiguous on one side, in the order in which they double a
/// stretch. A dimension that is no power of two gives as many as fit, and ends the list.
class StretchBits {
 public:
  StretchBits(const Dim* dims, int rank, int64_t Dim::* stride) {
    for (int d = 0; d < rank && count_ < kMaxStretchBits; ++d) {
      if (dims[d].*stride != int64_t{1} << count_) continue;
      const auto extent = static_cast<std::uint64_t>(dims[d].extent);
      const int bits = std::min<int>(std::bit_width(extent) - 1, kMaxStretchBits - count_);
      // One byte for each bit: the dimension times 8, plus the bit's place in it.
      const std::uint64_t names = 0x0706050403020100 + 0x0808080808080808 * static_cast<std::uint64_t>(d);
      names_ |= first(names, bits) << 8 * count_;
      count_ += bits;
      if (extent != std::uint64_t{1} << bits) break;
      d = -1;
    }
  }

  int count() const { return count_; }
  int dim(int bit) const { return static_cast<int>(names_ >> 8 * bit & 0xff) / 8; }
  int shared_with(const StretchBits& other) const {
    return std::min({std::countr_zero(names_ ^ other.names_) / 8, count_, other.count_});
  }

  /// Whether the `length` bits from `start` exist, and are those of `other` from `other_start`.
  bool continues_with(int start, int length, const StretchBits& other, int other_start) const {
    if (start + length > count_) return false;
    return length == 0 || first(names_ >> 8 * start ^ other.names_ >> 8 * other_start, length) == 0;
  }

 private:
  static std::uint64_t first(std::uint64_t names, int count) {
    return names & ~std::uint64_t{0} >> (64 - 8 * count);
  }

  std::uint64_t names_ = 0;
  int count_ = 0;
};

}  // namespace

const WalkRule& select_walk(const Mover& mover, int64_t bytes, bool may_stream) {
  const WalkRule* rule = mover.walks.data();
  while ((rule->streams && !may_stream) || !rule->takes(bytes, cpu_caches().l2)) ++rule;
  return *rule;
}

Walk::Walk(const Mover& mover, const void* from, void* to, Dim* dims, int rank, const WalkRule* rule)
    : rule_(rule),
      from_(address_of(from)),
      to_(address_of(to)),
      element_bytes_(mover.element_bytes),
      source_bytes_(mover.source_bytes) {
  arguments_.bits = 0;
  rank = simplify(dims, rank);
  if (bytes_ == 0) return;
  if (rule == nullptr) rule_ = &select_walk(mover, bytes_, false);
  if (!use_odd_tile(mover.odd_tiles, dims, rank) && !use_transpose(mover.transposes, dims, rank)) {
    use_runs(mover.copies, dims, rank, rank > 0 && dims[0].from == 1 && dims[0].to == 1);
  }
  may_stream_ = rule_->streams && kernel_ != nullptr && writes_in_order(dims);
  choose_blocks();
}

Walk::Walk(const Mover& mover, std::uint64_t bits, void* to, Dim* dims, int rank)
    : rule_(mover.walks.data()),
      from_(0),
      to_(address_of(to)),
      element_bytes_(mover.element_bytes),
      source_bytes_(mover.source_bytes) {
  arguments_.bits = bits;
  // Mirroring the strides lets a fill be merged and blocked as the copy of a like tensor would be.
  for (int d = 0; d < rank; ++d) dims[d].from = dims[d].to;
  rank = simplify(dims, rank);
  if (bytes_ == 0) return;
  rule_ = &select_walk(mover, bytes_, false);
  use_runs(mover.fills, dims, rank, rank > 0 && dims[0].to == 1);
  choose_blocks();
}

/// Drops unit dimensions, turns every store forwards, sorts by the stores' stride and merges neighbours that
/// are contiguous on both sides. Returns the new rank.
int Walk::simplify(Dim* dims, int rank) {
  if (std::any_of(dims, dims + rank, [](const Dim& dim) { return dim.extent == 0; })) return 0;
  bytes_ = element_bytes_;
  int kept = 0;
  for (int d = 0; d < rank; ++d) {
    Dim dim = copy_of(dims[d]);
    if (dim.extent == 1) continue;
    if (dim.to < 0) {
      from_ += (dim.extent - 1) * dim.from * source_bytes_;
      to_ += (dim.extent - 1) * dim.to * element_bytes_;
      dim = {dim.extent, -dim.from, -dim.to};
    }
    bytes_ *= dim.extent;
    int at = kept++;
    for (; at > 0 && dims[at - 1].to > dim.to; --at) dims[at] = copy_of(dims[at - 1]);
    dims[at] = dim;
  }
  int last = 0;
  for (int d = 1; d < kept; ++d) {
    Dim& inner = dims[last];
    if (dims[d].to == inner.to * inner.extent && dims[d].from == inner.from * inner.extent) {
      inner.extent *= dims[d].extent;
    } else {
      dims[++last] = copy_of(dims[d]);
    }
  }
  return std::min(kept, last + 1);
}

void Walk::add_axis(const Dim& dim, int64_t tile) { axes_[rank_++] = {copy_of(dim), tile, tile, 1, -1}; }

void Walk::use_runs(std::span<const RunKernel> kernels, const Dim* dims, int rank, bool contiguous) {
  const int64_t run = contiguous ? dims[0].extent : 1;
  const RunKernel* chosen = kernels.data();
  while (chosen->run > run || chosen->run * element_bytes_ > rule_->tile_bytes) ++chosen;
  kernel_ = chosen->kernel;
  for (int d = 0; d < rank; ++d) add_axis(dims[d], d == 0 ? chosen->run : 1);
}

bool Walk::use_transpose(std::span<const TransposeKernel> kernels, const Dim* dims, int rank) {
  if (rank < 2 || dims[0].to != 1) return false;
  const StretchBits read(dims, rank, &Dim::from), written(dims, rank, &Dim::to);
  const int cell = read.shared_with(written);
  if (cell == read.count() || cell == written.count()) return false;
  for (const auto& [tile, kernel] : kernels) {
    if (tile.cell != cell || !written.continues_with(cell + tile.rows, tile.adjacent_columns, read, cell) ||
        !read.continues_with(cell + tile.columns, tile.adjacent_rows, written, cell)) {
      continue;
    }
    if (element_bytes_ << (cell + tile.rows + tile.columns) > rule_->tile_bytes) continue;
    std::uint32_t row_dims = 0, column_dims = 0;
    for (int bit = cell; bit < cell + tile.rows; ++bit) row_dims |= 1U << written.dim(bit);
    for (int bit = cell; bit < cell + tile.columns; ++bit) column_dims |= 1U << read.dim(bit);
    if ((row_dims & column_dims) != 0) continue;

    rank_ = 0;
    for (int d = 0; d < rank; ++d) add_axis(dims[d], 1);
    int64_t reach = 0;
    const auto take = [&](const StretchBits& side, int bit, int64_t Dim::* stride) {
      Axis& axis = axes_[side.dim(bit)];
      const int64_t step = axis.*stride * axis.tile;
      axis.block = axis.tile *= 2;
      reach += std::min(magnitude(step), kMaxReach);
      return static_cast<int32_t>(step);
    };
    for (int bit = 0; bit < cell; ++bit) take(read, bit, &Dim::from);
    for (int bit = 0; bit < tile.rows; ++bit)
      arguments_.row_from[bit] = take(written, cell + bit, &Dim::from);
    for (int bit = 0; bit < tile.columns; ++bit) arguments_.column_to[bit] = take(read, cell + bit, &Dim::to);
    // A block holds up to two tiles less a step, even when it is cut as short as it can be.
    if (!within_reach(4, reach)) continue;
    int64_t ways = 1;
    for (int bit = 0; bit < tile.columns; ++bit) {
      if (shares_cache_set(arguments_.column_to[bit] * element_bytes_)) ways *= 2;
    }
    if (ways > rule_->ways) continue;
    kernel_ = kernel;
    return true;
  }
  rank_ = 0;
  return false;
}

bool Walk::use_odd_tile(std::span<const OddKernel> kernels, const Dim* dims, int rank) {
  if (kernels.empty() || rank < 2) return false;
  const Dim* rows = dims[0].from == 1 && dims[0].to == 1 ? dims + 1 : dims;
  const int64_t cell = rows == dims ? 1 : dims[0].extent;
  const Dim* columns = std::find_if(rows + 1, dims + rank, [&](const Dim& dim) { return dim.from == cell; });
  if (rows->to != cell || columns == dims + rank) return false;
  for (const auto& [tile, kernel] : kernels) {
    if (tile.cell != cell || rows->extent < tile.rows || columns->extent < tile.columns) continue;
    if (tile.dense == OddTile::Dense::to && columns->to != tile.rows * cell) continue;
    if (tile.dense == OddTile::Dense::from &&
        (columns->extent != tile.columns || rows->from != tile.columns * cell))
      continue;
    if (element_bytes_ * cell * tile.rows * tile.columns > rule_->tile_bytes) continue;
    if (!within_reach(4 * int64_t{tile.rows}, std::min(magnitude(rows->from), kMaxReach)) ||
        !within_reach(4 * int64_t{tile.columns}, std::min(columns->to, kMaxReach)))
      continue;
    for (const Dim* dim = dims; dim != dims + rank; ++dim) {
      const int64_t side = dim < rows ? cell : dim == rows ? tile.rows : dim == columns ? tile.columns : 1;
      // The odd side is the whole of its axis. That never steps, so it can pass for a power of two.
      const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(side)));
      add_axis({rounded == side ? dim->extent : rounded, dim->from, dim->to}, rounded);
    }
    arguments_.row_from[0] = static_cast<int32_t>(rows->from);
    arguments_.column_to[0] = static_cast<int32_t>(columns->to);
    kernel_ = kernel;
    return true;
  }
  return false;
}

/// `dims` are the axes in the order of the result, with the extents that an odd tile hides.
[[gnu::cold]] bool Walk::writes_in_order(const Dim* dims) const {
  // A line at either end of a stretch may be written in two parts, which is slow.
  constexpr int64_t kLeastStretchBytes = 8 * kCacheLine;
  // A shifted tile writes a few lines twice.
  constexpr int64_t kLeastTilesOfRaggedAxis = 8;
  Address offsets = to_;
  int64_t stretch = 1;
  bool is_past_tile = false;
  for (int a = 0; a < rank_; ++a) {
    const auto& [extent, from, to] = dims[a];
    const int64_t tile = axes_[a].tile;
    if (to == stretch) {
      stretch *= extent;
    } else {
      is_past_tile = true;
    }
    if (is_past_tile && tile > 1) return false;
    if (tile >= extent) continue;
    if (extent % tile != 0 && extent < kLeastTilesOfRaggedAxis * tile) return false;
    is_past_tile = true;
    offsets |= static_cast<Address>((tile * to | extent * to) * element_bytes_);
  }
  return offsets % kStreamedPieceBytes == 0 && stretch * element_bytes_ >= kLeastStretchBytes;
}

/// Each cell of a written stretch comes from a stretch of its own, and prefetchers follow only a few.
int64_t Walk::write_bytes() const {
  // Fewer would seldom hold one whole line.
  constexpr int64_t kLeastBytes = 2 * kCacheLine;
  if (rule_->read_streams == 0) return rule_->write_bytes;
  int64_t cell = element_bytes_;
  for (const Axis& axis : std::span(axes_, rank_)) {
    if (axis.from == 1 && axis.to == 1) cell *= std::min(axis.extent, rule_->write_bytes);
  }
  return std::min(rule_->write_bytes, std::max(cell * rule_->read_streams, kLeastBytes));
}

/// Lengthens the block along the smallest strides of one side, until those dimensions hold `bytes`.
void Walk::extend_block(int64_t bytes, int64_t Dim::* stride) {
  int64_t held = element_bytes_;
  sort_by_stride(axes_, rank_, stride);
  for (Axis& axis : std::span(axes_, rank_)) {
    if (held >= bytes) return;
    const int64_t wanted = held * axis.extent <= bytes ? axis.extent : ceil_div(bytes, held);
    axis.block = std::max(axis.block, (wanted + axis.tile - 1) & -axis.tile);
    held *= std::min(axis.block, axis.extent);
  }
}

/// Whether the tiles that follow one another on one side fall in one set of the cache on the other.
bool Walk::competes(int64_t Dim::* along, int64_t Dim::* other) const {
  const Axis* next = nullptr;
  for (const Axis& axis : std::span(axes_, rank_)) {
    if (axis.extent == axis.tile) continue;
    if (next == nullptr || magnitude(axis.*along) < magnitude(next->*along)) next = &axis;
  }
  return next != nullptr && next->*other * element_bytes_ % kCacheWayBytes * next->tile % kCacheWayBytes == 0;
}

void Walk::choose_blocks() {
  bool mirrored = false;
  const std::span axes(axes_, rank_);
  if (bytes_ <= rule_->block_bytes) {
    for (Axis& axis : axes) axis.block = axis.extent;
  } else {
    mirrored = rule_->mirrors && competes(&Dim::to, &Dim::from) && !competes(&Dim::from, &Dim::to);
    extend_block(rule_->read_bytes, stride_of(Side::from, mirrored));
    extend_block(write_bytes(), stride_of(Side::to, mirrored));
    int64_t held = element_bytes_;
    for (const Axis& axis : axes) held *= std::min(axis.block, axis.extent);
    sort_by_stride(axes_, rank_, stride_of(rule_->block_order, mirrored));
    for (Axis& axis : axes) {
      if (held >= rule_->block_bytes) break;
      if (axis.block >= axis.extent) continue;
      held /= axis.block;
      axis.block = ceil_div(rule_->block_bytes, held * axis.block) * axis.block;
      held *= std::min(axis.block, axis.extent);
    }
  }
  sort_by_stride(axes_, rank_, stride_of(rule_->tile_order, mirrored));
  assign_loops();
  if (blocks_ > 1) sort_by_stride(axes_, rank_, stride_of(rule_->block_order, mirrored));
}

/// Gives the kernel's loops to the innermost axes that need one, and cuts blocks to what a kernel can index.
void Walk::assign_loops() {
  const std::span axes(axes_, rank_);
  // A ragged axis needs a loop whatever its block, for its shifted tile.
  const auto ragged = [](const Axis& axis) { return (axis.extent & (axis.tile - 1)) != 0; };
  auto spare = kMoveLoops - std::ranges::count_if(axes, ragged);
  int loops = 0;
  blocks_ = 1;
  for (Axis& axis : axes) {
    const int64_t stride = std::max(magnitude(axis.from), axis.to);
    axis.block = std::min(axis.block, axis.extent & -axis.tile);
    if (!within_reach(axis.block + axis.tile, stride)) {
      axis.block = std::max((kMaxReach / stride - axis.tile) & -axis.tile, axis.tile);
    }
    if (ragged(axis) || (axis.block > axis.tile && spare-- > 0)) {
      axis.loop = loops++;
    } else {
      axis.block = axis.tile;
    }
    if (axis.block < (axis.extent & -axis.tile)) axis.blocks = ceil_div(axis.extent & -axis.tile, axis.block);
    blocks_ *= axis.blocks;
  }
  for (; loops < kMoveLoops; ++loops) arguments_.loops[loops].count = 1;
}

void Walk::run_block(const int64_t* index, MoveArguments& whole) const {
  struct Tail {
    int loop;
    Address from;  // bytes from the block's first tile to the shifted one
    Address to;
  };
  Tail tails[2];
  int tail_count = 0;
  whole.from = from_;
  whole.to = to_;
  for (int a = 0; a < rank_; ++a) {
    const Axis& axis = axes_[a];
    const int64_t start = index[a] * axis.block;
    whole.from += start * axis.from * source_bytes_;
    whole.to += start * axis.to * element_bytes_;
    if (axis.loop < 0) continue;
    const int64_t size = index[a] + 1 == axis.blocks ? axis.extent - start : axis.block;
    const int64_t shifted = size - axis.tile;
    int64_t count = whole_tiles(size, axis.tile);
    int64_t step = axis.tile;
    if (count == 1 && shifted > 0) {
      count = 2;
      step = shifted;
    } else if (count * axis.tile != size) {
      tails[tail_count++] = {axis.loop, static_cast<Address>(shifted * axis.from * source_bytes_),
                             static_cast<Address>(shifted * axis.to * element_bytes_)};
    }
    whole.loops[axis.loop] = {static_cast<int32_t>(count), static_cast<int32_t>(step * axis.from),
                              static_cast<int32_t>(step * axis.to)};
  }
  kernel_(&whole);
  for (int subset = 1; subset < 1 << tail_count; ++subset) {
    MoveArguments edge = whole;
    for (int t = 0; t < tail_count; ++t) {
      if ((subset >> t & 1) == 0) continue;
      edge.from += tails[t].from;
      edge.to += tails[t].to;
      edge.loops[tails[t].loop].count = 1;
    }
    kernel_(&edge);
  }
}

void Walk::run(int64_t first, int64_t last) const {
  MoveArguments arguments = arguments_;
  run(first, last, arguments);
}

void Walk::run(int64_t first, int64_t last, MoveArguments& arguments) const {
  int64_t index[kMaxMoveRank];
  int64_t rest = first;
  for (int a = 0; a < rank_; ++a) {
    index[a] = rest == 0 ? 0 : rest % axes_[a].blocks;
    if (rest != 0) rest /= axes_[a].blocks;
  }
  for (int64_t block = first; block < last; ++block) {
    run_block(index, arguments);
    for (int a = 0; a < rank_ && ++index[a] == axes_[a].blocks; ++a) index[a] = 0;
  }
}

const Mover* select_mover(const MoveTable& table, IsaSet isas) {
  for (const Mover& mover : table.movers) {
    if (contains(isas, mover.isa) && suits_this_cpu(mover.cpu)) return &mover;
  }
  return nullptr;
}

void copy(const Mover& mover, const void* from, void* to, Dim* dims, int rank) {
  Walk(mover, from, to, dims, rank).run_all();
}

void fill(const Mover& mover, std::uint64_t bits, void* to, Dim* dims, int rank) {
  Walk(mover, bits, to, dims, rank).run_all();
}

}  // namespace tilewright::detail
