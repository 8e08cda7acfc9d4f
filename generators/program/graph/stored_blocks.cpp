// Whatever a file holds is first brought to the arrays of a MatMulNBits, which the library then packs.
#include "program/graph/stored_blocks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "contract/block_source.h"
#include "tilewright/pack_blocks.h"

namespace tilewright::gen {
namespace {

using std::int64_t;

// Where a file has one block for a whole column, ours stop at this size, so that the last adds little
// padding.
constexpr int64_t kMostBlockOfColumn = 128;
// This many columns are rearranged together, so that a cache line of a k x n source is read once.
constexpr int64_t kColumnsTogether = 128;

// The elements of a matrix whose tensor is a constant.
class StoredMatrix {
 public:
  explicit StoredMatrix(const StoredBlocks::Matrix& matrix)
      : matrix_(matrix),
        bytes_(matrix.tensor->as<node::Constant>()->bytes->data()),
        is_splat_(matrix.tensor->as<node::Constant>()->is_splat) {}

  // A signed one has half of its range added. Codes and their zeros both do, so their differences hold.
  int integer(int64_t row, int64_t column) const {
    const int64_t bit = position(row, column) * matrix_.bits;
    const int field = static_cast<std::uint8_t>(bytes_[is_splat_ ? 0 : bit >> 3]) >> (bit & 7);
    return (field & ((1 << matrix_.bits) - 1)) ^ (matrix_.is_signed ? 1 << (matrix_.bits - 1) : 0);
  }

  std::uint64_t float_bits(int64_t row, int64_t column) const {
    const int size = bytes_of(matrix_.tensor->type);
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes_ + (is_splat_ ? 0 : position(row, column) * size), size);
    return bits;
  }

  double value(int64_t row, int64_t column) const {
    return matrix_.bits != 0 ? integer(row, column)
                             : decode_float(float_bits(row, column), matrix_.tensor->type);
  }

  // The bytes, if they are already unsigned integers of `bits` bits, in dense columns of `length`. Or null.
  const char* columns_of(int bits, int64_t length) const {
    const bool fits = !is_splat_ && matrix_.bits == bits && !matrix_.is_signed && matrix_.row_stride == 1 &&
                      matrix_.column_stride == length;
    return fits ? bytes_ : nullptr;
  }

 private:
  int64_t position(int64_t row, int64_t column) const {
    return row * matrix_.row_stride + column * matrix_.column_stride;
  }

  StoredBlocks::Matrix matrix_;
  const char* bytes_;
  bool is_splat_;
};

// A valid layout for the weights, which has zero points; or nothing.
std::optional<BlockLayout> layout_for(const StoredBlocks& source) {
  if (source.k <= 0 || source.n <= 0 || source.scales.tensor->type == Element::f64) return std::nullopt;
  const auto whole = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(source.k));
  // A block that is cut repeats its scale and its zero.
  const int64_t block = source.block >= source.k
                            ? std::clamp<int64_t>(whole, detail::kLeastGroup, kMostBlockOfColumn)
                            : std::min<int64_t>(source.block & -source.block, detail::kMostBlock);
  const BlockLayout layout = {
      source.codes.bits <= 4 ? BlockFormat::nbits4 : BlockFormat::nbits8,
      source.k,
      source.n,
      static_cast<std::int32_t>(block),
      source.scales.tensor->type == Element::f16 ? ElementType::f16 : ElementType::f32,
      true};
  return packed_block_bytes(layout).ok() ? std::optional(layout) : std::nullopt;
}

class BlockRearranger {
 public:
  BlockRearranger(const StoredBlocks& source, const BlockLayout& layout)
      : source_(source),
        layout_(layout),
        bits_(detail::coding_of(layout).bits),
        blocks_(detail::ceil_div(layout.k, layout.block)),
        row_bytes_(detail::raw_row_bytes(layout)) {}

