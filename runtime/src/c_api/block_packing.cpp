// The C entry points that make a block-quantized matrix.
#include "block_packing/parts.h"
#include "c_api/blocks.h"

namespace tilewright::c_api {
namespace {

/// What the two functions have in common.
struct Request {
  const char* operation;
  const tilewright_block_kernels* const* list;
  detail::BlockMemory memory;
  tilewright_block_rhs* rhs;

  /// Fills in `rhs` from `make(packer, memory)`.
  template <class Make>
  Status run(BlockFormat format, const Make& make) const {
    TILEWRIGHT_TRY(require(operation, "kernels", list));
    TILEWRIGHT_TRY(require(operation, "rhs", rhs));
    const tilewright_block_kernels& kernels = find_kernels(list, format);
    const bool allocates = memory.data == nullptr && memory.bytes == 0;
    const Result<detail::BlockMatrix> made = make(kernels.packer, allocates ? nullptr : &memory);
    if (made.ok())
      *rhs = {to_c(made->layout), made->data, *packed_block_bytes(made->layout), &kernels, allocates};
    return made.status();
  }
};

RawBlocks raw_blocks_at(const void* list, std::size_t index) {
  const tilewright_raw_blocks& raw = static_cast<const tilewright_raw_blocks*>(list)[index];
  return {layout_of(raw.layout), raw.data,        raw.bytes,           raw.scales,
          raw.scale_bytes,       raw.zero_points, raw.zero_point_bytes};
}

Status pack(const Request& request, const tilewright_raw_blocks* parts, std::size_t count,
            const Context& context) {
  TILEWRIGHT_TRY(detail::check_parts(request.operation, parts, count));
  return request.run(layout_of(parts[0].layout).format, [&](const auto* packer, const auto* memory) {
    return detail::pack_parts(packer, {parts, count, raw_blocks_at}, memory, context);
  });
}

Status quantize(const Request& request, const tilewright_view* parts, std::size_t count,
                const tilewright_block_layout* given, const Context& context) {
  TILEWRIGHT_TRY(detail::check_parts(request.operation, parts, count));
  for (std::size_t i = 0; i < count; ++i)
    TILEWRIGHT_TRY(check_view(request.operation, "a part", parts + i, 2, 2));
  TILEWRIGHT_TRY(require(request.operation, "layout", given));
  const BlockLayout layout = layout_of(*given);
  return request.run(layout.format, [&](const auto* packer, const auto* memory) {
    return detail::quantize_parts(packer, parts_of(parts, count), layout, memory, context);
  });
}

}  // namespace
}  // namespace tilewright::c_api

namespace c = tilewright::c_api;

tilewright_status tilewright_pack_blocks(const tilewright_block_kernels* const* kernels,
                                         const tilewright_raw_blocks* parts, size_t count, void* memory,
                                         size_t bytes, const tilewright_context* context,
                                         tilewright_block_rhs* rhs) {
  return c::to_c(
      c::pack({"pack_blocks", kernels, {memory, bytes}, rhs}, parts, count, c::context_of(context)));
}

tilewright_status tilewright_quantize_blocks(const tilewright_block_kernels* const* kernels,
                                             const tilewright_view* parts, size_t count,
                                             const tilewright_block_layout* layout, void* memory,
                                             size_t bytes, const tilewright_context* context,
                                             tilewright_block_rhs* rhs) {
  return c::to_c(c::quantize({"quantize_blocks", kernels, {memory, bytes}, rhs}, parts, count, layout,
                             c::context_of(context)));
}
