// Matmuls with block-quantized weights, against sums in double precision of the plainly decoded weights.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "blocks/reference.h"
#include "support/each_isa.h"
#include "support/guarded.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(BlockMatmul);

/// A packed matrix that ends at a guard page, with its values.
struct Layer {
  explicit Layer(const RawMatrix& matrix)
      : raw(matrix),
        k(raw.layout.k),
        n(raw.layout.n),
        values(raw.values()),
        memory(*packed_block_bytes(raw.layout)) {
    const Result<BlockRhs> packed = pack_blocks<EVERY_BLOCK_FORMAT>(raw.raw());
    std::copy_n(static_cast<const std::uint8_t*>(packed->data()), memory.size(), memory.data());
    rhs = *view_blocks<EVERY_BLOCK_FORMAT>(raw.layout, memory.data(), memory.size());
  }

  RawMatrix raw;
  int64_t k;
  int64_t n;
  std::vector<float> values;
  Guarded<std::uint8_t> memory;
  BlockRhs rhs;
};

/// Each 16 have a size of their own, as activations with outliers do.
std::vector<float> activations(int64_t count, Random& random) {
  std::vector<float> all(count);
  int exponent = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (i % 16 == 0) exponent = static_cast<int>(between(random, -14, -8));
    all[i] = std::ldexp(static_cast<float>(between(random, -1000, 1000)), exponent);
  }
  return all;
}

/// Whole numbers that have 127 or -127 in every 16, so that quantizing them loses nothing.
std::vector<float> exact_activations(int64_t m, int64_t k, Random& random) {
  std::vector<float> all(m * k);
  for (int64_t i = 0; i < m * k; ++i)
    all[i] =
        static_cast<float>(i % k % 16 == 0 ? (random() % 2 == 0 ? 127 : -127) : between(random, -127, 127));
  return all;
}

/// With every operand and the workspace against a guard page.
std::vector<float> multiply(const std::vector<float>& lhs, int64_t m, const Layer& layer,
                            MatmulOptions options = {}) {
  const Guarded<float> x(lhs.size());
  const Guarded<float> y(m * layer.n);
  std::ranges::copy(lhs, x.begin());
  const auto in = view(x.data(), {m, layer.k});
  const auto out = view(y.data(), {m, layer.n});
  const Guarded<std::byte> workspace(*matmul_workspace_bytes(in, layer.rhs, out, options));
  options.context.workspace = workspace.data();
  options.context.workspace_bytes = workspace.size();
  const Status status = matmul(in, layer.rhs, out, options);
  EXPECT_TRUE(status.ok()) << status.message();
  return {y.begin(), y.end()};
}

/// Beside rounding, each element of the lhs may be off by `step` times the largest of its 32.
void expect_product(const std::vector<float>& lhs, int64_t m, const Layer& layer,
                    const std::vector<float>& out, double step) {
  const int64_t k = layer.k;
  std::vector<double> sizes(layer.values.size());
  for (int64_t i = 0; i < k * layer.n; ++i) {
    const Weight weight = layer.raw.at(i / layer.n, i % layer.n);
    // An offset may be moved to the middle of a 5-bit code's range, and is rounded there.
    const int steps = std::abs(weight.steps) + (raw_format(layer.raw.layout.format).halves == 2 ? 32 : 0);
    sizes[i] = std::abs(double{weight.scale} * steps) + std::abs(weight.offset);
  }
  for (int64_t row = 0; row < m; ++row) {
    const float* x = lhs.data() + row * k;
    std::vector<double> sums(layer.n), bounds(layer.n);
    for (int64_t i = 0; i < k; ++i) {
      double largest = 0;
      for (int64_t j = i / 32 * 32; j < std::min(i / 32 * 32 + 32, k); ++j)
        largest = std::max<double>(largest, std::abs(x[j]));
      for (int64_t column = 0; column < layer.n; ++column) {
        sums[column] += double{x[i]} * layer.values[i * layer.n + column];
        bounds[column] += (2e-6 * std::abs(x[i]) + step * largest) * sizes[i * layer.n + column];
      }
    }
    for (int64_t column = 0; column < layer.n; ++column)
      ASSERT_NEAR(out[row * layer.n + column], sums[column], bounds[column])
          << "row " << row << ", column " << column;
  }
}