  std::optional<node::Blocks> pack() {
    if (!gather_zeros()) return std::nullopt;
    const std::string scales = gather_scales();
    const char* in_place = StoredMatrix(source_.codes).columns_of(bits_, blocks_ * layout_.block);
    const std::string codes = in_place ? "" : gather_codes();
    const RawBlocks raw = {layout_,
                           in_place ? in_place : codes.data(),
                           static_cast<std::size_t>(layout_.n * row_bytes_.data),
                           scales.data(),
                           scales.size(),
                           layout_.has_zero_points ? zeros_.data() : nullptr,
                           layout_.has_zero_points ? zeros_.size() : 0};
    auto bytes = std::make_shared<std::string>(*packed_block_bytes(layout_), '\0');
    const detail::BlockMemory memory = {bytes->data(), bytes->size()};
    const auto* packer = detail::block_packer_among<BlockFormat::nbits4, BlockFormat::nbits8>(layout_.format);
    const Status status = detail::pack_blocks(packer, {&raw, 1}, &memory, {}).status();
    if (!status.ok()) throw std::runtime_error(status.message());
    return node::Blocks{layout_, std::move(bytes)};
  }

 private:
  int64_t source_block(int64_t block) const { return block * layout_.block / source_.block; }

  // Into bytes that start as zeros.
  void store(char* column, int64_t row, int value) const {
    char& byte = column[row * bits_ >> 3];
    byte = static_cast<char>(byte | value << (row * bits_ & 7));
  }

  // False if one is no code. The layout keeps them only if one is not the middle of the range.
  bool gather_zeros() {
    zeros_.resize(layout_.n * row_bytes_.zero_points);
    const int middle = 1 << (bits_ - 1);
    const int usual = source_.default_zero + (source_.codes.is_signed ? middle : 0);
    layout_.has_zero_points = false;
    for (int64_t column = 0; column < layout_.n; ++column) {
      for (int64_t block = 0; block < blocks_; ++block) {
        const double zero =
            source_.zeros.tensor ? StoredMatrix(source_.zeros).value(source_block(block), column) : usual;
        if (zero != std::floor(zero) || zero < 0 || zero >= 2 * middle) return false;
        layout_.has_zero_points |= zero != middle;
        store(&zeros_[column * row_bytes_.zero_points], block, static_cast<int>(zero));
      }
    }
    return true;
  }

  std::string gather_scales() const {
    const StoredMatrix given(source_.scales);
    // A bf16 is the top half of an f32.
    const int shift = source_.scales.tensor->type == Element::bf16 ? 16 : 0;
    std::string scales;
    scales.reserve(layout_.n * row_bytes_.scales);
    for (int64_t column = 0; column < layout_.n; ++column) {
      for (int64_t block = 0; block < blocks_; ++block) {
        const std::uint64_t bits = given.float_bits(source_block(block), column) << shift;
        scales.append(reinterpret_cast<const char*>(&bits), size_of(layout_.scale_type));
      }
    }
    return scales;
  }

  std::string gather_codes() const {
    const StoredMatrix given(source_.codes);
    std::string codes(layout_.n * row_bytes_.data, '\0');
    for (int64_t first = 0; first < layout_.n; first += kColumnsTogether) {
      const int64_t end = std::min(first + kColumnsTogether, layout_.n);
      for (int64_t row = 0; row < layout_.k; ++row) {
        for (int64_t column = first; column < end; ++column)
          store(&codes[column * row_bytes_.data], row, given.integer(row, column));
      }
    }
    return codes;
  }

  const StoredBlocks& source_;
  BlockLayout layout_;
  int bits_;
  int64_t blocks_;  // in a column
  detail::RawRowBytes row_bytes_;
  std::string zeros_;
};

}  // namespace

std::optional<node::Blocks> packed_blocks(const StoredBlocks& source) {
  for (const Tensor tensor : {source.codes.tensor, source.scales.tensor, source.zeros.tensor}) {
    if (tensor && !tensor->as<node::Constant>()) return std::nullopt;
  }
  const std::optional<BlockLayout> layout = layout_for(source);
  return layout ? BlockRearranger(source, *layout).pack() : std::nullopt;
}

}  // namespace tilewright::gen
