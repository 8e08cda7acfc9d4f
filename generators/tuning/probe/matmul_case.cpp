// Calls of the stock library's entry point, on a table that holds one rule.
//
// The operands are small integers, so every sum is exact. The check is Freivalds': out * v must equal
// lhs * (rhs * v) for a random v, which takes no longer than reading the matrices.
#include <cinttypes>
#include <cmath>
#include <deque>
#include <optional>

#include "block_weights.h"
#include "case.h"
#include "contract/block_table.h"
#include "matmul/recent_products.h"
#include "tilewright/matmul.h"

namespace tilewright::probe {
namespace {

using detail::round_up;

constexpr double kSigned[] = {-2, -1, 1, 2};
constexpr double kUnsigned[] = {1, 2, 3, 4};
constexpr int kSpoilt = 0x7f;
constexpr int64_t kGuardBytes = 1024;

/// The operands of one shape.
class Product {
 public:
  explicit Product(const Matmul& matmul) : matmul_(matmul) {
    out_ = allocate(matmul.sum_type, matmul.batch, matmul.m, matmul.n, matmul.out, out_bytes_);
    for (int64_t n = 0; n < matmul.n; ++n) v_.push_back(scatter(n) | 1);
    matmul.blocks.are_used != 0 ? make_block_inputs() : make_inputs();
  }

  void prepare(int seat, const Candidate& candidate, Context context) {
    // The stages come first in the list of kernels.
    entries_[seat] = {detail::best_isa(detail::usable_isas())->isa, matmul_.lhs_type,
                      candidate.parts[1].as<const detail::MatmulRule>(), candidate.kernels.data(),
                      candidate.kernels.data()};
    tables_[seat] = {matmul_.rhs_type,
                     {&entries_[seat], 1},
                     {kMoveTables[0], kMoveTables[1], kMoveTables[2], kMoveTables[3]},
                     detail::direct_paths_of(matmul_.rhs_type)};
    if (blocks_) {
      codings_[seat] = {detail::coding_of(blocks_->layout()), tables_[seat]};
      block_tables_[seat] = {matmul_.blocks.format, {&codings_[seat], 1}};
      options_.keep_float_lhs = matmul_.lhs_type == ElementType::f32;
      blocks_->rewind();
    }
    detail::recent_products.forget();
    std::memset(out_bytes_.data(), kSpoilt, out_bytes_.size());
    if (matmul_.threads != 0) context.threads = matmul_.threads;
    options_.context = quantized_options_.context = context;
  }

  Status call(int seat) {
    if (blocks_) {
      return detail::matmul(lhs_,
                            detail::BlockMatrix{blocks_->layout(), blocks_->next(), &block_tables_[seat]},
                            out_, options_);
    }
    return matmul_.rhs_type == ElementType::i8
               ? detail::matmul(tables_[seat], lhs_, rhs_, out_, quantized_options_)
               : detail::matmul(tables_[seat], lhs_, rhs_, out_, options_);
  }

  Status check() const {
    for (const std::byte byte : out_bytes_.as<const std::byte>().last(kGuardBytes)) {
      if (byte != std::byte{kSpoilt})
        return Status::error(StatusCode::invalid_argument, "it wrote past the result");
    }
    return matmul_.sum_type == ElementType::f32   ? check_rows<float>()
           : matmul_.sum_type == ElementType::f64 ? check_rows<double>()
                                                  : check_rows<int32_t>();
  }

 private:
  static int lhs_choice(std::uint64_t index) { return static_cast<int>(scatter(index) >> 62); }
  static int rhs_choice(std::uint64_t index) { return static_cast<int>(scatter(index) >> 60 & 3); }
  /// In elements from the start of the view's Bytes.
  int64_t at(const AnyView& view, int64_t batch, int64_t row, int64_t column) const {
    return matmul_.misalignment / size_of(view.type) + batch * view.strides[0] + row * view.strides[1] +
           column * view.strides[2];
  }

