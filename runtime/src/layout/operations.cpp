// Pack, unpack, transpose, pad and fill. Each validates, and then cuts its work into a few boxes of elements,
// every one of which is a strided copy or a strided fill.
#include <algorithm>
#include <cstring>

#include "contract/shape_rules.h"
#include "layout/walk.h"
#include "support/region.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// A view whose strides are spelt out.
class Operand {
 public:
  Operand(const char* name, const Strided& view, int element_bytes)
      : region_{name,
                view.data,
                element_bytes,
                static_cast<int>(view.shape.size()),
                view.shape.data(),
                view.strides.data()},
        stride_count_(view.strides.size()) {
    if (stride_count_ != 0) return;
    std::uint64_t stride = 1;  // wraps only for a shape that check() refuses
    for (int d = region_.rank; d-- > 0;) {
      dense_[d] = static_cast<int64_t>(stride);
      stride *= region_.shape[d];
    }
    region_.strides = dense_;
  }
  Operand(const Operand&) = delete;

  Status check(const char* operation) const {
    if (stride_count_ == 0 || stride_count_ == static_cast<std::size_t>(region_.rank)) {
      return check_region(operation, region_);
    }
    return Status::error(StatusCode::invalid_argument, "%s: %s is %s but has %zu strides", operation,
                         region_.name, ListText(region_).c_str(), stride_count_);
  }

  const Region& region() const { return region_; }
  int rank() const { return region_.rank; }
  int64_t extent(int d) const { return region_.shape[d]; }
  /// The stride of a dimension of one element may be anything, so it must not enter a product.
  int64_t stride(int d) const { return extent(d) > 1 ? region_.strides[d] : 0; }
  std::byte* at(int64_t offset) const {
    return static_cast<std::byte*>(const_cast<void*>(region_.data)) + offset * region_.element_bytes;
  }

 private:
  Region region_;
  std::size_t stride_count_;
  int64_t dense_[kMaxRank];
};

/// One call whose shapes are valid: its operands, its kernels and its threads.
class Call {
 public:
  Call(const MoveTable& table, const Strided& source_view, const Strided& out_view, const Context& context)
      : source("source", source_view, table.movers.front().element_bytes),
        out("out", out_view, table.movers.front().element_bytes),
        mover_(select_mover(table, usable_isas())),
        context_(context) {}

  Status check(const char* operation) const {
    TILEWRIGHT_TRY(check_context(operation, context_));
    TILEWRIGHT_TRY(source.check(operation));
    TILEWRIGHT_TRY(out.check(operation));
    TILEWRIGHT_TRY(check_distinct_elements(operation, out.region()));
    if (mover_ == nullptr) return no_usable_isa(operation);
    return check_disjoint(operation, out.region(), source.region());
  }

  /// The value may be one of out's elements, so it is read before anything is stored.
  void set_value(const void* value) { std::memcpy(&bits_, value, mover_->element_bytes); }

  void copy(int64_t from, int64_t to, Dim* dims, int rank) const {
    run(Walk(*mover_, source.at(from), out.at(to), dims, rank));
  }

  /// Describes all of out, for fill.
  void span_out(Dim* dims) const {
    for (int d = 0; d < out.rank(); ++d) dims[d] = {out.extent(d), 0, out.stride(d)};
  }

  /// `box` has out's rank.
  void fill(int64_t to, const Dim* box) const {
    Dim dims[kMaxRank];
    for (int d = 0; d < out.rank(); ++d) dims[d] = {box[d].extent, 0, box[d].to};
    run(Walk(*mover_, bits_, out.at(to), dims, out.rank()));
  }

  void fill_all() const {
    Dim box[kMaxRank];
    span_out(box);
    fill(0, box);
  }

  const Operand source;
  const Operand out;

 private:
  void run(Walk&& walk) const {
    const int64_t useful = walk.useful_threads();
    const int64_t workers = useful > 1 ? std::min<int64_t>(useful, thread_limit(context_)) : 1;
    if (workers == 1) return walk.run_all();
    const int64_t each = ceil_div(walk.blocks(), useful);
    run_pieces(context_, static_cast<int>(workers), ceil_div(walk.blocks(), each), [&](int, int64_t piece) {
      walk.run(piece * each, std::min((piece + 1) * each, walk.blocks()));
    });
  }

