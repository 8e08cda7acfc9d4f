// Makes a BlockRhs in memory, from blocks that are quantized already or from floats. docs/blocks.md has
// examples.
//
// Several matrices with the same k may be packed as one, side by side, so that one matmul does the work of
// several. They are called its parts, and each may have any number of columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tilewright/block_rhs.h"

namespace tilewright {

/// A block-quantized k x n matrix as a model's file keeps it: n rows, each of which holds k weights. Its
/// arrays may have any alignment, and each must have exactly the size that the layout implies.
struct RawBlocks {
  /// The size and the format of the matrix.
  BlockLayout layout = {};
  /// The bytes of a GGUF tensor. For nbits4 and nbits8, they are the codes that MatMulNBits calls B, in which
  /// the last block of a row is whole even if k ends within it.
  const void* data = nullptr;
  /// The size of `data`.
  std::size_t bytes = 0;
  /// Only for nbits4 and nbits8: a scale of the layout's scale_type for each block of each row.
  const void* scales = nullptr;
  /// The size of `scales`.
  std::size_t scale_bytes = 0;
  /// Only if the layout has zero points: one for each block of each row. With nbits4, two share a byte, the
  /// first in its low half, and each row starts a new byte.
  const void* zero_points = nullptr;
  /// The size of `zero_points`.
  std::size_t zero_point_bytes = 0;
};

namespace detail {

/// The kernels that pack one format, and that quantize to it.
struct BlockPacker;

#define TILEWRIGHT_ROW(name, ...) extern "C" const BlockPacker tilewright_packer_##name;
TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW

/// Null unless `format` is one of `Named`. With none named, it may be any format, and all are linked.
template <BlockFormat... Named>
const BlockPacker* block_packer_among(BlockFormat format) {
#define TILEWRIGHT_ROW(name, ...)                                                 \
  if constexpr (sizeof...(Named) == 0 || ((Named == BlockFormat::name) || ...)) { \
    if (format == BlockFormat::name) return &tilewright_packer_##name;            \
  }
  TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
  return nullptr;
}

/// Memory of the caller's. It may take just a band of the matrix's panels, of 16 columns each. The bands of a
/// matrix, one after another, are its packed bytes.
struct BlockMemory {
  void* data = nullptr;
  std::size_t bytes = 0;
  std::int64_t first_panel = 0;
  std::int64_t most_panels = INT64_MAX;
};

// Where `memory` is null, these allocate what the caller frees with Free. The result has no table.
Result<BlockMatrix> pack_blocks(const BlockPacker* packer, std::span<const RawBlocks> parts,
                                const BlockMemory* memory, const Context& context) noexcept;
Result<BlockMatrix> quantize_blocks(const BlockPacker* packer, std::span<const AnyView> parts,
                                    const BlockLayout& layout, const BlockMemory* memory,
                                    const Context& context) noexcept;

inline BlockFormat format_of(std::span<const RawBlocks> parts) {
  return parts.empty() || parts.data() == nullptr ? BlockFormat{} : parts.front().layout.format;
}

template <BlockFormat... Named>
Result<BlockRhs> with_table(const Result<BlockMatrix>& packed, bool owned) {
  if (!packed.ok()) return packed.status();
  return BlockRhs({packed->layout, packed->data, block_table_among<Named...>(packed->layout.format)}, owned);
}

}  // namespace detail

/// Packs several matrices as one, into memory that the result owns. Their layouts may differ only in n. No
/// value changes. Pass a vector, or an array as in `std::array{q, k, v}`.
template <BlockFormat... Named>
Result<BlockRhs> pack_blocks(std::span<const RawBlocks> parts, const Context& context = {}) noexcept {
  const detail::BlockPacker* packer = detail::block_packer_among<Named...>(detail::format_of(parts));
  return detail::with_table<Named...>(detail::pack_blocks(packer, parts, nullptr, context), true);
}

/// Packs one matrix, into memory that the result owns.
template <BlockFormat... Named>
Result<BlockRhs> pack_blocks(const RawBlocks& raw, const Context& context = {}) noexcept {
  return pack_blocks<Named...>(std::span(&raw, 1), context);
}

/// Packs into your own memory, and allocates nothing. The memory must have `packed_block_bytes` for a layout
/// whose n is that of all the parts together, be aligned as for view_blocks, and outlive the result.
template <BlockFormat... Named>
Result<BlockRhs> pack_blocks(std::span<const RawBlocks> parts, void* memory, std::size_t bytes,
                             const Context& context = {}) noexcept {
  const detail::BlockPacker* packer = detail::block_packer_among<Named...>(detail::format_of(parts));
  const detail::BlockMemory given = {memory, bytes};
  return detail::with_table<Named...>(detail::pack_blocks(packer, parts, &given, context), false);
}

/// Quantizes matrices of f32, f16 or bf16 and packs them as one, into memory that the result owns. Each has
/// the layout's k rows, and their columns add up to its n. It refuses a NaN, an infinity, a weight so large
/// that its scale would overflow, and the formats q4_k, q5_k and q6_k. A block may be up to 4096 weights.
template <BlockFormat... Named>
Result<BlockRhs> quantize_blocks(std::span<const AnyView> parts, const BlockLayout& layout,
                                 const Context& context = {}) noexcept {
  const detail::BlockPacker* packer = detail::block_packer_among<Named...>(layout.format);
  return detail::with_table<Named...>(detail::quantize_blocks(packer, parts, layout, nullptr, context), true);
}

/// Quantizes one k x n matrix to `Format`. If your weights are stored n x k, pass `rhs.transposed()`. With
/// nbits4 and nbits8, it takes blocks of 32, f16 scales and no zero points.
template <BlockFormat Format, class T>
  requires(detail::is_block_operand(kElementType<T>))
Result<BlockRhs> quantize_blocks(const View<T, 2>& rhs, const Context& context = {}) noexcept {
  constexpr bool kTakesBlock = Format == BlockFormat::nbits4 || Format == BlockFormat::nbits8;
  const AnyView parts[] = {rhs};
  return quantize_blocks<Format>(parts, {Format, rhs.shape[0], rhs.shape[1], kTakesBlock ? 32 : 0}, context);
}

/// Quantizes into your own memory, and allocates nothing. The memory must have `packed_block_bytes(layout)`
/// bytes, be aligned as for view_blocks, and outlive the result.
template <BlockFormat... Named>
Result<BlockRhs> quantize_blocks(std::span<const AnyView> parts, const BlockLayout& layout, void* memory,
                                 std::size_t bytes, const Context& context = {}) noexcept {
  const detail::BlockPacker* packer = detail::block_packer_among<Named...>(layout.format);
  const detail::BlockMemory given = {memory, bytes};
  return detail::with_table<Named...>(detail::quantize_blocks(packer, parts, layout, &given, context), false);
}

}  // namespace tilewright