constexpr double kHalfStep = 0.5 / 127;

bool same_bits(const float* a, const float* b, int64_t count) {
  return std::memcmp(a, b, count * sizeof(float)) == 0;
}

TEST_P(BlockMatmul, EveryFormatIsRightAtRandomShapes) {
  Random random(1);
  for (const BlockLayout& kind : every_layout()) {
    for (const int64_t most_rows : {1, 4, 24}) {
      const int64_t m = between(random, most_rows / 2 + 1, most_rows);
      const Layer layer(random_raw(sized(kind, between(random, 1, 300), between(random, 1, 150)), random));
      SCOPED_TRACE(std::to_string(m) + " rows, " + describe(layer.raw.layout));
      const std::vector<float> exact = exact_activations(m, layer.k, random);
      expect_product(exact, m, layer, multiply(exact, m, layer), 0);
      const std::vector<float> any = activations(m * layer.k, random);
      expect_product(any, m, layer, multiply(any, m, layer), kHalfStep);
      expect_product(any, m, layer, multiply(any, m, layer, {.keep_float_lhs = true}), 0);
    }
  }
}

TEST_P(BlockMatmul, NoSumSaturates) {
  Random random(2);
  for (const BlockLayout& kind : every_layout()) {
    for (const int code : {0x00, 0xff, 0x7f, 0x80}) {
      RawMatrix raw = random_raw(sized(kind, 64, 16), random);
      const RawFormat format = raw_format(kind.format);
      for (std::size_t i = 0; i < raw.data.size(); ++i) {
        const int64_t after_halves =
            is_nbits(kind) ? -1 : static_cast<int64_t>(i % format.bytes) - format.first_half;
        if (after_halves < 0 || after_halves >= int64_t{2} * format.halves) raw.data[i] = code;
      }
      const Layer layer(raw);
      SCOPED_TRACE(describe(raw.layout) + ", bytes of " + std::to_string(code));
      // The rows are all 127, all -127, and quads of each in turn.
      constexpr int64_t kRows = 13;
      std::vector<float> lhs(kRows * layer.k);
      for (int64_t i = 0; i < kRows * layer.k; ++i)
        lhs[i] = (i / layer.k % 3 == 2 ? i / 4 : i / layer.k) % 2 == 0 ? 127 : -127;
      for (const int64_t m : {int64_t{3}, kRows}) {
        const std::vector<float> rows(lhs.begin(), lhs.begin() + m * layer.k);
        expect_product(rows, m, layer, multiply(rows, m, layer), 0);
      }
    }
  }
}

TEST_P(BlockMatmul, ARowHasTheSameBitsAtAnyMAndThreadCount) {
  Random random(3);
  constexpr int64_t kRows = 43;
  for (const BlockLayout& kind : every_layout()) {
    // Deeper than any rule's block of k.
    const Layer layer(random_raw(sized(kind, 1100, 70), random));
    const std::vector<float> lhs = activations(kRows * layer.k, random);
    for (const bool floats : {false, true}) {
      SCOPED_TRACE(describe(layer.raw.layout) + (floats ? ", floats" : ""));
      const std::vector<float> all =
          multiply(lhs, kRows, layer, {.context = {.threads = 1}, .keep_float_lhs = floats});
      for (const int64_t m : {1, 2, 5, 9}) {
        const int64_t first = between(random, 0, kRows - m);
        const MatmulOptions options = {.context = {.threads = static_cast<int>(between(random, 1, 5))},
                                       .keep_float_lhs = floats};
        const std::vector<float> some =
            multiply({lhs.data() + first * layer.k, lhs.data() + (first + m) * layer.k}, m, layer, options);
        EXPECT_TRUE(same_bits(some.data(), &all[first * layer.n], m * layer.n))
            << m << " rows from " << first;
      }
    }
  }
}

