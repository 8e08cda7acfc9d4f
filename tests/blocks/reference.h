// Block-quantized matrices as files keep them, and a plain decoder that shares no code with the library.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "matmul/reference.h"
#include "tilewright/pack_blocks.h"

/// For the template arguments of a function that may be given any format.
#define EVERY_BLOCK_FORMAT                                                                       \
  BlockFormat::q4_0, BlockFormat::q4_1, BlockFormat::q5_0, BlockFormat::q5_1, BlockFormat::q8_0, \
      BlockFormat::q4_k, BlockFormat::q5_k, BlockFormat::q6_k, BlockFormat::nbits4, BlockFormat::nbits8

namespace tilewright::test {

struct RawFormat {
  int bits;
  // The rest is 0 for MatMulNBits.
  int block = 0;
  int bytes = 0;
  int first_half = 0;  // where the block's f16 fields start
  int halves = 0;
};

inline RawFormat raw_format(BlockFormat format) {
  constexpr RawFormat kFormats[] = {{4, 32, 18, 0, 1},
                                    {4, 32, 20, 0, 2},
                                    {5, 32, 22, 0, 1},
                                    {5, 32, 24, 0, 2},
                                    {8, 32, 34, 0, 1},
                                    {4, 256, 144, 0, 2},
                                    {5, 256, 176, 0, 2},
                                    {6, 256, 210, 208, 1},
                                    {4},
                                    {8}};
  return kFormats[static_cast<int>(format)];
}

inline bool is_nbits(const BlockLayout& layout) { return raw_format(layout.format).block == 0; }
inline int64_t block_size(const BlockLayout& layout) {
  return raw_format(layout.format).block + layout.block;
}

/// Every GGUF format, and MatMulNBits with each type of scale, with zero points and without, in blocks of 16,
/// 32 and 128. Their k and n are 0.
inline std::vector<BlockLayout> every_layout() {
  std::vector<BlockLayout> layouts;
  for (const BlockFormat format : {EVERY_BLOCK_FORMAT}) {
    if (!is_nbits({format})) {
      layouts.push_back({format});
      continue;
    }
    for (const int block : {16, 32, 128}) {
      for (const ElementType type : {ElementType::f16, ElementType::f32}) {
        for (const bool zeros : {false, true}) layouts.push_back({format, 0, 0, block, type, zeros});
      }
    }
  }
  return layouts;
}

/// `layout` with that size, but with k rounded up to whole blocks if it is one of GGUF's.
inline BlockLayout sized(BlockLayout layout, int64_t k, int64_t n) {
  const int64_t unit = is_nbits(layout) ? 1 : block_size(layout);
  layout.k = (k + unit - 1) / unit * unit;
  layout.n = n;
  return layout;
}

/// For SCOPED_TRACE.
inline std::string describe(const BlockLayout& layout) {
  std::string text = std::to_string(layout.k) + "x" + std::to_string(layout.n) + " " + name_of(layout.format);
  if (!is_nbits(layout)) return text;
  return text + ", block " + std::to_string(layout.block) + ", " + name_of(layout.scale_type) +
         (layout.has_zero_points ? ", zero points" : "");
}

/// A weight is scale * steps + offset. For GGUF, f32s hold all three and the product exactly.
struct Weight {
  float scale;
  int steps;  // the code, less its zero
  float offset = -0.0F;

  float value() const { return static_cast<float>(static_cast<double>(scale) * steps + offset); }
};

struct RawMatrix {
  BlockLayout layout;
  std::vector<std::uint8_t> data = {};
  std::vector<std::uint8_t> scales = {};
  std::vector<std::uint8_t> zero_points = {};

  RawBlocks raw() const {
    return {layout,        data.data(),        data.size(),       scales.data(),
            scales.size(), zero_points.data(), zero_points.size()};
  }

  int64_t blocks() const { return (layout.k + block_size(layout) - 1) / block_size(layout); }

  Weight at(int64_t row, int64_t column) const {
    const int64_t block = row / block_size(layout);
    const auto place = static_cast<int>(row % block_size(layout));
    if (is_nbits(layout)) return nbits_weight(column, block, place);
    return gguf_weight(&data[(column * blocks() + block) * raw_format(layout.format).bytes], place);
  }

  /// The k x n matrix, row by row.
  std::vector<float> values() const {
    std::vector<float> all;
    for (int64_t row = 0; row < layout.k; ++row) {
      for (int64_t column = 0; column < layout.n; ++column) all.push_back(at(row, column).value());
    }
    return all;
  }

  static float float_at(const std::uint8_t* bytes, ElementType type = ElementType::f16) {
    if (type == ElementType::f16) return static_cast<float>(decode(bytes[0] | bytes[1] << 8, 10));
    float number = 0;
    std::memcpy(&number, bytes, sizeof number);
    return number;
  }