  const Mover* mover_;
  const Context& context_;
  std::uint64_t bits_ = 0;
};

/// How one plain dimension lies in the packed tensor.
struct Cut {
  int dim;
  int inner;      // the packed dimension of its tile, or -1
  int64_t tile;   // 1 if it is not tiled
  int64_t whole;  // tiles that it fills
  int64_t rest;   // its elements in the tile after those
};

/// One Cut for each outer dimension.
void cut_dims(const Operand& plain, const TilingLists& tiling, Cut* cuts) {
  for (int outer = 0; outer < plain.rank(); ++outer) {
    const int dim = plain_dim_of(tiling, outer);
    const int index = tile_index_of(tiling, dim);
    const int64_t extent = plain.extent(dim);
    if (index < 0) {
      cuts[outer] = {dim, -1, 1, extent, 0};
    } else {
      const int64_t tile = tiling.tiles[index];
      cuts[outer] = {dim, plain.rank() + index, tile, extent / tile, extent % tile};
    }
  }
}

/// Copies one box for each choice, in each dimension, between its whole tiles and its partial one.
void copy_tiles(const Call& call, const Operand& plain, const Operand& packed, const Cut* cuts) {
  const bool packing = &plain == &call.source;
  unsigned either = 0;
  unsigned only_partial = 0;
  for (int outer = 0; outer < plain.rank(); ++outer) {
    if (cuts[outer].rest != 0) (cuts[outer].whole == 0 ? only_partial : either) |= 1U << outer;
  }
  unsigned chosen = 0;
  do {
    Dim dims[kMaxRank];
    int rank = 0;
    const auto add = [&](int64_t extent, int64_t plain_stride, int64_t packed_stride) {
      dims[rank++] =
          packing ? Dim{extent, plain_stride, packed_stride} : Dim{extent, packed_stride, plain_stride};
    };
    int64_t plain_at = 0;
    int64_t packed_at = 0;
    for (int outer = plain.rank(); outer-- > 0;) {
      const Cut& cut = cuts[outer];
      const int64_t stride = plain.stride(cut.dim);
      if (((chosen | only_partial) >> outer & 1) != 0) {
        add(cut.rest, stride, packed.stride(cut.inner));
        plain_at += cut.whole * cut.tile * stride;
        packed_at += cut.whole * packed.stride(outer);
      } else {
        if (cut.tile > 1) add(cut.tile, stride, packed.stride(cut.inner));
        if (cut.whole > 1) add(cut.whole, cut.tile * stride, packed.stride(outer));
      }
    }
    call.copy(packing ? plain_at : packed_at, packing ? packed_at : plain_at, dims, rank);
    chosen = (chosen - either) & either;  // the next subset
  } while (chosen != 0);
}

/// Fills the spare tiles and the end of each partial one. Where that end lies in pieces of less than a cache
/// line, it is quicker to fill the whole tile, so this comes before the copies.
void fill_past_source(const Call& call, const Cut* cuts) {
  Dim box[kMaxRank];
  call.span_out(box);
  int64_t tiles = 1, whole_tiles = 1;
  for (int outer = 0; outer < call.source.rank(); ++outer) {
    tiles *= box[outer].extent;
    whole_tiles *= cuts[outer].whole;
  }
  if (whole_tiles == tiles) return;
  if (2 * whole_tiles < tiles) return call.fill(0, box);  // one fill, where most tiles need it
  for (int outer = 0; outer < call.source.rank(); ++outer) {
    const Cut& cut = cuts[outer];
    const int64_t used = cut.whole + (cut.rest != 0 ? 1 : 0);
    if (used < box[outer].extent) {
      box[outer].extent -= used;
      call.fill(used * box[outer].to, box);
    }
    if (cut.rest != 0) {
      box[outer].extent = 1;
      const int64_t piece =
          (cut.tile - cut.rest) * magnitude(box[cut.inner].to) * call.out.region().element_bytes;
      const int64_t skipped = piece < kCacheLine ? 0 : cut.rest;
      box[cut.inner].extent = cut.tile - skipped;
      call.fill(cut.whole * box[outer].to + skipped * box[cut.inner].to, box);
      box[cut.inner].extent = cut.tile;
    }
    box[outer].extent = used;
  }
}