TEST_P(BlockMatmul, LargeProductsTakeSeveralBlocksPiecesAndBands) {
  Random random(4);
  // The second has more rows than the workspace holds at once.
  for (const auto& [format, m, n, k] :
       {std::tuple{BlockFormat::q4_k, 130, 300, 1280}, {BlockFormat::q5_0, 300, 3, 32768}}) {
    const Layer layer(random_raw({format, k, n}, random));
    const std::vector<float> seven = exact_activations(7, k, random);
    std::vector<float> lhs;
    for (int row = 0; row < m; ++row)
      lhs.insert(lhs.end(), seven.begin() + row % 7 * k, seven.begin() + (row % 7 + 1) * k);
    for (const bool floats : {false, true}) {
      const std::vector<float> out =
          multiply(lhs, m, layer, {.context = {.threads = 3}, .keep_float_lhs = floats});
      expect_product(seven, 7, layer, out, 0);
      EXPECT_TRUE(same_bits(out.data(), &out[7 * layer.n], (m - 7) * layer.n));
    }
  }
}

TEST_P(BlockMatmul, TwoBatchDimensionsHaveTheBitsOfOneTallLhs) {
  Random random(16);
  constexpr int64_t kOuter = 3, kInner = 2, kM = 5, kRows = kOuter * kInner * kM;
  const Layer layer(random_raw({BlockFormat::q4_0, 96, 21}, random));
  const int64_t k = layer.k, n = layer.n;
  const std::vector<float> lhs = activations(kRows * k, random);
  const std::vector<float> gate = activations(kRows * n, random);
  for (const bool floats : {false, true}) {
    const std::vector<float> expected =
        multiply(lhs, kRows, layer, {.gate = view(gate.data(), {kRows, n}), .keep_float_lhs = floats});
    // The first order is one batch to the library, and the second is not.
    for (const auto& [outer, inner] : {std::pair{kInner * kM, kM}, {kM, kOuter * kM}}) {
      const Guarded<float> y(kRows * n);
      std::ranges::copy(gate, y.begin());
      const auto out = view(y.data(), {kOuter, kInner, kM, n}, {outer * n, inner * n, n, 1});
      const Status status = matmul(view(lhs.data(), {kOuter, kInner, kM, k}, {outer * k, inner * k, k, 1}),
                                   layer.rhs, out, {.gate = out, .keep_float_lhs = floats});
      ASSERT_TRUE(status.ok()) << status.message();
      EXPECT_TRUE(same_bits(y.data(), expected.data(), kRows * n));
    }
  }
  float* const none = nullptr;
  EXPECT_TRUE(matmul(view(none, {0, kInner, kM, k}), layer.rhs, view(none, {0, kInner, kM, n})).ok());
}

TEST_P(BlockMatmul, FloatsGiveTheBitsOfAPackedF32Matmul) {
  Random random(13);
  for (const BlockFormat format : {BlockFormat::q5_k, BlockFormat::q8_0}) {
    const Layer layer(random_raw({format, 768, 40}, random));
    const std::vector<float> lhs = activations(9 * layer.k, random);
    std::vector<float> plain(9 * layer.n);
    const Result<PackedRhs<float>> rhs = pack_rhs(view(layer.values.data(), {layer.k, layer.n}));
    ASSERT_TRUE(matmul(view(lhs.data(), {9, layer.k}), *rhs, view(plain.data(), {9, layer.n})).ok());
    EXPECT_EQ(multiply(lhs, 9, layer, {.keep_float_lhs = true}), plain);
  }
}

TEST_P(BlockMatmul, OneRowReadsManyPanelsInStreams) {
  Random random(14);
  const Layer layer(random_raw({BlockFormat::q4_0, 32, 4032 + 6 * 64 + 21}, random));
  const std::vector<float> lhs = exact_activations(1, layer.k, random);
  for (const bool floats : {false, true})
    expect_product(lhs, 1, layer, multiply(lhs, 1, layer, {.keep_float_lhs = floats}), 0);
}

