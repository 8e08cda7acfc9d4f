// Reads a packed matrix without its kernels. Files hold these bytes, so this spells out where each lies,
// apart from the library's tables.
#pragma once

#include "blocks/reference.h"

namespace tilewright::test {

class PackedReader {
 public:
  PackedReader(const BlockLayout& layout, const void* data)
      : layout_(layout),
        data_(static_cast<const std::uint8_t*>(data)),
        bits_(raw_format(layout.format).bits),
        block_(block_size(layout)),
        group_(block_ == 16 || layout.format == BlockFormat::q6_k ? 16 : 32),
        has_offset_(raw_format(layout.format).halves == 2),
        has_sub_scales_(raw_format(layout.format).block == 256),
        shifts_(16L * size_of(layout.scale_type)),
        sub_scales_(shifts_ + (has_offset_ ? 32 : 0) + (layout.has_zero_points ? 16 : 0)),
        sub_offsets_(sub_scales_ + (has_sub_scales_ ? block_ / group_ * 16 : 0)),
        codes_(sub_offsets_ + (has_sub_scales_ && has_offset_ ? block_ / group_ * 16 : 0)) {}

  /// With the padding.
  int64_t rows() const { return (layout_.k + block_ - 1) / block_ * block_; }
  int64_t columns() const { return (layout_.n + 15) / 16 * 16; }
  int64_t bytes() const { return rows() / block_ * columns() / 16 * block_bytes(); }

  int code(int64_t row, int64_t column) const {
    const std::uint8_t* group = block_of(row, column) + codes_ + row % block_ / group_ * 2 * group_ * bits_;
    const auto plane = [&](int64_t first_line, int bits) {
      const int64_t lines = group_ * bits / 32, quad = row % group_ / 4;
      return group[(first_line + quad % lines) * 64 + column % 16 * 4 + row % 4] >> quad / lines * bits &
             ((1 << bits) - 1);
    };
    if (bits_ == 4 || bits_ == 8) return plane(0, bits_);
    return plane(0, 4) + 16 * plane(group_ / 8, bits_ - 4);
  }

  Weight at(int64_t row, int64_t column) const {
    const std::uint8_t* block = block_of(row, column);
    const int64_t lane = column % 16;
    const auto factor = [&](int64_t fields) {
      const int64_t index = fields + row % block_ / group_ * 16 + lane;
      return has_sub_scales_ ? static_cast<float>(static_cast<std::int8_t>(block[index])) : 1;
    };
    const float scale = RawMatrix::float_at(block + lane * size_of(layout_.scale_type), layout_.scale_type) *
                        factor(sub_scales_);
    if (has_offset_)
      return {scale, code(row, column),
              RawMatrix::float_at(block + shifts_ + 2 * lane) * factor(sub_offsets_)};
    return {scale, code(row, column) - (layout_.has_zero_points ? block[shifts_ + lane] : 1 << (bits_ - 1))};
  }

  /// Whether the codes past k, and all that belongs to the columns past n, are zero.
  bool has_zero_padding() const {
    for (int64_t column = 0; column < columns(); ++column) {
      for (int64_t row = column < layout_.n ? layout_.k : 0; row < rows(); ++row) {
        const Weight weight = at(row, column);
        if (code(row, column) != 0) return false;
        if (column >= layout_.n && (weight.scale != 0 || weight.offset != 0)) return false;
      }
    }
    return true;
  }

 private:
  int64_t block_bytes() const { return codes_ + 2 * block_ * bits_; }
  const std::uint8_t* block_of(int64_t row, int64_t column) const {
    return data_ + (column / 16 * (rows() / block_) + row / block_) * block_bytes();
  }

  BlockLayout layout_;
  const std::uint8_t* data_;
  int bits_;
  int64_t block_;
  int64_t group_;
  bool has_offset_;
  bool has_sub_scales_;
  int64_t shifts_;  // these four are bytes into a block
  int64_t sub_scales_;
  int64_t sub_offsets_;
  int64_t codes_;
};

inline std::vector<std::uint8_t> bytes_of(const BlockRhs& rhs) {
  const auto* first = static_cast<const std::uint8_t*>(rhs.data());
  return {first, first + *packed_block_bytes(rhs.layout())};
}

template <class T>
void expect_refusal(const Result<T>& result, StatusCode code, const std::string& message) {
  EXPECT_EQ(result.status().code(), code) << message;
  EXPECT_EQ(result.status().message(), message);
}

}  // namespace tilewright::test