  AnyView allocate(ElementType type, int64_t batch, int64_t rows, int64_t columns, const Matrix& matrix,
                   Bytes& bytes) const {
    const int64_t span = std::max(rows * matrix.row_stride, columns * matrix.column_stride);
    bytes = Bytes(matmul_.misalignment + batch * span * size_of(type) + kGuardBytes);
    AnyView view = View<const float, 3>{
        nullptr, {batch, rows, columns}, {span, matrix.row_stride, matrix.column_stride}};
    view.data = bytes.data() + matmul_.misalignment;
    view.type = type;
    view.rank = batch == 1 ? 2 : 3;  // only a matrix takes the short way of direct.h
    return view;
  }

  void make_inputs() {
    const Matmul& matmul = matmul_;
    const auto& lhs_values =
        matmul.rhs_type == ElementType::i8 && matmul.lhs_type != ElementType::i8 ? kUnsigned : kSigned;
    lhs_ = allocate(matmul.lhs_type, matmul.batch, matmul.m, matmul.k, matmul.lhs, lhs_bytes_);
    rhs_.plain = allocate(matmul.rhs_type, matmul.batch, matmul.k, matmul.n, matmul.rhs, rhs_bytes_);
    fill_elements(lhs_bytes_, matmul.lhs_type, lhs_values, lhs_choice);
    fill_elements(rhs_bytes_, matmul.rhs_type, kSigned, rhs_choice);
    if (matmul.is_prepacked != 0) prepack();

    for (int64_t batch = 0; batch < matmul.batch; ++batch) {
      std::vector<std::uint64_t> rhs_v(matmul.k);
      for (int64_t k = 0; k < matmul.k; ++k) {
        const int64_t row = at(rhs_.plain, batch, k, 0);
        for (int64_t n = 0; n < matmul.n; ++n)
          rhs_v[k] += static_cast<int64_t>(kSigned[rhs_choice(row + n * matmul.rhs.column_stride)]) * v_[n];
      }
      expect_rows(batch, rhs_v, [&](int64_t element) { return lhs_values[lhs_choice(element)]; });
    }
  }

  /// Every group of the lhs has the largest code in it, so quantizing changes no value.
  void make_block_inputs() {
    lhs_ = allocate(ElementType::f32, 1, matmul_.m, matmul_.k, matmul_.lhs, lhs_bytes_);
    fill_elements(lhs_bytes_, ElementType::f32, kSigned, lhs_choice);
    const std::span<float> lhs = lhs_bytes_.as<float>();
    for (int64_t m = 0; m < matmul_.m; ++m) {
      for (int64_t k = 0; k < matmul_.k; k += detail::kLeastGroup) {
        float& element = lhs[at(lhs_, 0, m, k)];
        element = std::copysign(float{detail::kLargestLhsCode}, element);
      }
    }
    expect_rows(0, blocks_.emplace(matmul_).times(v_), [&](int64_t element) { return lhs[element]; });
  }

  void expect_rows(int64_t batch, const std::vector<std::uint64_t>& rhs_v, const auto& lhs_element) {
    for (int64_t m = 0; m < matmul_.m; ++m) {
      const int64_t row = at(lhs_, batch, m, 0);
      std::uint64_t& product = expected_.emplace_back();
      for (int64_t k = 0; k < matmul_.k; ++k)
        product += static_cast<int64_t>(lhs_element(row + k * matmul_.lhs.column_stride)) * rhs_v[k];
    }
  }