TEST(BlockMatmulLimits, TheDeepestMatrixWorks) {
  constexpr int64_t kDepth = 1 << 21;
  // Every weight is 2, and each row of the lhs has 127 at its two ends.
  const BlockLayout layout = {BlockFormat::nbits8, kDepth, 1, 16, ElementType::f32, true};
  const std::vector<std::uint8_t> codes(kDepth, 3), zeros(kDepth / 16, 1);
  const std::vector<float> scales(kDepth / 16, 1);
  const Result<BlockRhs> rhs =
      pack_blocks<BlockFormat::nbits8>({layout, codes.data(), codes.size(), scales.data(),
                                        scales.size() * sizeof(float), zeros.data(), zeros.size()});
  ASSERT_TRUE(rhs.ok()) << rhs.status().message();
  std::vector<float> row(kDepth);
  row.front() = row.back() = 127;
  for (const int64_t m : {1, 4}) {
    std::vector<float> out(m);
    ASSERT_TRUE(matmul(view(row.data(), {m, kDepth}, {0, 1}), *rhs, view(out.data(), {m, 1})).ok());
    EXPECT_EQ(out, std::vector<float>(m, 508));
  }
  EXPECT_FALSE(packed_block_bytes({BlockFormat::q4_0, kDepth + 32, 1}).ok());
}

TEST_P(BlockMatmul, ANumberThatIsNotFiniteSpoilsOnlyItsRow) {
  Random random(5);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const BlockLayout& kind : every_layout()) {
    const Layer layer(random_raw(sized(kind, 70, 20), random));
    const int64_t m = between(random, 2, 12);
    const std::vector<float> lhs = activations(m * layer.k, random);
    for (const bool floats : {false, true}) {
      const std::vector<float> clean = multiply(lhs, m, layer, {.keep_float_lhs = floats});
      for (const float bad : {kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()}) {
        std::vector<float> spoilt = lhs;
        const int64_t place = between(random, 0, m * layer.k - 1);
        spoilt[place] = bad;
        const std::vector<float> out = multiply(spoilt, m, layer, {.keep_float_lhs = floats});
        for (int64_t i = 0; i < m * layer.n; ++i)
          ASSERT_TRUE(i / layer.n == place / layer.k ? !std::isfinite(out[i]) : out[i] == clean[i])
              << describe(layer.raw.layout) << " " << bad;
      }
    }
  }
}

TEST_P(BlockMatmul, ZerosAndVerySmallAndLargeRowsStayFinite) {
  Random random(6);
  const Layer layer(random_raw({BlockFormat::q4_1, 64, 16}, random));
  std::vector<float> lhs = exact_activations(4, 64, random);
  constexpr int kExponents[] = {-1000, -140, -100, 100};
  for (int i = 0; i < 4 * 64; ++i) lhs[i] = std::ldexp(lhs[i], kExponents[i / 64]);
  const std::vector<float> out = multiply(lhs, 4, layer);
  for (int i = 0; i < 16; ++i) {
    EXPECT_EQ(out[i], 0);
    EXPECT_LT(std::abs(out[16 + i]), 1e-34F);
  }
  expect_product({lhs.begin() + 128, lhs.end()}, 2, layer, {out.begin() + 32, out.end()}, 0);
}

