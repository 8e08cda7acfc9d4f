// Pack, unpack, transpose, pad and fill. Each validates, and then describes its work as a Relayout.
#include <algorithm>
#include <cstring>

#include "contract/shape_rules.h"
#include "layout/staging.h"
#include "os/float_state.h"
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

 private:
  Region region_;
  std::size_t stride_count_;
  int64_t dense_[kMaxRank];
};

/// One call whose shapes are valid: its operands, its kernels and its threads.
class Call {  // NOLINT(*-member-init)
 public:
  /// `conversions` is null unless the source has another type.
  Call(const MoveTable& table, const MoveTable* conversions, const Strided& source_view,
       const Strided& out_view, const Context& context)
      : source("source", source_view,
               (conversions != nullptr ? *conversions : table).movers.front().source_bytes),
        out("out", out_view, table.movers.front().element_bytes),
        mover_(select_mover(table, usable_isas())),
        converter_(conversions != nullptr ? select_mover(*conversions, usable_isas()) : nullptr),
        context_(context) {}

  Status check(const char* operation) const {
    TILEWRIGHT_TRY(check_context(operation, context_));
    TILEWRIGHT_TRY(source.check(operation));
    TILEWRIGHT_TRY(out.check(operation));
    TILEWRIGHT_TRY(check_distinct_elements(operation, out.region()));
    if (mover_ == nullptr) return no_usable_isa(operation);
    return check_disjoint(operation, out.region(), source.region());
  }

  /// Each dimension d of out holds dimension source_dim(d) of the source, after low(d) elements of padding.
  template <class SourceDim, class Low>
  void cut_into_elements(const SourceDim& source_dim, const Low& low) {
    relayout_.packs = true;
    relayout_.rank = out.rank();
    for (int d = 0; d < out.rank(); ++d)
      relayout_.cuts[d] = {source.extent(source_dim(d)), 1, out.extent(d), low(d),
                           source.stride(source_dim(d)), 0, out.stride(d)};
  }

  void cut_into_tiles(const TilingLists& tiling, bool packs) {
    const Operand& plain = packs ? source : out;
    const Operand& packed = packs ? out : source;
    relayout_.packs = packs;
    relayout_.rank = plain.rank();
    for (int outer = 0; outer < plain.rank(); ++outer) {
      const int dim = plain_dim_of(tiling, outer);
      const int index = tile_index_of(tiling, dim);
      // An unpack leaves alone what lies beyond the edge: spare tiles, and the rest of a tile that is too
      // large.
      const int64_t tile =
          index < 0 ? 1 : std::min(tiling.tiles[index], packs ? INT64_MAX : plain.extent(dim));
      const int64_t tiles = packs ? packed.extent(outer) : ceil_div(plain.extent(dim), tile);
      relayout_.cuts[outer] = {plain.extent(dim),
                               tile,
                               tiles,
                               0,
                               plain.stride(dim),
                               index < 0 ? 0 : packed.stride(plain.rank() + index),
                               packed.stride(outer)};
    }
  }

  /// Makes every element of out padding.
  void cut_into_padding() {
    relayout_.packs = true;
    relayout_.rank = std::max(out.rank(), 1);
    relayout_.cuts[0] = {0, 1, 1, 0, 0, 0, 0};
    for (int d = 0; d < out.rank(); ++d) relayout_.cuts[d] = {0, 1, out.extent(d), 0, 0, 0, out.stride(d)};
  }

  /// The value may be null. It may be one of out's elements, so it is read before anything is stored.
  void run(const void* value) {
    relayout_.from = address_of(source.region().data);
    relayout_.to = address_of(out.region().data);
    relayout_.padding = 0;
    if (value != nullptr) std::memcpy(&relayout_.padding, value, mover_->element_bytes);
    const os::RoundingToNearest rounding(converter_ != nullptr);
    run_relayout(*mover_, converter_, relayout_, context_);
  }

  const Operand source;
  const Operand out;

 private:
  const Mover* mover_;
  const Mover* converter_;
  const Context& context_;
  Relayout relayout_;
};

/// Stands for the source of a fill.
constexpr int64_t kZero[] = {0};
constexpr Strided kNothing = {nullptr, kZero, {}};

Status refuse_null_value(const char* operation) {
  return Status::error(StatusCode::invalid_argument, "%s: the pointer to the value is null", operation);
}

}  // namespace

Status pack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
            const void* padding_value, const Context& context, const MoveTable* conversions) noexcept {
  TILEWRIGHT_TRY(check_pack_shapes(source.shape, tiling, out.shape, padding_value != nullptr));
  Call call(table, conversions, source, out, context);
  TILEWRIGHT_TRY(call.check("pack"));
  if (call.out.region().empty()) return {};
  if (call.source.region().empty()) {
    call.cut_into_padding();
  } else {
    call.cut_into_tiles(tiling, true);
  }
  call.run(padding_value);
  return {};
}

Status unpack(const MoveTable& table, const Strided& source, const Strided& out, const TilingLists& tiling,
              const Context& context) noexcept {
  TILEWRIGHT_TRY(check_unpack_shapes(out.shape, tiling, source.shape));
  Call call(table, nullptr, source, out, context);
  TILEWRIGHT_TRY(call.check("unpack"));
  if (call.out.region().empty()) return {};
  call.cut_into_tiles(tiling, false);
  call.run(nullptr);
  return {};
}

Status transpose(const MoveTable& table, const Strided& source, const Strided& out, List permutation,
                 const Context& context) noexcept {
  TILEWRIGHT_TRY(check_transpose_shapes(source.shape, permutation, out.shape));
  Call call(table, nullptr, source, out, context);
  TILEWRIGHT_TRY(call.check("transpose"));
  if (call.out.region().empty()) return {};
  call.cut_into_elements([&](int d) { return static_cast<int>(permutation[d]); }, [](int) { return 0; });
  call.run(nullptr);
  return {};
}

Status pad(const MoveTable& table, const Strided& source, const Strided& out, List low, List high,
           const void* value, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_pad_shapes(source.shape, low, high, out.shape));
  if (value == nullptr) return refuse_null_value("pad");
  Call call(table, nullptr, source, out, context);
  TILEWRIGHT_TRY(call.check("pad"));
  if (call.out.region().empty()) return {};
  if (call.source.region().empty()) {
    call.cut_into_padding();
  } else {
    call.cut_into_elements([](int d) { return d; }, [&](int d) { return low[d]; });
  }
  call.run(value);
  return {};
}

Status fill(const MoveTable& table, const Strided& out, const void* value, const Context& context) noexcept {
  TILEWRIGHT_TRY(check_shape("fill", "out", out.shape));
  if (value == nullptr) return refuse_null_value("fill");
  Call call(table, nullptr, kNothing, out, context);
  TILEWRIGHT_TRY(call.check("fill"));
  if (call.out.region().empty()) return {};
  call.cut_into_padding();
  call.run(value);
  return {};
}

}  // namespace tilewright::detail
