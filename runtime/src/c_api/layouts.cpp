#include "c_api/layouts.h"

#include <algorithm>

#include "contract/move_table.h"
#include "contract/shape_rules.h"

namespace tilewright::c_api {
namespace {

using detail::List;

/// A null list is an empty one, which the shape rules refuse where they need entries.
List list_of(const int64_t* values, int count) {
  return values == nullptr ? List() : List(values, static_cast<std::size_t>(count));
}

detail::Strided strided_of(const tilewright_view* view) {
  return {view->data, list_of(view->shape, view->rank), list_of(view->strides, view->rank)};
}

detail::TilingLists lists_of(const tilewright_tiling* tiling, int rank) {
  return {list_of(tiling->inner_dims_pos, tiling->tile_count),
          list_of(tiling->inner_tiles, tiling->tile_count), list_of(tiling->outer_dims_perm, rank)};
}

Status check_tiling(const char* operation, const tilewright_tiling* tiling) {
  TILEWRIGHT_TRY(require(operation, "tiling", tiling));
  if (tiling->tile_count < 0 || tiling->tile_count > kMaxRank) {
    return Status::error(StatusCode::invalid_argument, "%s: tile_count is %d but must be from 0 to the rank",
                         operation, tiling->tile_count);
  }
  return tiling->tile_count == 0 ? Status() : require(operation, "inner_tiles", tiling->inner_tiles);
}

Status check_out(const char* operation, const MoveTable& table, const tilewright_view* out) {
  TILEWRIGHT_TRY(check_view(operation, "out", out, 0, kMaxRank));
  const int bytes = table.movers.front().element_bytes;
  if (size_of(type_of(*out)) == bytes) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s: out is %s but this entry point is for %d-bit elements", operation,
                       name_of(type_of(*out)), 8 * bytes);
}

Status check_views(const char* operation, const MoveTable& table, const tilewright_view* source,
                   const tilewright_view* out) {
  TILEWRIGHT_TRY(check_view(operation, "source", source, 0, kMaxRank));
  TILEWRIGHT_TRY(check_out(operation, table, out));
  if (source->type == out->type) return {};
  return Status::error(StatusCode::invalid_argument, "%s: source is %s but out is %s", operation,
                       name_of(type_of(*source)), name_of(type_of(*out)));
}

Status infer(int rank, const int64_t* shape, const tilewright_tiling* tiling, int64_t* packed,
             bool* needs_padding) {
  const tilewright_view source = {nullptr, TILEWRIGHT_F32, rank, shape, nullptr};
  TILEWRIGHT_TRY(check_view("packed_shape", "source", &source, 0, kMaxRank));
  TILEWRIGHT_TRY(check_tiling("packed_shape", tiling));
  const List plain = list_of(shape, rank);
  const detail::TilingLists lists = lists_of(tiling, rank);
  int64_t extents[kMaxRank];
  TILEWRIGHT_TRY(detail::infer_packed_shape("packed_shape", plain, lists, extents));
  if (needs_padding != nullptr) *needs_padding = padding_of(plain, lists, extents) == detail::Padding::needed;
  if (packed != nullptr) std::copy_n(extents, rank + tiling->tile_count, packed);
  return {};
}

}  // namespace

Status pack(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
            const tilewright_tiling* tiling, const void* padding_value, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_views("pack", table, source, out));
  return convert_and_pack(table, nullptr, source, out, tiling, padding_value, context);
}

Status convert_and_pack(const MoveTable& table, const MoveTable* conversions, const tilewright_view* source,
                        const tilewright_view* out, const tilewright_tiling* tiling,
                        const void* padding_value, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_tiling("pack", tiling));
  return detail::pack(table, strided_of(source), strided_of(out), lists_of(tiling, source->rank),
                      padding_value, context_of(context), conversions);
}

Status unpack(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
              const tilewright_tiling* tiling, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_views("unpack", table, source, out));
  TILEWRIGHT_TRY(check_tiling("unpack", tiling));
  return detail::unpack(table, strided_of(source), strided_of(out), lists_of(tiling, out->rank),
                        context_of(context));
}

Status transpose(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
                 const int64_t* permutation, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_views("transpose", table, source, out));
  return detail::transpose(table, strided_of(source), strided_of(out), list_of(permutation, source->rank),
                           context_of(context));
}

Status pad(const MoveTable& table, const tilewright_view* source, const tilewright_view* out,
           const int64_t* low, const int64_t* high, const void* value, const tilewright_context* context) {
  TILEWRIGHT_TRY(check_views("pad", table, source, out));
  return detail::pad(table, strided_of(source), strided_of(out), list_of(low, source->rank),
                     list_of(high, source->rank), value, context_of(context));
}

Status fill(const MoveTable& table, const tilewright_view* out, const void* value,
            const tilewright_context* context) {
  TILEWRIGHT_TRY(check_out("fill", table, out));
  return detail::fill(table, strided_of(out), value, context_of(context));
}

}  // namespace tilewright::c_api

tilewright_status tilewright_packed_shape(int rank, const int64_t* shape, const tilewright_tiling* tiling,
                                          int64_t* packed_shape, bool* needs_padding) {
  return tilewright::c_api::to_c(tilewright::c_api::infer(rank, shape, tiling, packed_shape, needs_padding));
}
