// Packs blocks that are quantized already.
#include <cinttypes>
#include <cstdio>

#include "block_packing/destination.h"

namespace tilewright::detail {
namespace {

constexpr const char* kOperation = "pack_blocks";

/// The layout of all the parts together.
Status join_layouts(const PartList<RawBlocks>& parts, BlockLayout& joined) {
  joined = parts[0].layout;
  joined.n = 0;
  for (std::size_t index = 0; index < parts.count; ++index) {
    const BlockLayout layout = parts[index].layout;
    int64_t bytes = 0;
    TILEWRIGHT_TRY(measure_blocks(kOperation, layout, bytes));
    BlockLayout widened = layout;
    widened.n = joined.n;
    if (layout.format != joined.format || layout.k != joined.k) {
      return Status::error(
          StatusCode::invalid_argument,
          "%s: part %zu is %s with a k of %" PRId64 ", but part 0 is %s with a k of %" PRId64, kOperation,
          index, name_of(layout.format), layout.k, name_of(joined.format), joined.k);
    }
    if (widened != joined) {
      return Status::error(
          StatusCode::invalid_argument,
          "%s: part %zu differs from part 0 in its block, its scales' type or its zero points", kOperation,
          index);
    }
    // Measuring at each step keeps the sum far from overflow.
    joined.n += layout.n;
    TILEWRIGHT_TRY(measure_blocks(kOperation, joined, bytes));
  }
  return {};
}

Status check_arrays(const Destination& destination, const RawBlocks& raw, std::size_t index) {
  const RawRowBytes row = raw_row_bytes(raw.layout);
  const auto check = [&](const char* array, const void* data, std::size_t bytes, int64_t row_bytes) {
    char name[64];
    std::snprintf(name, sizeof name, "`%s` of part %zu", array, index);
    const int64_t needed = raw.layout.n * row_bytes;
    if (bytes == static_cast<std::uint64_t>(needed))
      return destination.check_source(bytes_region(name, data, needed));
    return Status::error(StatusCode::invalid_argument,
                         "%s: %s has %zu bytes, but its %" PRId64 "x%" PRId64 " %s layout takes %" PRId64,
                         kOperation, name, bytes, raw.layout.k, raw.layout.n, name_of(raw.layout.format),
                         needed);
  };
  TILEWRIGHT_TRY(check("data", raw.data, raw.bytes, row.data));
  TILEWRIGHT_TRY(check("scales", raw.scales, raw.scale_bytes, row.scales));
  return check("zero_points", raw.zero_points, raw.zero_point_bytes, row.zero_points);
}

}  // namespace

Result<BlockMatrix> pack_parts(const BlockPacker* packer, const PartList<RawBlocks>& parts,
                               const BlockMemory* memory, const Context& context) {
  BlockLayout layout;
  Destination destination;
  TILEWRIGHT_TRY(check_parts(kOperation, parts.list, parts.count));
  TILEWRIGHT_TRY(join_layouts(parts, layout));
  TILEWRIGHT_TRY(destination.plan(kOperation, packer, layout, memory, context));
  for (std::size_t index = 0; index < parts.count; ++index)
    TILEWRIGHT_TRY(check_arrays(destination, parts[index], index));
  TILEWRIGHT_TRY(destination.open());

  const RawRowBytes row = raw_row_bytes(layout);
  const auto width = [&](std::size_t part) { return parts[part].layout.n; };
  destination.for_each_strip(width, [&](const Strip& strip) {
    const RawBlocks raw = parts[strip.part];
    const auto rows = [&](const void* array, int64_t row_bytes) -> PackArguments::Rows {
      return {address_of(array) + strip.first_in_part * row_bytes, static_cast<int32_t>(row_bytes)};
    };
    PackArguments arguments = {.source = rows(raw.data, row.data),
                               .scales = rows(raw.scales, row.scales),
                               .zero_points = rows(raw.zero_points, row.zero_points),
                               .columns = static_cast<int32_t>(strip.columns)};
    destination.aim(arguments, strip.first, 0, layout.k);
    destination.kernels().pack(&arguments);
  });
  return destination.finish();
}

Result<BlockMatrix> pack_blocks(const BlockPacker* packer, std::span<const RawBlocks> parts,
                                const BlockMemory* memory, const Context& context) noexcept {
  return pack_parts(packer, list_of(parts), memory, context);
}

}  // namespace tilewright::detail