  void prepack() {
    const PackedLayout& layout = matmul_.layout;
    const int64_t depth = round_up(layout.k, layout.tile_k);
    const int64_t width = round_up(layout.n, layout.tile_n);
    const int64_t tile = int64_t{layout.tile_k} * layout.tile_n;
    const int bytes = size_of(layout.type);
    packed_bytes_ = Bytes(static_cast<int64_t>(*packed_bytes(layout)));
    std::memset(packed_bytes_.data(), 0, packed_bytes_.size());
    auto* column_sums =
        reinterpret_cast<int32_t*>(packed_bytes_.data() + round_up(depth * width, detail::kCacheLine));
    std::vector<int64_t> column_offsets;
    for (int64_t n = 0; n < layout.n; ++n) {
      column_offsets.push_back(n / layout.tile_n * (layout.order[0] == 'N' ? depth * layout.tile_n : tile) +
                               n % layout.tile_n * (layout.order[2] == 'n' ? layout.tile_k : 1));
    }
    for (int64_t k = 0; k < layout.k; ++k) {
      const int64_t row = k / layout.tile_k * (layout.order[0] == 'K' ? width * layout.tile_k : tile) +
                          k % layout.tile_k * (layout.order[2] == 'k' ? layout.tile_n : 1);
      for (int64_t n = 0; n < layout.n; ++n) {
        const std::byte* element = rhs_bytes_.data() + at(rhs_.plain, 0, k, n) * bytes;
        std::memcpy(packed_bytes_.data() + (row + column_offsets[n]) * bytes, element, bytes);
        if (layout.type == ElementType::i8) column_sums[n] += static_cast<std::int8_t>(*element);
      }
    }
    packed_ = {layout, packed_bytes_.data()};
    rhs_.packed = &packed_;
    rhs_bytes_ = Bytes();
  }

  template <class Sum>
  Status check_rows() const {
    for (int64_t row = 0; row < std::ssize(expected_); ++row) {
      const Sum* sums = out_bytes_.as<Sum>().data() + at(out_, row / matmul_.m, row % matmul_.m, 0);
      std::uint64_t product = 0;
      bool is_whole = true;
      for (int64_t n = 0; n < matmul_.n; ++n) {
        const auto sum = static_cast<double>(sums[n]);
        const int64_t whole = std::abs(sum) < 1e15 ? static_cast<int64_t>(sum) : 0;
        is_whole &= static_cast<double>(whole) == sum;
        product += whole * v_[n];
      }
      if (!is_whole || product != expected_[row])
        return Status::error(StatusCode::invalid_argument, "row %" PRId64 " of the result is wrong", row);
    }
    return {};
  }

  Matmul matmul_;
  Bytes lhs_bytes_, rhs_bytes_, packed_bytes_, out_bytes_;
  AnyView lhs_;
  detail::AnyRhs rhs_{AnyView()};
  AnyView out_;
  detail::PackedMatrix packed_;
  std::optional<BlockWeights> blocks_;
  std::vector<std::uint64_t> v_;
  std::vector<std::uint64_t> expected_;  // for each row, modulo 2^64
  detail::MatmulEntry entries_[kSeats] = {};
  detail::MatmulTable tables_[kSeats] = {};
  detail::CodingTable codings_[kSeats] = {};
  detail::BlockTable block_tables_[kSeats] = {};
  MatmulOptions options_;
  QuantizedOptions quantized_options_;
};

class MatmulCase : public Case {
 public:
  explicit MatmulCase(std::span<const Matmul> matmuls) : products_(matmuls.begin(), matmuls.end()) {}

  bool turn_to(std::size_t shape) override {
    product_ = shape < products_.size() ? &products_[shape] : nullptr;
    return product_ != nullptr;
  }
  Status prepare(int seat) override {
    product_->prepare(seat, seats[seat], context);
    return {};
  }
  Status call(int seat) override { return product_->call(seat); }
  Status check() override { return product_->check(); }

 private:
  std::deque<Product> products_;  // each points into itself, so none may move
  Product* product_ = nullptr;
};

}  // namespace

std::unique_ptr<Case> matmul_case(std::span<const Matmul> matmuls) {
  return std::make_unique<MatmulCase>(matmuls);
}

}  // namespace tilewright::probe