template <class Narrow>
void check_narrow_operands(int fraction_bits) {
  Random random(7);
  const Layer layer(random_raw({BlockFormat::nbits4, 1050, 21, 32, ElementType::f32, true}, random));
  constexpr int64_t kRows = 6;
  const auto narrowed = [&](std::vector<float>& values) {
    std::vector<Narrow> narrow;
    for (float& value : values) {
      narrow.push_back({encode(value, fraction_bits)});
      value = static_cast<float>(decode(narrow.back().bits, fraction_bits));
    }
    return narrow;
  };
  std::vector<float> lhs = activations(kRows * layer.k, random);
  std::vector<float> bias = activations(layer.n, random);
  const std::vector<Narrow> narrow_lhs = narrowed(lhs);
  const std::vector<Narrow> narrow_bias = narrowed(bias);
  for (const bool floats : {false, true}) {
    const std::vector<float> wide =
        multiply(lhs, kRows, layer, {.bias = view(bias.data(), {layer.n}), .keep_float_lhs = floats});
    std::vector<Narrow> out(wide.size());
    ASSERT_TRUE(matmul(view(narrow_lhs.data(), {kRows, layer.k}), layer.rhs,
                       view(out.data(), {kRows, layer.n}),
                       {.bias = view(narrow_bias.data(), {layer.n}), .keep_float_lhs = floats})
                    .ok());
    for (std::size_t i = 0; i < out.size(); ++i) ASSERT_EQ(out[i].bits, encode(wide[i], fraction_bits)) << i;
  }
}

TEST_P(BlockMatmul, SixteenBitOperandsGiveTheRoundedResultOfTheirValues) {
  check_narrow_operands<Float16>(10);
  check_narrow_operands<BFloat16>(7);
}

TEST_P(BlockMatmul, StridesAndBatchesChangeNoBit) {
  Random random(8);
  const Layer layer(random_raw({BlockFormat::nbits8, 45, 19, 16}, random));
  const auto [k, n] = std::pair(layer.k, layer.n);
  const std::vector<float> lhs = activations(6 * k, random);
  // Two matrices of three rows, each transposed, and the second before the first.
  std::vector<float> turned(lhs.size());
  for (int64_t i = 0; i < 6 * k; ++i) turned[(1 - i / k / 3) * 3 * k + i % k * 3 + i / k % 3] = lhs[i];
  for (const bool floats : {false, true}) {
    const std::vector<float> plain = multiply(lhs, 6, layer, {.keep_float_lhs = floats});
    std::vector<float> out(6 * n);
    ASSERT_TRUE(matmul(view(&turned[3 * k], {2, 3, k}, {-3 * k, 1, 3}), layer.rhs,
                       view(out.data(), {2, 3, n}, {1, 2, 6}), {.keep_float_lhs = floats})
                    .ok());
    for (int64_t i = 0; i < 6 * n; ++i) ASSERT_EQ(out[i / n / 3 + i / n % 3 * 2 + i % n * 6], plain[i]) << i;
    ASSERT_TRUE(matmul(view(lhs.data(), {2, 3, k}), layer.rhs, view(out.data(), {2, 3, n}),
                       {.keep_float_lhs = floats})
                    .ok());
    EXPECT_EQ(out, plain);
  }
}

TEST_P(BlockMatmul, TakesTheWholeEpilogue) {
  Random random(9);
  const Layer layer(random_raw({BlockFormat::q4_0, 2080, 37}, random));
  constexpr int64_t kRows = 11;
  const int64_t n = layer.n;
  const std::vector<float> lhs = activations(kRows * layer.k, random);
  const std::vector<float> product = multiply(lhs, kRows, layer);
  const std::vector<float> bias = activations(n, random);
  const std::vector<float> before = activations(kRows * n, random);
  const auto x = view(lhs.data(), {kRows, layer.k});
  std::vector<float> out = before;
  const auto y = view(out.data(), {kRows, n});

  ASSERT_TRUE(matmul(x, layer.rhs, y, {.beta = 1}).ok());
  for (int64_t i = 0; i < kRows * n; ++i) ASSERT_EQ(out[i], product[i] + before[i]);

  std::ranges::copy(before, out.begin());
  ASSERT_TRUE(matmul(x, layer.rhs, y,
                     {.alpha = 0.25,
                      .bias = view(bias.data(), {n}),
                      .residual = y,
                      .activation = Activation::silu,
                      .max = 9,
                      .gate = y})
                  .ok());
  for (int64_t i = 0; i < kRows * n; ++i) {
    const double sum = 0.25 * product[i] + bias[i % n] + before[i];
    const double expected = std::min(sum / (1 + std::exp(-sum)) * before[i], 9.0);
    ASSERT_NEAR(out[i], expected, 1e-5 * (1 + std::abs(expected)));
  }
}

