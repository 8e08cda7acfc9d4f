// Quantizing floats to blocks. oracles_test.py compares the GGUF formats with the gguf package, bit for bit.
#include <gmock/gmock.h>

#include <array>
#include <cfenv>

#include "blocks/packed_reader.h"

namespace tilewright::test {
namespace {

using enum BlockFormat;

template <class T>
Matrix<T> random_weights(int64_t k, int64_t n, Random& random, Order order = Order::rows) {
  const Flush flush = random() % 2 == 0 ? Flush::start : Flush::end;
  // Some columns lie all on one side of zero.
  return Matrix<T>(k, n, order, flush).fill([&](int64_t, int64_t column) {
    return static_cast<double>(between(random, -100000, 100000) + (column % 3 - 1) * 150000) / 50000;
  });
}

/// Each weight is within half a step of its float. One on the far side of a symmetric range may be a step
/// away.
void expect_near(const BlockRhs& rhs, const std::function<double(int64_t, int64_t)>& weight) {
  const BlockLayout& layout = rhs.layout();
  const PackedReader packed(layout, rhs.data());
  const int highest = (1 << raw_format(layout.format).bits) - 1;
  const bool fits_range = layout.has_zero_points || raw_format(layout.format).halves == 2;
  for (int64_t column = 0; column < layout.n; ++column) {
    for (int64_t first = 0; first < layout.k; first += block_size(layout)) {
      const int64_t end = std::min(first + block_size(layout), layout.k);
      double least = layout.has_zero_points ? 0 : weight(first, column), most = least;
      for (int64_t row = first; row < end; ++row) {
        least = std::min(least, weight(row, column));
        most = std::max(most, weight(row, column));
      }
      const double peak = std::max(most, -least);
      const double step =
          fits_range ? (most - least) / highest : peak / (layout.format == q8_0 ? 127 : (highest + 1) / 2);
      const double rounding =
          std::max(peak, most - least) * (layout.scale_type == ElementType::f16 ? 0x1p-10 : 0x1p-21);
      for (int64_t row = first; row < end; ++row) {
        const bool may_clip = !fits_range && packed.code(row, column) == highest;
        ASSERT_NEAR(packed.at(row, column).value(), weight(row, column),
                    (may_clip ? step : step / 2) + rounding)
            << "row " << row << ", column " << column;
      }
    }
  }
  EXPECT_TRUE(packed.has_zero_padding());
}

TEST(QuantizeBlocks, FindsTheNearestCodesOfPartsOfAnyTypeAndStrides) {
  Random random(1);
  std::vector<BlockLayout> kinds = every_layout();
  std::erase_if(kinds, [](const BlockLayout& kind) { return raw_format(kind.format).block == 256; });
  kinds.push_back({nbits4, 0, 0, 512, ElementType::f16, true});
  kinds.push_back({nbits8, 0, 0, 4096});
  for (const BlockLayout& kind : kinds) {
    const int64_t k = sized(kind, between(random, 1, 300 + 2 * block_size(kind)), 0).k;
    const auto singles = random_weights<float>(k, between(random, 1, 19), random, any_order(random));
    const auto halves = random_weights<Float16>(k, between(random, 0, 9), random, any_order(random));
    const auto brains = random_weights<BFloat16>(k, between(random, 0, 9), random, any_order(random));
    const AnyView parts[] = {singles.view, halves.view, brains.view};
    const BlockLayout layout = sized(kind, k, singles.columns + halves.columns + brains.columns);
    SCOPED_TRACE(describe(layout));
    const Guarded<std::uint8_t> memory(*packed_block_bytes(layout));
    std::ranges::fill(memory, 0xa5);
    const auto rhs = quantize_blocks<EVERY_BLOCK_FORMAT>(parts, layout, memory.data(), memory.size());
    ASSERT_OK(rhs.status());
    expect_near(*rhs, [&](int64_t row, int64_t column) {
      if (column < singles.columns) return value_of(singles(row, column));
      column -= singles.columns;
      return column < halves.columns ? value_of(halves(row, column))
                                     : value_of(brains(row, column - halves.columns));
    });
    EXPECT_EQ(bytes_of(*quantize_blocks<EVERY_BLOCK_FORMAT>(parts, layout)), bytes_of(*rhs));
  }
}

TEST(QuantizeBlocks, TheFirstOfTwoExtremesGetsTheLowestCode) {
  const auto weights = Matrix<float>(32, 2).constant(0);
  weights(9, 0) = weights(22, 1) = 8;
  weights(22, 0) = weights(9, 1) = -8;
  const auto rhs = quantize_blocks<q4_0>(weights.view);
  ASSERT_OK(rhs.status());
  const PackedReader packed(rhs->layout(), rhs->data());
  EXPECT_EQ(packed.at(9, 0).value(), 8);
  EXPECT_EQ(packed.at(22, 0).value(), -7);
  EXPECT_EQ(packed.at(9, 1).value(), -8);
  EXPECT_EQ(packed.at(22, 1).value(), 7);
}

TEST(QuantizeBlocks, ZerosAndSubnormalsBecomeZeros) {
  const auto weights = Matrix<float>(32, 2).fill(
      [](int64_t row, int64_t column) { return 1e-42 * static_cast<double>(row * column); });
  const AnyView parts[] = {weights.view};
  for (const BlockLayout& kind : every_layout()) {
    if (raw_format(kind.format).block == 256) continue;
    const auto rhs = quantize_blocks<EVERY_BLOCK_FORMAT>(parts, sized(kind, 32, 2));
    ASSERT_OK(rhs.status());
    const PackedReader packed(rhs->layout(), rhs->data());
    for (int64_t i = 0; i < 64; ++i) EXPECT_EQ(packed.at(i / 2, i % 2).value(), 0) << describe(kind);
  }
}

TEST(QuantizeBlocks, NeitherThreadsNorTheRoundingModeChangeAByte) {
  Random random(2);
  const auto weights = random_weights<float>(1024, 300, random);
  const auto serial = quantize_blocks<nbits8>(weights.view, {.threads = 1});
  ASSERT_OK(serial.status());
  EXPECT_EQ(serial->layout(), (BlockLayout{nbits8, 1024, 300, 32}));
#ifdef FE_UPWARD
  std::fesetround(FE_UPWARD);
#endif
  const auto parallel = quantize_blocks<nbits8>(weights.view, {.threads = 3});
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(bytes_of(*parallel), bytes_of(*serial));
}

TEST(QuantizeBlocks, ReadsColumnsThatAreGigabytesApart) {
  if (sizeof(void*) < 8) GTEST_SKIP();
  constexpr int64_t kStride = (int64_t{1} << 31) + 5;
  const Guarded<Float16> sparse(static_cast<std::size_t>(kStride + 32));
  sparse[static_cast<std::size_t>(kStride + 31)] = element_of<Float16>(127);
  const auto rhs = quantize_blocks<q8_0>(view(sparse.data(), {32, 2}, {1, kStride}));
  ASSERT_OK(rhs.status());
  EXPECT_EQ(PackedReader(rhs->layout(), rhs->data()).at(31, 1).value(), 127);
}

TEST(QuantizeBlocks, NamesTheFirstWeightThatCannotBeStoredAndWritesNothing) {
  Random random(3);
  const auto first = random_weights<float>(320, 5, random), second = random_weights<float>(320, 30, random);
  const AnyView parts[] = {first.view, second.view};
  const Guarded<std::uint8_t> memory(40000);
  const auto refused = [&](const BlockLayout& kind, float weight, const std::string& what) {
    second(301, 17) = second(2, 29) = weight;
    const std::string message = "quantize_blocks: the weight at k = 301, n = 17 of part 1 is " + what;
    const BlockLayout layout = sized(kind, 320, 35);
    expect_refusal(quantize_blocks<EVERY_BLOCK_FORMAT>(parts, layout), StatusCode::invalid_argument, message);
    expect_refusal(quantize_blocks<EVERY_BLOCK_FORMAT>(parts, layout, memory.data(), memory.size()),
                   StatusCode::invalid_argument, message);
  };
  for (const BlockLayout& kind : every_layout()) {
    if (raw_format(kind.format).block == 256) continue;
    for (const float sign : {1.0F, -1.0F}) {
      refused(kind, std::copysign(NAN, sign), "NaN");
      refused(kind, sign * INFINITY, "infinite");
    }
  }
  refused({q4_0}, 65520 * 8, "524160, which is too large for the f16 scales of q4_0");
  refused({q4_1}, -70000, "-70000, which is too large for the f16 scales of q4_1");
  refused({q8_0}, 1e7, "1e+07, which is too large for the f16 scales of q8_0");
  EXPECT_THAT(std::span(memory.data(), memory.size()), testing::Each(0));

  second(301, 17) = second(2, 29) = 65519 * 8;
  ASSERT_OK(quantize_blocks<q4_0>(second.view).status());
  second(301, 17) = 3e38F;
  ASSERT_OK(quantize_blocks<nbits4>(parts, {nbits4, 320, 35, 32, ElementType::f32}).status());
}

TEST(QuantizeBlocks, RefusesWhatItCannotMake) {
  const auto weights = Matrix<float>(256, 3).constant(1);
  const auto refused = [](const AnyView& part, const BlockLayout& layout, const std::string& message,
                          StatusCode code = StatusCode::invalid_argument) {
    expect_refusal(quantize_blocks<EVERY_BLOCK_FORMAT>(std::array{part}, layout), code,
                   "quantize_blocks: " + message);
  };
  for (const BlockFormat format : {q4_k, q5_k, q6_k}) {
    refused(weights.view, {format, 256, 3},
            std::string("cannot quantize to ") + name_of(format) +
                ", though blocks that another tool made can be packed",
            StatusCode::unsupported);
  }
  refused(weights.view, {nbits4, 256, 3, 8192}, "the block is 8192 but may be at most 4096",
          StatusCode::unsupported);
  refused(weights.view, {q4_0, 224, 3}, "part 0 is 256x3 but the layout's k is 224");
  refused(weights.view, {q4_0, 256, 2}, "the parts have more columns than the layout's n, which is 2");
  refused(weights.view, {q4_0, 256, 4}, "the parts have fewer columns than the layout's n, which is 4");
  refused(Matrix<double>(32, 1).view, {q4_0, 32, 1},
          "part 0 is f64 of rank 2, but must be a matrix of f32, f16 or bf16");
  refused(view(weights.view.data, {32}), {q4_0, 32, 1},
          "part 0 is f32 of rank 1, but must be a matrix of f32, f16 or bf16");
  expect_refusal(quantize_blocks<q4_0>(weights.view.transposed()), StatusCode::invalid_argument,
                 "quantize_blocks: the matrix is 3x256 q4_0, but its k must be a multiple of 32");
  expect_refusal(
      quantize_blocks<q4_0>(std::array{AnyView(weights.view)}, {q4_0, 256, 3}, weights.view.data, 3072),
      StatusCode::overlap, "quantize_blocks: the packed memory overlaps part 0");
}

}  // namespace
}  // namespace tilewright::test
