// The table of block-quantized formats, and where each part of a packed matrix lies.
//
// Every format says the same thing in other bits. Along k, a weight belongs to a group of 16 or 32, and a
// group to a block. With an unsigned code q, the weight is
//
//   scale * (q - zero) + offset
//
// A packed matrix is the same on every CPU. It is panels of 16 columns, of which the last is padded with
// zero bytes. A panel is its blocks in the order of k. A block is its fields, and then the codes of each of
// its groups. A field has a value for each of the 16 columns, side by side.
//
// Codes are stored in lines of 64 bytes. A line has four bytes for each column, which belong to a quad: four
// weights that are neighbours along k. So a vector of 32-bit lanes has one column in each lane, as a
// dot-product instruction wants it. A code is cut into planes of 8, 4, 2 or 1 bits, and the narrower planes
// of several quads share a line.
#pragma once

#include <bit>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>

#include "contract/basics.h"
#include "tilewright/block_rhs.h"

namespace tilewright::detail {

inline constexpr int kPanelColumns = 16;
inline constexpr int kQuad = 4;
inline constexpr int kCodeLineBytes = kPanelColumns * kQuad;
inline constexpr int kLeastGroup = 16;
inline constexpr int kMostGroup = 32;
inline constexpr int kMostBlock = 1 << 16;
/// Of a matrix. Kernels reach across a few panels with 32 bits.
inline constexpr int kMostBlockDepth = 1 << 21;

/// What a block has besides its scale.
enum class Shift : std::uint8_t {
  none,    // the zero is the middle of the codes' range, and there is no offset
  offset,  // an offset, of the scale's type; the zero is 0
  zero,    // a zero, as a u8; there is no offset
};

/// Some adjacent bits of every code.
struct Plane {
  int low_bit;
  int bits;
  int first_line;  // in a group
  int lines;

  constexpr int line_of(int quad) const { return first_line + quad % lines; }
  /// Of the plane's lowest bit, in each byte of that line.
  constexpr int shift_of(int quad) const { return quad / lines * bits; }
};

/// All that a kernel needs to know of a format. The size of a block is apart, as MatMulNBits may have any.
struct BlockCoding {
  int bits = 4;
  int group = kMostGroup;
  Shift shift = Shift::none;
  ElementType scale_type = ElementType::f16;
  /// The block's scale is multiplied by an i8 for each group, and so is its offset.
  bool has_sub_scales = false;
  /// The form that a matmul of many rows unpacks each stretch of its rhs into. A block is one group, a code
  /// is a whole byte, and every field is an f32.
  bool is_expanded = false;
  bool operator==(const BlockCoding&) const = default;

  constexpr BlockCoding expanded() const { return {bits, group, shift, ElementType::f32, false, true}; }
  constexpr int middle() const { return 1 << (bits - 1); }
  constexpr int quads() const { return group / kQuad; }

  constexpr int stored_bits() const { return is_expanded ? 8 : bits; }
  constexpr int planes() const { return std::popcount<unsigned>(stored_bits()); }
  /// The widest plane is the first, and holds the low bits. No format has more than two.
  constexpr Plane plane(int index) const {
    const int low = static_cast<int>(std::bit_floor<unsigned>(stored_bits()));
    const auto lines = [&](int width) { return quads() * width / 8; };
    return index == 0 ? Plane{0, low, 0, lines(low)} : Plane{low, bits - low, lines(low), lines(bits - low)};
  }

  constexpr ElementType shift_type() const {
    return shift == Shift::zero && !is_expanded ? ElementType::u8 : scale_type;
  }

  // Bytes from the start of a block of `groups` groups, which starts with its scales. The sub-scales are a
  // field for each group, and so are the offsets' own.
  constexpr int64_t shifts_at() const { return kPanelColumns * size_of(scale_type); }
  constexpr int64_t sub_scales_at() const {
    return shifts_at() + (shift != Shift::none ? kPanelColumns * size_of(shift_type()) : 0);
  }
  constexpr int64_t sub_offsets_at(int64_t groups) const {
    return sub_scales_at() + (has_sub_scales ? groups * kPanelColumns : 0);
  }
  constexpr int64_t codes_at(int64_t groups) const {
    return sub_offsets_at(groups) + (has_sub_scales && shift == Shift::offset ? groups * kPanelColumns : 0);
  }
  /// Of the codes of one group.
  constexpr int64_t group_bytes() const { return kPanelColumns * group * stored_bits() / 8; }
  constexpr int64_t block_bytes(int64_t groups) const { return codes_at(groups) + groups * group_bytes(); }
};

struct BlockFormatRow {
  BlockFormat format;
  /// The weights in a block. It is 0 where a BlockLayout gives that, with the type of the scales and whether
  /// there are zero points.
  int block;
  BlockCoding coding;
};

/// In the order of BlockFormat.
inline constexpr BlockFormatRow kBlockFormats[] = {
    {BlockFormat::q4_0, 32, {.bits = 4}},
    {BlockFormat::q4_1, 32, {.bits = 4, .shift = Shift::offset}},
    {BlockFormat::q5_0, 32, {.bits = 5}},
    {BlockFormat::q5_1, 32, {.bits = 5, .shift = Shift::offset}},
    {BlockFormat::q8_0, 32, {.bits = 8}},
    {BlockFormat::q4_k, 256, {.bits = 4, .shift = Shift::offset, .has_sub_scales = true}},
    {BlockFormat::q5_k, 256, {.bits = 5, .shift = Shift::offset, .has_sub_scales = true}},
    {BlockFormat::q6_k, 256, {.bits = 6, .group = 16, .has_sub_scales = true}},
    {BlockFormat::nbits4, 0, {.bits = 4}},
    {BlockFormat::nbits8, 0, {.bits = 8}},
};

/// Whether a number from a C caller or a file is a BlockFormat.
constexpr bool is_block_format(int number) { return number >= 0 && number < std::ssize(kBlockFormats); }

constexpr const BlockFormatRow& row_of(BlockFormat format) { return kBlockFormats[static_cast<int>(format)]; }

constexpr std::optional<BlockFormat> block_format_named(std::string_view name) {
  for (const BlockFormatRow& row : kBlockFormats) {
    if (name == name_of(row.format)) return row.format;
  }
  return std::nullopt;
}

// These take a layout that packed_block_bytes accepts.

constexpr int64_t block_of(const BlockLayout& layout) {
  return row_of(layout.format).block != 0 ? row_of(layout.format).block : layout.block;
}

constexpr BlockCoding coding_of(const BlockLayout& layout) {
  BlockCoding coding = row_of(layout.format).coding;
  if (row_of(layout.format).block != 0) return coding;
  coding.group = layout.block < kMostGroup ? kLeastGroup : kMostGroup;
  coding.scale_type = layout.scale_type;
  coding.shift = layout.has_zero_points ? Shift::zero : Shift::none;
  return coding;
}

/// Of one block of a panel.
constexpr int64_t block_bytes_of(const BlockLayout& layout) {
  const BlockCoding coding = coding_of(layout);
  return coding.block_bytes(block_of(layout) / coding.group);
}

constexpr int64_t panel_bytes_of(const BlockLayout& layout) {
  return ceil_div(layout.k, block_of(layout)) * block_bytes_of(layout);
}

/// Refuses a layout that is not valid, and otherwise gives its packed size.
Status measure_blocks(const char* operation, const BlockLayout& layout, int64_t& bytes);

/// Refuses memory that cannot hold `needed` packed bytes.
Status check_block_memory(const char* operation, const void* data, std::size_t bytes, int64_t needed);

}  // namespace tilewright::detail