TEST_P(BlockMatmul, EmptyExtentsWork) {
  Random random(10);
  const Layer shallow(random_raw({BlockFormat::q6_k, 0, 5}, random));
  const Layer narrow(random_raw({BlockFormat::q6_k, 256, 0}, random));
  const std::vector<float> bias = {1, 2, 3, 4, 5};
  for (const bool floats : {false, true}) {
    for (const int64_t m : {1, 20}) {
      const std::vector<float> out =
          multiply({}, m, shallow, {.bias = view(bias.data(), {5}), .keep_float_lhs = floats});
      for (int64_t i = 0; i < m * 5; ++i) ASSERT_EQ(out[i], bias[i % 5]);
      EXPECT_TRUE(multiply(std::vector<float>(m * 256), m, narrow, {.keep_float_lhs = floats}).empty());
    }
    EXPECT_TRUE(multiply({}, 0, shallow, {.keep_float_lhs = floats}).empty());
  }
}

TEST_P(BlockMatmul, ColumnsAndWholeMatricesReadBackExactly) {
  Random random(11);
  for (const BlockLayout& kind : every_layout()) {
    const Layer layer(random_raw(sized(kind, between(random, 1, 600), between(random, 1, 40)), random));
    SCOPED_TRACE(describe(layer.raw.layout));
    const Guarded<float> all(layer.values.size());
    ASSERT_TRUE(unpack_rhs(layer.rhs, view(all.data(), {layer.k, layer.n})).ok());
    EXPECT_TRUE(std::ranges::equal(all, layer.values));
    const std::int32_t columns[] = {static_cast<std::int32_t>(layer.n - 1), 0,
                                    static_cast<std::int32_t>(layer.n / 2)};
    const Guarded<float> rows(3 * layer.k);
    ASSERT_TRUE(read_columns(layer.rhs, view(columns, {3}), view(rows.data(), {3, layer.k})).ok());
    for (int64_t i = 0; i < 3 * layer.k; ++i)
      ASSERT_EQ(rows[i], layer.values[i % layer.k * layer.n + columns[i / layer.k]]);
  }
}

TEST(BlockMatmulRefusals, NameTheCauseAndWriteNothing) {
  Random random(12);
  const Layer layer(random_raw({BlockFormat::q4_0, 32, 16}, random));
  std::vector<float> memory(1024, 7);
  const auto x = view(memory.data(), {2, 32});
  const auto y = view(&memory[512], {2, 16});
  const auto says = [](const Status& status, std::string_view text) {
    EXPECT_NE(std::string_view(status.message()).find(text), std::string_view::npos) << status.message();
  };
  says(matmul(view(memory.data(), {2, 31}), layer.rhs, y), "lhs is 2x31 but rhs is 32x16");
  says(matmul(x, layer.rhs, view(&memory[512], {2, 15})), "but out is 2x15");
  says(matmul(x, layer.rhs, view(&memory[40], {2, 16})), "overlaps");
  says(matmul(x, layer.rhs, view(reinterpret_cast<float*>(layer.memory.data()), {2, 16})), "the packed rhs");
  says(matmul(x, BlockRhs(), y), "holds no matrix");
  says(matmul(x, layer.rhs, y, {.context = {.workspace = &memory[900], .workspace_bytes = 8}}), "workspace");
  says(unpack_rhs(layer.rhs, y), "out is 2x16 but the matrix is 32x16");
  const std::int32_t columns[] = {0, 16};
  says(read_columns(layer.rhs, view(columns, {2}), x), "columns[1] is 16");
  says(view_blocks<BlockFormat::q8_0>(layer.raw.layout, layer.memory.data(), layer.memory.size()).status(),
       "not among the formats");
  EXPECT_EQ(std::ranges::count(memory, 7.0F), 1024);
}

}  // namespace
}  // namespace tilewright::test
