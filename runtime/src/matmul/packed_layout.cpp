// What a PackedLayout means in bytes.
#include <cinttypes>
#include <cstdio>
#include <string_view>

#include "contract/types.h"
#include "matmul/request.h"

namespace tilewright {
namespace detail {

namespace {

/// "a rhs is f32, f64 or i8", for the types that there are.
struct RhsTypesText {
  [[gnu::cold]] RhsTypesText() {
    int used = 0;
    for (const RhsRow& row : kRhsTypes) {
      const char* before = used == 0 ? "a rhs is " : &row + 1 == std::end(kRhsTypes) ? " or " : ", ";
      used += std::snprintf(text + used, sizeof text - used, "%s%s", before, name_of(row.rhs));
    }
  }
  char text[Status::kMessageBytes] = {};
};

}  // namespace

Status measure_packed(const char* operation, const PackedLayout& layout, PackedSize& size) {
  using namespace std::string_view_literals;
  constexpr int32_t kMaxTile = 1 << 16;
  constexpr int64_t kMaxBytes = sizeof(void*) == 8 ? int64_t{1} << 60 : INT32_MAX;
  const std::string_view tiles(layout.order, 2);
  const std::string_view inside(layout.order + 2, 3);
  const auto refuse = [&](const char* why) {
    return Status::error(
        StatusCode::invalid_argument,
        "%s: the packed layout is %" PRId64 "x%" PRId64 " %s, %.4s in tiles of %dx%d, but %s", operation,
        layout.k, layout.n, name_of(layout.type), layout.order, layout.tile_k, layout.tile_n, why);
  };
  if (find_rhs_row(layout.type) == nullptr) return refuse(RhsTypesText().text);
  if (layout.k < 0 || layout.n < 0) return refuse("an extent is negative");
  if (layout.tile_k < 1 || layout.tile_n < 1 || layout.tile_k > kMaxTile || layout.tile_n > kMaxTile)
    return refuse("a tile's sides are 1 to 65536");
  if ((tiles != "NK" && tiles != "KN") || (inside != "nk\0"sv && inside != "kn\0"sv)) {
    return refuse("the order must be NKnk, NKkn, KNnk or KNkn");
  }
  if (layout.k >= kMaxBytes / 8 || layout.n >= kMaxBytes / 8 ||
      __builtin_mul_overflow(round_up(layout.k, layout.tile_k),
                             round_up(layout.n, layout.tile_n) * size_of(layout.type), &size.bytes) ||
      size.bytes > kMaxBytes) {
    return refuse("that is too large for any memory");
  }
  size.tiles_bytes = size.bytes;
  if (is_quantized(layout.type)) {
    size.tiles_bytes = round_up(size.bytes, kCacheLine);
    size.bytes = size.tiles_bytes + layout.n * size_of(ElementType::i32);
  }
  return {};
}

Status check_packed(const char* operation, ElementType type, const PackedLayout& layout, const void* data,
                    std::size_t bytes) noexcept {
  PackedSize size = {};
  TILEWRIGHT_TRY(measure_packed(operation, layout, size));
  if (layout.type != type) {
    return Status::error(StatusCode::invalid_argument, "%s: the layout is for %s but the elements are %s",
                         operation, name_of(layout.type), name_of(type));
  }
  if (bytes < static_cast<std::uint64_t>(size.bytes)) {
    return Status::error(StatusCode::invalid_argument,
                         "%s: the layout needs %" PRId64 " bytes but there are %zu", operation, size.bytes,
                         bytes);
  }
  const int alignment = is_quantized(type) ? size_of(ElementType::i32) : size_of(type);
  if (size.bytes == 0 || (data != nullptr && address_of(data) % alignment == 0)) return {};
  return Status::error(StatusCode::invalid_argument, "%s: the packed data is null or not aligned to %d bytes",
                       operation, alignment);
}

}  // namespace detail

Result<std::size_t> packed_bytes(const PackedLayout& layout) noexcept {
  detail::PackedSize size = {};
  TILEWRIGHT_TRY(detail::measure_packed("packed_bytes", layout, size));
  return static_cast<std::size_t>(size.bytes);
}

}  // namespace tilewright