 private:
  static int nibble(int byte, bool high) { return high ? byte >> 4 : byte & 15; }

  Weight nbits_weight(int64_t column, int64_t block, int place) const {
    const int64_t index = column * blocks() + block;
    const float scale = float_at(&scales[index * size_of(layout.scale_type)], layout.scale_type);
    if (layout.format == BlockFormat::nbits8)
      return {scale,
              data[index * layout.block + place] - (layout.has_zero_points ? zero_points[index] : 128)};
    const int zero = layout.has_zero_points
                         ? nibble(zero_points[column * ((blocks() + 1) / 2) + block / 2], block % 2 != 0)
                         : 8;
    return {scale, nibble(data[(index * layout.block + place) / 2], place % 2 != 0) - zero};
  }

  Weight gguf_weight(const std::uint8_t* b, int i) const {
    const auto low = [&](int at) { return nibble(b[at + i % 16], i >= 16); };
    const auto fifth = [&](int at) { return (b[at + i / 8] >> i % 8 & 1) * 16; };
    switch (layout.format) {
      case BlockFormat::q4_0: return {float_at(b), low(2) - 8};
      case BlockFormat::q4_1: return {float_at(b), low(4), float_at(b + 2)};
      case BlockFormat::q5_0: return {float_at(b), low(6) + fifth(2) - 16};
      case BlockFormat::q5_1: return {float_at(b), low(8) + fifth(4), float_at(b + 2)};
      case BlockFormat::q8_0: return {float_at(b), static_cast<std::int8_t>(b[2 + i])};
      case BlockFormat::q6_k: {
        const int half = i / 128, quarter = i % 128 / 32;
        const int code = nibble(b[64 * half + i % 64], quarter >= 2) +
                         (b[128 + 32 * half + i % 32] >> 2 * quarter & 3) * 16;
        return {float_at(b + 208) * static_cast<float>(static_cast<std::int8_t>(b[192 + i / 16])), code - 32};
      }
      default: break;
    }
    const int g = i / 32;
    const int times = g < 4 ? b[4 + g] % 64 : b[8 + g] % 16 + b[g] / 64 * 16;
    const int minus = g < 4 ? b[8 + g] % 64 : b[8 + g] / 16 + b[4 + g] / 64 * 16;
    const bool has_fifth = layout.format == BlockFormat::q5_k;
    const int code = nibble(b[(has_fifth ? 48 : 16) + g / 2 * 32 + i % 32], g % 2 != 0) +
                     (has_fifth ? (b[16 + i % 32] >> g & 1) * 16 : 0);
    return {float_at(b) * static_cast<float>(times), code, -float_at(b + 2) * static_cast<float>(minus)};
  }
};

/// Every byte of the codes, the sub-scales and the zero points is random, also beyond k. Scales and offsets
/// have either sign and a magnitude from 2^-8 to 1, and one in 32 is zero.
inline RawMatrix random_raw(const BlockLayout& layout, Random& random) {
  const auto noise = [&](int64_t size) {
    std::vector<std::uint8_t> bytes(size);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
    return bytes;
  };
  const auto put_scale = [&](std::uint8_t* to, ElementType type) {
    const auto digits = static_cast<float>(between(random, 1 << 23, (1 << 24) - 1));
    const float size = std::ldexp(digits, static_cast<int>(between(random, -31, -24)));
    const float scale = random() % 32 == 0 ? 0 : random() % 2 == 0 ? size : -size;
    const std::uint16_t half = encode(scale, 10);
    std::memcpy(to, type == ElementType::f16 ? static_cast<const void*>(&half) : &scale, size_of(type));
  };
  RawMatrix matrix = {layout};
  const RawFormat format = raw_format(layout.format);
  const int64_t blocks = layout.n * matrix.blocks();
  if (!is_nbits(layout)) {
    matrix.data = noise(blocks * format.bytes);
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t i = 0; i < format.halves; ++i)
        put_scale(&matrix.data[block * format.bytes + format.first_half + 2 * i], ElementType::f16);
    }
    return matrix;
  }
  matrix.data = noise(blocks * layout.block * format.bits / 8);
  matrix.scales.resize(blocks * size_of(layout.scale_type));
  for (int64_t block = 0; block < blocks; ++block)
    put_scale(&matrix.scales[block * size_of(layout.scale_type)], layout.scale_type);
  if (layout.has_zero_points)
    matrix.zero_points = noise(layout.n * ((matrix.blocks() * format.bits + 7) / 8));
  return matrix;
}

}  // namespace tilewright::test
