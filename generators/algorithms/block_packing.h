// How the parts of a block are read from a file's bytes and put into the lines of a packed matrix. The tables
// in contract/block_source.h and contract/block_coding.h describe the two sides.
//
// Codes move a quad at a time, as a u32 with one code in each byte.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "contract/block_source.h"

namespace tilewright::gen {

/// Gives the u8 at an index.
using ByteReader = std::function<Halide::Expr(const Halide::Expr& index)>;

/// The parts of one block of one column, as the unsigned integers that are stored. Those that the format
/// lacks are undefined. The last three belong to one group.
struct BlockParts {
  Halide::Expr scale;
  Halide::Expr shift;
  Halide::Expr sub_scale;
  Halide::Expr sub_offset;
  /// One plane of one quad, in the lowest bits of each byte.
  std::function<Halide::Expr(int plane, int quad)> codes;
};

/// The unsigned number in `count` bytes, of which the lowest comes first. They may have any alignment.
inline Halide::Expr little_endian(const ByteReader& bytes, const Halide::Expr& at, int count) {
  const Halide::Type type = Halide::UInt(8 * count);
  Halide::Expr number = Halide::cast(type, bytes(at));
  for (int i = 1; i < count; ++i) number = number | Halide::cast(type, bytes(at + i)) << 8 * i;
  return number;
}

/// `bits` bits of each byte of a u32, from bit `low` up.
inline Halide::Expr bits_of_each_byte(const Halide::Expr& quad, const Halide::Expr& low, int bits) {
  const std::uint32_t mask = ((1U << bits) - 1) * 0x01010101U;
  return quad >> Halide::cast<std::uint32_t>(low) & Halide::Expr(mask);
}

/// A plane of `bits` bits, of the quad that starts with weight `first` of a raw block.
inline Halide::Expr raw_quad(const ByteReader& block, const detail::SourcePlane& plane, int bits,
                             const Halide::Expr& first) {
  const int runs_in_byte = 8 / bits;
  const Halide::Expr run = first / plane.run;
  const Halide::Expr at = plane.at + run / runs_in_byte * plane.run + first % plane.run;
  const Halide::Expr low = run % runs_in_byte * bits;
  if (plane.run > 1 || bits == 8)
    return bits_of_each_byte(little_endian(block, at, detail::kQuad), low, bits);

  // Neighbours share a byte, so each must move up into its own.
  const Halide::Expr together =
      Halide::cast<std::uint32_t>(little_endian(block, at, (detail::kQuad * bits + 7) / 8)) >>
      Halide::cast<std::uint32_t>(low);
  Halide::Expr quad = Halide::cast<std::uint32_t>(0);
  for (int i = 0; i < detail::kQuad; ++i)
    quad = quad | (together & ((1 << bits) - 1) << i * bits) << i * (8 - bits);
  return quad;
}

/// A sub-scale of six bits if `which` is 0, and a sub-offset if it is 1. Those of the first four groups are
/// the low bits of four bytes each. The others keep their top two bits above those, and share four more bytes
/// for the rest.
inline Halide::Expr six_bit_field(const ByteReader& block, int at, int which, const Halide::Expr& group) {
  const Halide::Expr own = block(at + 4 * which + group % 4);
  const Halide::Expr shared = block(at + 8 + group % 4);
  return Halide::select(group < 4, own & 63, (shared >> 4 * which & 15) | (own >> 6) << 4);
}

/// The parts that lie in a raw block itself. For MatMulNBits, only the codes do.
inline BlockParts raw_parts(const ByteReader& block, const detail::BlockSource& source,
                            const detail::BlockCoding& coding, const Halide::Expr& group) {
  BlockParts parts;
  parts.codes = [=](int plane, int quad) {
    const Halide::Expr codes = raw_quad(block, source.planes[plane], coding.plane(plane).bits,
                                        group * coding.group + quad * detail::kQuad);
    return source.has_signed_codes ? codes ^ Halide::Expr(0x80808080U) : codes;
  };
  if (source.bytes == 0) return parts;
  parts.scale = little_endian(block, source.scale_at, 2);
  if (coding.shift == detail::Shift::offset) {
    const std::uint16_t sign = source.subtracts_offset ? 0x8000 : 0;
    parts.shift = little_endian(block, source.offset_at, 2) ^ Halide::Expr(sign);
  }
  if (source.has_six_bit_sub_scales) {
    parts.sub_scale = six_bit_field(block, source.sub_scales_at, 0, group);
    parts.sub_offset = six_bit_field(block, source.sub_scales_at, 1, group);
  } else if (coding.has_sub_scales) {
    parts.sub_scale = block(source.sub_scales_at + group);
  }
  return parts;
}

/// Number `index` of a row of MatMulNBits' zero points.
inline Halide::Expr raw_zero_point(const ByteReader& row, int bits, const Halide::Expr& index) {
  const int in_byte = 8 / bits;
  return row(index / in_byte) >> Halide::cast<std::uint8_t>(index % in_byte * bits) & ((1 << bits) - 1);
}

/// One column's four bytes in each line of a group. If `weights` is defined, the codes after so many are 0.
inline std::vector<Halide::Expr> packed_lines(const BlockParts& parts, const detail::BlockCoding& coding,
                                              const Halide::Expr& weights) {
  std::vector<Halide::Expr> lines(coding.group_bytes() / detail::kCodeLineBytes, Halide::Expr(0U));
  for (int index = 0; index < coding.planes(); ++index) {
    const detail::Plane plane = coding.plane(index);
    for (int quad = 0; quad < coding.quads(); ++quad) {
      Halide::Expr codes = parts.codes(index, quad);
      if (weights.defined()) {
        const Halide::Expr kept = Halide::clamp(weights - quad * detail::kQuad, 0, detail::kQuad);
        const Halide::Expr above = Halide::cast<std::uint64_t>(1) << Halide::cast<std::uint64_t>(8 * kept);
        codes = codes & Halide::cast<std::uint32_t>(above - 1);
      }
      Halide::Expr& line = lines[plane.line_of(quad)];
      line = line | codes << plane.shift_of(quad);
    }
  }
  return lines;
}

}  // namespace tilewright::gen
