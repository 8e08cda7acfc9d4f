#include "block_weights.h"

#include <algorithm>

#include "contract/block_coding.h"
#include "os/machine.h"

namespace tilewright::probe {
namespace {

using detail::BlockCoding;
using detail::kPanelColumns;
using detail::kQuad;
using detail::Shift;

/// The panels repeat after so many, so that only these have to be decoded. No tile has such a period.
constexpr int64_t kDistinctPanels = 11;
constexpr double kFactors[] = {-2, -1, 1, 2};
/// With more rows, it hardly matters where the weights come from.
constexpr int64_t kMostRowsFromMemory = 64;

/// Weights that all shapes take turns to read. They are four times what most cores can cache.
const Bytes& far_weights() {
  static const Bytes weights = [] {
    constexpr int64_t kUsualBytes = 128 << 20;
    const int64_t memory = detail::os::memory_bytes();
    Bytes bytes(memory > 0 ? std::min(kUsualBytes, memory / 8) : kUsualBytes);
    // In any field of any format, these bytes are a normal number.
    std::memset(bytes.data(), 0x3c, bytes.size());
    return bytes;
  }();
  return weights;
}

/// The codes and the zeros may be any bytes, and all other fields are one of kFactors.
void fill_block(const BlockCoding& coding, int64_t groups, std::byte* block, std::uint64_t& seed) {
  for (int64_t i = 0; i < coding.block_bytes(groups); ++i)
    block[i] = static_cast<std::byte>(scatter(seed++) >> 56);
  const auto fill = [&](int64_t first, int64_t end, ElementType type) {
    for (int64_t at = first; at < end; at += size_of(type)) {
      const std::uint64_t bits = encode(type, kFactors[scatter(seed++) >> 62]);
      std::memcpy(block + at, &bits, size_of(type));
    }
  };
  fill(0, coding.shift == Shift::offset ? coding.sub_scales_at() : coding.shifts_at(), coding.scale_type);
  fill(coding.sub_scales_at(), coding.codes_at(groups), ElementType::i8);
}

}  // namespace

BlockWeights::BlockWeights(const Matmul& matmul)
    : layout_{matmul.blocks.format,
              matmul.k,
              matmul.n,
              matmul.blocks.block,
              matmul.blocks.scale_type,
              matmul.blocks.has_zero_points != 0},
      bytes_(detail::ceil_div(matmul.n, kPanelColumns) * detail::panel_bytes_of(layout_)),
      comes_from_memory_(matmul.m <= kMostRowsFromMemory && 2 * bytes_.size() <= far_weights().size()) {
  const BlockCoding coding = detail::coding_of(layout_);
  const std::size_t period = kDistinctPanels * detail::panel_bytes_of(layout_);
  std::uint64_t seed = 0;
  for (std::size_t at = 0; at < std::min(period, bytes_.size()); at += detail::block_bytes_of(layout_))
    fill_block(coding, detail::block_of(layout_) / coding.group, bytes_.data() + at, seed);
  for (std::size_t at = period; at < bytes_.size(); at += period)
    std::memcpy(bytes_.data() + at, bytes_.data(), std::min(period, bytes_.size() - at));
}

int64_t BlockWeights::weight(int64_t k, int64_t n) const {
  const BlockCoding coding = detail::coding_of(layout_);
  const int64_t size = detail::block_of(layout_);
  const int64_t groups = size / coding.group;
  const int64_t group = k % size / coding.group;
  const int64_t column = n % kPanelColumns;
  const std::byte* block = bytes_.data() + n / kPanelColumns * detail::panel_bytes_of(layout_) +
                           k / size * detail::block_bytes_of(layout_);
  const auto field = [&](int64_t at, ElementType type) {
    return static_cast<int64_t>(decode(type, block + at + column * size_of(type)));
  };
  const auto factor = [&](int64_t at) {
    return coding.has_sub_scales ? field(at + group * kPanelColumns, ElementType::i8) : 1;
  };

  const std::byte* codes =
      block + coding.codes_at(groups) + group * coding.group_bytes() + column * kQuad + k % kQuad;
  const int quad = static_cast<int>(k % coding.group / kQuad);
  int code = 0;
  for (int index = 0; index < coding.planes(); ++index) {
    const detail::Plane plane = coding.plane(index);
    const int byte = std::to_integer<int>(codes[plane.line_of(quad) * detail::kCodeLineBytes]);
    code |= (byte >> plane.shift_of(quad) & ((1 << plane.bits) - 1)) << plane.low_bit;
  }
  const int64_t scale = field(0, coding.scale_type) * factor(coding.sub_scales_at());
  if (coding.shift == Shift::none) return scale * (code - coding.middle());
  const int64_t shift = field(coding.shifts_at(), coding.shift_type());
  if (coding.shift == Shift::zero) return scale * (code - shift);
  return scale * code + shift * factor(coding.sub_offsets_at(groups));
}

std::vector<std::uint64_t> BlockWeights::times(std::span<const std::uint64_t> v) const {
  std::vector<std::uint64_t> folded(std::min(layout_.n, kDistinctPanels * kPanelColumns));
  for (std::size_t n = 0; n < v.size(); ++n) folded[n % folded.size()] += v[n];
  std::vector<std::uint64_t> product(layout_.k);
  for (int64_t k = 0; k < layout_.k; ++k) {
    for (int64_t n = 0; n < std::ssize(folded); ++n) product[k] += weight(k, n) * folded[n];
  }
  return product;
}

const void* BlockWeights::next() {
  if (std::exchange(is_first_, false) || !comes_from_memory_) return bytes_.data();
  static std::size_t place = 0;
  if (place + bytes_.size() > far_weights().size()) place = 0;
  return far_weights().data() +
         std::exchange(place, place + detail::round_up(bytes_.size(), detail::kCacheLine));
}

}  // namespace tilewright::probe
