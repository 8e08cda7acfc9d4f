// Where a model's file keeps each part of a block, for every format. Packing is driven by this table.
#pragma once

#include <cstdint>
#include <iterator>

#include "contract/block_coding.h"

namespace tilewright::detail {

/// Where one plane of a block's codes lies. A run of neighbouring weights takes the lowest bits of as many
/// bytes, and the next run takes the bits above those. When the bytes are full, the next ones begin.
struct SourcePlane {
  int at = 0;
  int run = 1;
};

/// How floats are quantized: which weights of a block the ends of the codes' range stand for.
enum class Fit : std::uint8_t {
  none,       // the library does not quantize to the format
  extreme,    // the lowest code is the weight of greatest magnitude, so the scale may be negative
  magnitude,  // the highest code is the greatest magnitude, and the lowest is not used
  range,      // the lowest code is the least weight, and the highest is the greatest
};

/// Positions are bytes from the start of a block. MatMulNBits has only codes in its blocks, and an array each
/// for scales and zero points.
struct BlockSource {
  BlockFormat format;
  /// Of a block. It is 0 for MatMulNBits.
  int bytes = 0;
  /// As BlockCoding::plane numbers them.
  SourcePlane planes[2] = {};
  int scale_at = 0;
  int offset_at = 0;
  /// They are i8s, or else twelve bytes that hold eight sub-scales and eight sub-offsets of six bits.
  int sub_scales_at = 0;
  bool has_six_bit_sub_scales = false;
  bool subtracts_offset = false;
  bool has_signed_codes = false;
  /// With zero points, it is Fit::range.
  Fit fit = Fit::none;
};

// clang-format off
/// In the order of BlockFormat.
inline constexpr BlockSource kBlockSources[] = {
    {.format = BlockFormat::q4_0, .bytes = 18, .planes = {{2, 16}}, .fit = Fit::extreme},
    {.format = BlockFormat::q4_1, .bytes = 20, .planes = {{4, 16}}, .offset_at = 2, .fit = Fit::range},
    {.format = BlockFormat::q5_0, .bytes = 22, .planes = {{6, 16}, {2, 1}}, .fit = Fit::extreme},
    {.format = BlockFormat::q5_1, .bytes = 24, .planes = {{8, 16}, {4, 1}}, .offset_at = 2, .fit = Fit::range},
    {.format = BlockFormat::q8_0, .bytes = 34, .planes = {{2, 1}}, .has_signed_codes = true,
     .fit = Fit::magnitude},
    {.format = BlockFormat::q4_k, .bytes = 144, .planes = {{16, 32}}, .offset_at = 2, .sub_scales_at = 4,
     .has_six_bit_sub_scales = true, .subtracts_offset = true},
    {.format = BlockFormat::q5_k, .bytes = 176, .planes = {{48, 32}, {16, 32}}, .offset_at = 2,
     .sub_scales_at = 4, .has_six_bit_sub_scales = true, .subtracts_offset = true},
    {.format = BlockFormat::q6_k, .bytes = 210, .planes = {{0, 64}, {128, 32}}, .scale_at = 208,
     .sub_scales_at = 192},
    {.format = BlockFormat::nbits4, .fit = Fit::extreme},
    {.format = BlockFormat::nbits8, .fit = Fit::extreme},
};
// clang-format on

constexpr const BlockSource& source_of(BlockFormat format) { return kBlockSources[static_cast<int>(format)]; }

constexpr Fit fit_of(const BlockLayout& layout) {
  return layout.has_zero_points ? Fit::range : source_of(layout.format).fit;
}

/// Which of a BlockPacker's kernels a valid layout takes.
constexpr int variant_of(const BlockLayout& layout) {
  return (layout.block == kLeastGroup ? 1 : 0) + (layout.scale_type == ElementType::f32 ? 2 : 0) +
         (layout.has_zero_points ? 4 : 0);
}

/// The bytes that each of a file's n rows takes in the three arrays of a RawBlocks.
struct RawRowBytes {
  int64_t data;
  int64_t scales;
  int64_t zero_points;
};

/// For a layout that packed_block_bytes accepts.
constexpr RawRowBytes raw_row_bytes(const BlockLayout& layout) {
  const int64_t blocks = ceil_div(layout.k, block_of(layout));
  if (const int bytes = source_of(layout.format).bytes; bytes != 0) return {blocks * bytes, 0, 0};
  const int bits = row_of(layout.format).coding.bits;
  return {blocks * layout.block * bits / 8, blocks * size_of(layout.scale_type),
          layout.has_zero_points ? ceil_div(blocks * bits, 8) : 0};
}

}  // namespace tilewright::detail
