#include "blocks/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#include "harness/halves.h"

namespace tilewright::bench {
namespace {

using Bytes = const std::uint8_t*;

double half_at(Bytes bytes) { return normal_f16(bytes[0] | bytes[1] << 8); }

int bits_of(int byte, int first, int count) { return byte >> first & ((1 << count) - 1); }

/// Of 32 codes, of which byte j holds numbers j and j + 16.
int nibble(Bytes codes, int i) { return bits_of(codes[i % 16], i / 16 * 4, 4); }

/// The same, after four bytes that hold a fifth bit for each.
int five_bits(Bytes codes, int i) { return nibble(codes + 4, i) | bits_of(codes[i / 8], i % 8, 1) << 4; }

/// Q4_K and Q5_K start with a scale, an offset, and twelve bytes with a 6-bit factor of each for every group.
double k_value(Bytes block, int group, int code) {
  const auto factor = [&](int which) {
    const int first = block[4 + 4 * which + group % 4];
    return group < 4 ? first & 63 : bits_of(block[8 + group], 4 * which, 4) | first >> 6 << 4;
  };
  return half_at(block) * factor(0) * code - half_at(block + 2) * factor(1);
}

int k_nibble(Bytes codes, int i) { return bits_of(codes[i / 64 * 32 + i % 32], i / 32 % 2 * 4, 4); }

double q5_k_value(Bytes block, int i) {
  return k_value(block, i / 32, k_nibble(block + 48, i) | bits_of(block[16 + i % 32], i / 32, 1) << 4);
}

double q6_k_value(Bytes block, int i) {
  const int low = bits_of(block[i / 128 * 64 + i % 64], i / 64 % 2 * 4, 4);
  const int high = bits_of(block[128 + i / 128 * 32 + i % 32], i / 32 % 4 * 2, 2);
  return half_at(block + 208) * static_cast<std::int8_t>(block[192 + i / 16]) * ((low | high << 4) - 32);
}

struct GgufType {
  BlockFormat format;
  int block;
  int bytes;
  /// Where the block's f16 fields start, and how many there are.
  int halves_at;
  int halves;
  double (*value)(Bytes block, int i);
};

constexpr GgufType kGgufTypes[] = {
    {BlockFormat::q4_0, 32, 18, 0, 1, [](Bytes b, int i) { return half_at(b) * (nibble(b + 2, i) - 8); }},
    {BlockFormat::q4_1, 32, 20, 0, 2,
     [](Bytes b, int i) { return half_at(b) * nibble(b + 4, i) + half_at(b + 2); }},
    {BlockFormat::q5_0, 32, 22, 0, 1, [](Bytes b, int i) { return half_at(b) * (five_bits(b + 2, i) - 16); }},
    {BlockFormat::q5_1, 32, 24, 0, 2,
     [](Bytes b, int i) { return half_at(b) * five_bits(b + 4, i) + half_at(b + 2); }},
    {BlockFormat::q8_0, 32, 34, 0, 1,
     [](Bytes b, int i) { return half_at(b) * static_cast<std::int8_t>(b[2 + i]); }},
    {BlockFormat::q4_k, 256, 144, 0, 2,
     [](Bytes b, int i) { return k_value(b, i / 32, k_nibble(b + 16, i)); }},
    {BlockFormat::q5_k, 256, 176, 0, 2, q5_k_value},
    {BlockFormat::q6_k, 256, 210, 208, 1, q6_k_value},
};

const GgufType& gguf_type(BlockFormat format) {
  return *std::ranges::find(kGgufTypes, format, &GgufType::format);
}

/// Of MatMulNBits' codes or zero points, which start in the low bits of a byte.
int nbits_element(Bytes elements, int bits, std::int64_t i) {
  return bits_of(elements[i * bits / 8], static_cast<int>(i * bits % 8), bits);
}

std::int64_t zero_point_bytes_in_row(const WeightKind& kind, std::int64_t k) {
  return kind.has_zero_points ? (k / kind.block * kind.bits() + 7) / 8 : 0;
}

std::vector<std::uint8_t> random_bytes(std::size_t count, std::mt19937_64& random) {
  std::vector<std::uint8_t> bytes(count);
  for (std::size_t i = 0; i < count; i += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[i], &word, std::min(sizeof word, count - i));
  }
  return bytes;
}

}  // namespace

std::string WeightKind::name() const {
  return is_gguf() ? name_of(format)
                   : fmt::format("{}-{}{}", name_of(format), block, has_zero_points ? "z" : "");
}

Weights Weights::random(const WeightKind& kind, std::int64_t n, std::int64_t k) {
  const int block = kind.is_gguf() ? gguf_type(kind.format).block : kind.block;
  if (k % block != 0)
    throw std::runtime_error(fmt::format("{} needs a k that is a multiple of {}", kind.name(), block));
  const std::int64_t blocks = n * k / block;
  std::mt19937_64 random(n + k);
  const auto half = [&] { return static_cast<std::uint16_t>((random() & 0x87ff) + 0x2000); };  // near 1/64
  Weights weights{kind, n, k};
  if (kind.is_gguf()) {
    const GgufType& type = gguf_type(kind.format);
    weights.codes = random_bytes(blocks * type.bytes, random);
    for (std::int64_t i = 0; i < blocks; ++i) {
      const std::uint16_t halves[] = {half(), half()};
      std::memcpy(&weights.codes[i * type.bytes + type.halves_at], halves, type.halves * sizeof *halves);
    }
    return weights;
  }
  weights.codes = random_bytes(n * k * kind.bits() / 8, random);
  weights.zero_points = random_bytes(n * zero_point_bytes_in_row(kind, k), random);
  weights.scales.resize(blocks);
  std::ranges::generate(weights.scales, [&] { return static_cast<float>(normal_f16(half())); });
  return weights;
}

std::vector<double> Weights::row(std::int64_t index) const {
  std::vector<double> values(k);
  if (kind.is_gguf()) {
    const GgufType& type = gguf_type(kind.format);
    for (std::int64_t i = 0; i < k; ++i)
      values[i] =
          type.value(&codes[(index * k + i) / type.block * type.bytes], static_cast<int>(i % type.block));
    return values;
  }
  const int bits = kind.bits();
  const Bytes zeros = zero_points.data() + index * zero_point_bytes_in_row(kind, k);
  for (std::int64_t i = 0; i < k; ++i) {
    const int zero = kind.has_zero_points ? nbits_element(zeros, bits, i / kind.block) : 1 << (bits - 1);
    values[i] = double{scales[(index * k + i) / kind.block]} *
                (nbits_element(codes.data(), bits, index * k + i) - zero);
  }
  return values;
}

Weights as_nbits(const Weights& weights) {
  if (!weights.kind.is_gguf()) return weights;
  const GgufType& type = gguf_type(weights.kind.format);
  const bool is_narrow = type.format == BlockFormat::q4_0;
  Weights same{{is_narrow ? BlockFormat::nbits4 : BlockFormat::nbits8, type.block}, weights.n, weights.k};
  if (!is_narrow && type.format != BlockFormat::q8_0) return same;
  for (std::size_t at = 0; at < weights.codes.size(); at += type.bytes) {
    same.scales.push_back(static_cast<float>(half_at(&weights.codes[at])));
    const Bytes codes = &weights.codes[at + 2];
    for (int i = 0; i < type.bytes - 2; ++i)
      same.codes.push_back(is_narrow ? nibble(codes, 2 * i) | nibble(codes, 2 * i + 1) << 4
                                     : codes[i] ^ 0x80);
  }
  return same;
}

}  // namespace tilewright::bench
