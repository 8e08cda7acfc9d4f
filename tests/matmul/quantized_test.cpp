// Quantized layers against ONNX's definitions, written out plainly.
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

using std::int32_t, std::int8_t, std::uint8_t;

TILEWRIGHT_SUITE_FOR_EACH_ISA(Quantized);

/// One value for all, or one for each index.
template <class T>
struct Values {
  template <class Draw>
  Values(Random& random, int64_t count, const Draw& draw)
      : each(1, count, any_order(random)), varies(random() % 2 == 0) {
    const double one = draw();
    each.fill([&](int64_t, int64_t) { return varies ? draw() : one; });
  }
  operator PerAxis<T>() const { return varies ? PerAxis<T>(each.line()) : PerAxis<T>(each(0, 0)); }
  T& operator[](int64_t index) const { return each(0, index); }

  Matrix<T> each;
  bool varies;
};

double quantize(float x, int zero, int lowest) {
  return std::clamp<double>(std::nearbyint(x) + zero, lowest, lowest + 255);
}

template <class L, class O>
void check_layer(Random& random, int turn) {
  const int64_t m = between(random, 1, turn % 9 == 0 ? 230 : 15), n = between(random, 1, 140);
  const int64_t k = turn % 10 == 1 ? 2301 : between(random, 0, 40);
  constexpr bool kQuantizes = std::is_same_v<L, float>;
  constexpr bool kExact = std::is_same_v<O, int32_t>;
  QuantizedOptions options = {.quantize_to = random() % 2 == 0 ? ElementType::u8 : ElementType::i8,
                              .find_lhs_scale = kQuantizes && !kExact && random() % 2 == 0,
                              .context = {.threads = 1 + turn % 3}};
  const int lowest = (kQuantizes ? options.quantize_to : kElementType<L>) == ElementType::i8 ? -128 : 0;
  const auto lhs = Matrix<L>(m, k, any_order(random)).fractions(random);
  const auto rhs = Matrix<int8_t>(k, n, any_order(random)).whole(random);
  const Values<int32_t> lhs_zero(random, m,
                                 [&] { return random() % 4 == 0 ? 0 : lowest + between(random, 0, 255); });
  const Values<int32_t> rhs_zero(random, n,
                                 [&] { return random() % 2 == 0 ? 0 : between(random, -128, 127); });
  const Values<float> lhs_scale(random, m,
                                [&] { return static_cast<double>(between(random, 5, 30)) / 1000; });
  const Values<float> rhs_scale(random, n,
                                [&] { return static_cast<double>(between(random, 5, 30)) / 1000; });
  const auto whole_bias = Matrix<int32_t>(1, n, any_order(random)).fill([&](int64_t, int64_t) {
    return between(random, -9999, 9999);
  });
  const auto real_bias = Matrix<float>(1, n, any_order(random)).fractions(random);
  const auto residual = Matrix<float>(m, n, any_order(random)).fractions(random);
  const int64_t bias = between(random, 0, kExact ? 1 : 2);
  options.lhs_zero_point = lhs_zero;
  options.rhs_zero_point = rhs_zero;
  if (bias != 0) options.bias = bias == 1 ? AnyView(whole_bias.line()) : AnyView(real_bias.line());
  if (kQuantizes || !kExact) options.lhs_scale = lhs_scale;
  if (!kExact) {
    options.rhs_scale = rhs_scale;
    if (random() % 4 == 0) options.residual = residual.view;
    if (random() % 2 == 0) options.activation = random() % 2 == 0 ? Activation::relu : Activation::silu;
    if (random() % 4 == 0) options.max = 6;
  }
  const int out_lowest = std::is_same_v<O, int8_t> ? -128 : 0;
  if (sizeof(O) == 1) {
    // Dividing by a power of two is exact, so it cannot matter at which step that happens.
    options.out_scale =
        bias == 2 || options.residual.rank != 0 || options.activation == Activation::silu ? 0.125F : 0.137F;
    options.out_zero_point = static_cast<int32_t>(out_lowest + between(random, 0, 255));
  }
  const Matrix<O> out(m, n, any_order(random));
  ASSERT_OK(turn % 4 < 2 ? matmul(lhs.view, rhs.view, out.view, options)
                         : matmul(lhs.view, *pack_rhs(rhs.view), out.view, options));

  std::vector<double> a = lhs.values();
  std::vector<double> b = rhs.values();
  for (int64_t i = 0; i < m; ++i) {
    if (options.find_lhs_scale) {
      float least = 0, most = 0;
      for (int64_t p = 0; p < k; ++p)
        least = std::min<float>(least, lhs(i, p)), most = std::max<float>(most, lhs(i, p));
      lhs_scale[i] = most > least ? (most - least) / 255 : 1;
      lhs_zero[i] =
          static_cast<int32_t>(quantize(static_cast<float>(lowest) - least / lhs_scale[i], 0, lowest));
    }
    for (int64_t p = 0; p < k; ++p)
      a[i * k + p] =
          (kQuantizes ? quantize(lhs(i, p) / lhs_scale[i], lhs_zero[i], lowest) : lhs(i, p)) - lhs_zero[i];
  }
  for (int64_t at = 0; at < k * n; ++at) b[at] -= rhs_zero[at % n];
  std::vector<double> expected = product(a, b, m, n, k);
  for (int64_t at = 0; at < m * n; ++at) {
    const auto [i, j] = std::lldiv(at, n);
    if (bias == 1) expected[at] += whole_bias(0, j);
    if (kExact) continue;
    const bool as_onnx = options.out_scale == 0.137F;
    const float unit = as_onnx ? options.out_scale : 1;
    const volatile float scaled = static_cast<float>(expected[at]) * (lhs_scale[i] * rhs_scale[j] / unit);
    float x = scaled + (bias == 2 ? real_bias(0, j) : 0);
    if (options.residual.rank != 0) x += residual(i, j);
    if (options.activation == Activation::relu) x = std::max(x, 0.0F);
    if (options.activation == Activation::silu) x = x / (1 + std::exp(-x));
    x = std::min(x, static_cast<float>(options.max) / unit);
    expected[at] = sizeof(O) == 1
                       ? quantize(as_onnx ? x : x / options.out_scale, options.out_zero_point, out_lowest)
                       : x;
    const double tolerance = sizeof(O) == 1 ? 1 : 1e-6 * std::max(x, 1.0F);
    if (options.activation == Activation::silu && std::abs(expected[at] - out(i, j)) <= tolerance)
      expected[at] = out(i, j);
  }
  ASSERT_TRUE(out.holds(expected)) << Types<L, int8_t, O>::name() << ", turn " << turn;
}

