// What a BlockLayout means in bytes.
#include <cinttypes>
#include <cstdio>

#include "contract/block_coding.h"
#include "contract/kernel.h"

namespace tilewright {
namespace detail {
namespace {

consteval bool formats_are_sound() {
  for (const BlockFormatRow& row : kBlockFormats) {
    const BlockCoding& coding = row.coding;
    const bool has_whole_lines = coding.planes() <= 2 && coding.plane(coding.planes() - 1).lines > 0;
    if (&row_of(row.format) != &row || !has_whole_lines || row.block % coding.group != 0) return false;
  }
  return true;
}
static_assert(formats_are_sound(),
              "kBlockFormats must be in the order of BlockFormat, a block must be whole groups, and a group "
              "must be at most two planes of whole lines");

}  // namespace

Status measure_blocks(const char* operation, const BlockLayout& layout, int64_t& bytes) {
  constexpr int64_t kMaxBytes = sizeof(void*) == 8 ? int64_t{1} << 60 : INT32_MAX;
  if (!is_block_format(static_cast<int>(layout.format))) {
    return Status::error(StatusCode::invalid_argument, "%s: %d is not a block format", operation,
                         static_cast<int>(layout.format));
  }
  const auto refuse = [&](const char* why, int64_t number = 0) {
    char reason[Status::kMessageBytes];
    std::snprintf(reason, sizeof reason, why, number);
    return Status::error(StatusCode::invalid_argument, "%s: the matrix is %" PRId64 "x%" PRId64 " %s, but %s",
                         operation, layout.k, layout.n, name_of(layout.format), reason);
  };
  if (layout.k < 0 || layout.n < 0) return refuse("an extent is negative");
  if (const int block = row_of(layout.format).block; block != 0) {
    if (layout.k % block != 0) return refuse("its k must be a multiple of %" PRId64, block);
    if (layout.block != 0 || layout.scale_type != ElementType::f16 || layout.has_zero_points)
      return refuse("only nbits4 and nbits8 take a block, a scale_type or zero points");
  } else if (layout.block < kLeastGroup || layout.block > kMostBlock ||
             !std::has_single_bit<unsigned>(layout.block)) {
    return refuse("its block is %" PRId64 ", and must be a power of two from 16 to 65536", layout.block);
  } else if (!is_one_of(layout.scale_type, ElementType::f16, ElementType::f32)) {
    return refuse("its scales must be f16 or f32");
  }
  if (layout.k > kMostBlockDepth) return refuse("its k may be at most %" PRId64, kMostBlockDepth);
  if (__builtin_mul_overflow(ceil_div(layout.n, kPanelColumns), panel_bytes_of(layout), &bytes) ||
      bytes > kMaxBytes || layout.n > kMaxBytes / 8)
    return refuse("that is too large for any memory");
  return {};
}

Status check_blocks(const char* operation, const BlockMatrix& matrix, std::size_t bytes) noexcept {
  int64_t needed = 0;
  TILEWRIGHT_TRY(measure_blocks(operation, matrix.layout, needed));
  if (matrix.table == nullptr) {
    return Status::error(StatusCode::unsupported,
                         "%s: the matrix is %s, which is not among the formats that the app named", operation,
                         name_of(matrix.layout.format));
  }
  return check_block_memory(operation, matrix.data, bytes, needed);
}

Status check_block_memory(const char* operation, const void* data, std::size_t bytes, int64_t needed) {
  if (bytes < static_cast<std::uint64_t>(needed)) {
    return Status::error(StatusCode::invalid_argument,
                         "%s: the layout needs %" PRId64 " bytes but there are %zu", operation, needed,
                         bytes);
  }
  if (needed == 0 || (data != nullptr && address_of(data) % sizeof(float) == 0)) return {};
  return Status::error(StatusCode::invalid_argument, "%s: the packed data is null or not aligned to 4 bytes",
                       operation);
}

}  // namespace detail

Result<std::size_t> packed_block_bytes(const BlockLayout& layout) noexcept {
  std::int64_t bytes = 0;
  TILEWRIGHT_TRY(detail::measure_blocks("packed_block_bytes", layout, bytes));
  return static_cast<std::size_t>(bytes);
}

}  // namespace tilewright