/// Stands for the source of a fill.
constexpr int64_t kZero[] = {0};
constexpr Strided kNothing = {nullptr, kZero, {}};

Status refuse_null_value(const char* operation) {
  return Status::error(StatusCode::invalid_argument, "%s: the pointer to the value is null", operation);
}

}  // namespace

Status pack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
            const void* padding_value, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_pack_shapes(source.shape, tiling, out.shape, padding_value != nullptr));
  Call call(table, source, out, context);
  TILEWRIGHT_TRY(call.check("pack"));
  if (call.out.region().empty()) return {};
  if (padding_value != nullptr) call.set_value(padding_value);
  if (call.source.region().empty()) {
    call.fill_all();
    return {};
  }
  Cut cuts[kMaxRank];
  cut_dims(call.source, tiling, cuts);
  if (padding_value != nullptr) fill_past_source(call, cuts);
  copy_tiles(call, call.source, call.out, cuts);
  return {};
}

Status unpack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
              const Context& context) noexcept {
  TILEWRIGHT_TRY(check_unpack_shapes(out.shape, tiling, source.shape));
  const Call call(table, source, out, context);
  TILEWRIGHT_TRY(call.check("unpack"));
  if (call.out.region().empty()) return {};
  Cut cuts[kMaxRank];
  cut_dims(call.out, tiling, cuts);
  copy_tiles(call, call.out, call.source, cuts);
  return {};
}

Status transpose(const MoveTable& table, const Strided& source, const Strided& out, List permutation,
                 const Context& context) noexcept {
  TILEWRIGHT_TRY(check_transpose_shapes(source.shape, permutation, out.shape));
  const Call call(table, source, out, context);
  TILEWRIGHT_TRY(call.check("transpose"));
  if (call.out.region().empty()) return {};
  Dim dims[kMaxRank];
  call.span_out(dims);
  for (int d = 0; d < call.out.rank(); ++d)
    dims[d].from = call.source.stride(static_cast<int>(permutation[d]));
  call.copy(0, 0, dims, call.out.rank());
  return {};
}

Status pad(const MoveTable& table, const Strided& source, const Strided& out, List low, List high,
           const void* value, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_pad_shapes(source.shape, low, high, out.shape));
  if (value == nullptr) return refuse_null_value("pad");
  Call call(table, source, out, context);
  TILEWRIGHT_TRY(call.check("pad"));
  if (call.out.region().empty()) return {};
  call.set_value(value);
  if (call.source.region().empty()) {
    call.fill_all();
    return {};
  }
  // The box shrinks to the source's window one dimension at a time, and what it leaves behind is filled.
  Dim box[kMaxRank];
  call.span_out(box);
  int64_t corner = 0;
  for (int d = 0; d < call.out.rank(); ++d) {
    const int64_t extent = call.source.extent(d);
    box[d].extent = low[d];
    if (low[d] > 0) call.fill(corner, box);
    corner += low[d] * box[d].to;
    box[d].extent = high[d];
    if (high[d] > 0) call.fill(corner + extent * box[d].to, box);
    box[d].extent = extent;
    box[d].from = call.source.stride(d);
  }
  call.copy(0, corner, box, call.out.rank());
  return {};
}

Status fill(const MoveTable& table, const Strided& out, const void* value, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_shape("fill", "out", out.shape));
  if (value == nullptr) return refuse_null_value("fill");
  Call call(table, kNothing, out, context);
  TILEWRIGHT_TRY(call.check("fill"));
  if (call.out.region().empty()) return {};
  call.set_value(value);
  call.fill_all();
  return {};
}

}  // namespace tilewright::detail