TEST_P(Quantized, RandomLayersFollowOnnx) {
  Random random(12);
  for (int turn = 0; turn < 40 && !HasFatalFailure(); ++turn) {
    check_layer<uint8_t, int32_t>(random, turn);
    check_layer<int8_t, int32_t>(random, turn);
    check_layer<uint8_t, uint8_t>(random, turn);
    check_layer<int8_t, int8_t>(random, turn);
    check_layer<int8_t, float>(random, turn);
    check_layer<float, float>(random, turn);
    check_layer<float, int32_t>(random, turn);
  }
}

TEST_P(Quantized, AGateComesBeforeTheClampAndTheRounding) {
  const auto one = Matrix<int8_t>(1, 1).constant(1);
  const auto sums = Matrix<int8_t>(1, 4).copy_of({3, -3, 5, 100});
  const auto gate = Matrix<float>(1, 4).copy_of({-2, -2, 0.5, 2});
  const Matrix<int8_t> out(1, 4);
  ASSERT_OK(matmul(one.view, sums.view, out.view,
                   {.activation = Activation::relu, .max = 50, .out_scale = 0.5, .gate = gate.view}));
  EXPECT_TRUE(out.holds({-12, 0, 5, 100}));
  ASSERT_OK(matmul(one.view, sums.view, gate.view, {.rhs_scale = 2.0F, .gate = gate.view}));
  EXPECT_TRUE(gate.holds({-12, 12, 5, 400}));
}

TEST_P(Quantized, RoundingTiesToEvenAndSaturates) {
  const auto one = Matrix<int8_t>(1, 1).constant(1);
  const auto sums = Matrix<int8_t>(1, 7).copy_of({1, 3, 5, -1, -3, 127, -128});
  const Matrix<int8_t> out(1, 7);
  ASSERT_OK(matmul(one.view, sums.view, out.view, {.out_scale = 2, .out_zero_point = 1}));
  EXPECT_TRUE(out.holds({1, 3, 3, 1, -1, 65, -63}));
  ASSERT_OK(matmul(one.view, sums.view, out.view, {.out_scale = 1e-30F}));
  EXPECT_TRUE(out.holds({127, 127, 127, -128, -128, 127, -128}));

  const auto reals = Matrix<float>(7, 1).copy_of({0.5, 1.5, 2.5, 1e30, -INFINITY, NAN, -0.5});
  const Matrix<int32_t> column(7, 1);
  ASSERT_OK(matmul(reals.view, one.view, column.view, {.lhs_zero_point = 11}));
  EXPECT_TRUE(column.holds({0, 2, 2, 244, -11, 0, 0}));
}

}  // namespace
}  // namespace tilewright::test
