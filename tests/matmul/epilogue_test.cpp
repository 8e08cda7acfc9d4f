// What float matmuls do to their sums: the order of the steps, NaN, rounding, and the activations' error
// bounds.
#include <numbers>

#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(Epilogues);

template <class L, class R, class O>
void check_random_steps() {
  SCOPED_TRACE((Types<L, R, O>::name()));
  Random random(11);
  for (int turn = 0; turn < 200; ++turn) {
    const int64_t m = between(random, 1, 20), n = between(random, 1, 150);
    const int64_t k = turn % 15 == 0 ? 1100 : between(random, 0, 9);
    const auto lhs = Matrix<L>(m, k, any_order(random)).whole(random);
    const auto rhs = Matrix<R>(k, n, any_order(random)).whole(random);
    const auto out = Matrix<O>(m, n, any_order(random)).whole(random);
    const auto bias =
        Matrix<std::conditional_t<sizeof(O) == 8, double, float>>(1, n, any_order(random)).whole(random);
    const auto residual = random() % 2 == 0 ? out : Matrix<O>(m, n, any_order(random)).whole(random);
    const auto narrow_bias = Matrix<R>(1, n, any_order(random)).copy_of(bias.values());
    const auto gate = random() % 2 == 0 ? out : Matrix<O>(m, n, any_order(random)).whole(random);
    constexpr double kFactors[] = {0, 1, 1, -2, 0.5};
    MatmulOptions options = {.alpha = kFactors[between(random, 0, 4)],
                             .beta = kFactors[between(random, 0, 4)]};
    if (random() % 2 == 0) options.bias = turn % 4 < 2 ? AnyView(bias.line()) : AnyView(narrow_bias.line());
    if (random() % 2 == 0) options.residual = residual.view;
    if (random() % 2 == 0) options.gate = gate.view;
    if (random() % 3 == 0) options.activation = Activation::relu;
    if (random() % 3 == 0) options.min = -9;
    if (random() % 3 == 0) options.max = static_cast<double>(between(random, -3, 9));
    std::vector<double> expected = product(lhs, rhs);
    for (int64_t at = 0; at < m * n; ++at) {
      const auto [i, j] = std::lldiv(at, n);
      double x = options.alpha * expected[at] + options.beta * value_of(out(i, j));
      if (options.bias.rank != 0) x += bias(0, j);
      if (options.residual.rank != 0) x += value_of(residual(i, j));
      if (options.activation == Activation::relu) x = std::max(x, 0.0);
      if (options.gate.rank != 0) x *= value_of(gate(i, j));
      expected[at] = std::clamp(x, options.min, options.max);
    }
    ASSERT_OK(turn % 2 == 0 ? matmul(lhs.view, rhs.view, out.view, options)
                            : matmul(lhs.view, *pack_rhs(rhs.view), out.view, options));
    ASSERT_TRUE(out.holds(expected)) << "turn " << turn;
  }
}

TEST_P(Epilogues, StepsApplyInTheDocumentedOrder) {
  check_random_steps<float, float, float>();
  check_random_steps<double, double, double>();
  check_random_steps<Float16, Float16, Float16>();
  check_random_steps<BFloat16, BFloat16, BFloat16>();
  check_random_steps<float, BFloat16, float>();
}

template <class T>
void check_swiglu(double tolerance) {
  constexpr int64_t kM = 7, kN = 75, kK = 3000;  // several blocks of k, whose sums must not go through out
  Random random(13);
  const auto x = Matrix<T>(kM, kK).fractions(random);
  const auto weights =
      Matrix<T>(kK, kN).fill([&](int64_t, int64_t) { return between(random, -4, 4) / 32.0; });
  const auto hidden = Matrix<T>(kM, kN).fractions(random);
  const std::vector<double> up = hidden.values();
  const std::vector<double> sums = product(x, weights);
  ASSERT_OK(matmul(x.view, *pack_rhs(weights.view), hidden.view,
                   {.activation = Activation::silu, .gate = hidden.view}));
  const std::vector<double> actual = hidden.values();
  for (int64_t at = 0; at < kM * kN; ++at) {
    const double expected = sums[at] / (1 + std::exp(-sums[at])) * up[at];
    ASSERT_NEAR(actual[at], expected, 1e-4 + tolerance * std::abs(expected)) << at;
  }
}

TEST_P(Epilogues, SiluAndAGateThatIsOutMakeASwiglu) {
  check_swiglu<float>(0);
  check_swiglu<Float16>(0x1p-11);
  check_swiglu<BFloat16>(0x1p-8);
}

TEST_P(Epilogues, AZeroFactorHidesNan) {
  const auto ones = Matrix<float>(20, 20).constant(1);
  const auto out = Matrix<float>(20, 20).constant(NAN);
  ASSERT_OK(matmul(ones.view, ones.view, out.view, {.alpha = 2, .beta = 0}));
  EXPECT_TRUE(out.holds(std::vector<double>(400, 40)));
  ASSERT_OK(matmul(Matrix<float>(20, 20).constant(NAN).view, ones.view, out.view, {.alpha = 0, .beta = 0.5}));
  EXPECT_TRUE(out.holds(std::vector<double>(400, 20)));
}

/// The epilogue of each x, which enters as the bias of an empty sum.
template <class R, class O>
std::vector<double> finish(const std::vector<double>& xs, MatmulOptions options) {
  const int64_t n = std::ssize(xs);
  const auto bias = Matrix<std::conditional_t<sizeof(O) == 8, double, float>>(1, n).copy_of(xs);
  const Matrix<O> out(1, n);
  options.bias = bias.line();
  EXPECT_TRUE(matmul(Matrix<R>(1, 0).view, Matrix<R>(0, n).view, out.view, options).ok());
  return out.values();
}

double exact(Activation activation, double x) {
  if (activation == Activation::relu) return std::max(x, 0.0);
  if (activation == Activation::gelu_erf) return x / 2 * std::erfc(-x / std::sqrt(2));
  if (activation == Activation::silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

constexpr Activation kActivations[] = {Activation::relu, Activation::gelu_erf, Activation::gelu_tanh,
                                       Activation::silu};

TEST_P(Epilogues, ActivationsKeepTheirErrorBounds) {
  std::vector<double> xs;
  for (int i = -40000; i <= 40000; ++i) xs.push_back(static_cast<float>(i * 0.0003));
  for (int i = -380; i <= 380; ++i)
    xs.insert(xs.end(),
              {static_cast<float>(std::pow(10, i / 10.0)), static_cast<float>(-std::pow(10, i / 10.0))});
  for (const Activation activation : kActivations) {
    const auto worst = [&](const std::vector<double>& ys) {
      double most = 0;
      for (std::size_t i = 0; i < xs.size(); ++i) {
        const double error = std::abs(ys[i] - exact(activation, xs[i])) / std::clamp(xs[i], 1.0, 1e300);
        most = std::isnan(error) ? INFINITY : std::max(most, error);
      }
      return most;
    };
    EXPECT_LE(worst(finish<float, float>(xs, {.activation = activation})), 3e-7)
        << static_cast<int>(activation);
    EXPECT_LE(worst(finish<double, double>(xs, {.activation = activation})), 2e-15)
        << static_cast<int>(activation);
  }
}

TEST_P(Epilogues, NanStaysNanAndInfinitiesGoToTheLimits) {
  const auto test = []<class R, class O>(R, O) {
    for (const Activation activation : kActivations) {
      for (const double max : {double{INFINITY}, 6.0}) {
        std::vector<double> xs;
        for (int i = 0; i < 7; ++i) xs.insert(xs.end(), {NAN, INFINITY, -INFINITY});
        const std::vector<double> ys = finish<R, O>(xs, {.activation = activation, .min = -1, .max = max});
        for (std::size_t i = 0; i < xs.size(); i += 3) {
          ASSERT_TRUE(std::isnan(ys[i]) && ys[i + 1] == max && ys[i + 2] == 0)
              << static_cast<int>(activation) << " in " << name_of(kElementType<O>) << ": " << ys[i] << " "
              << ys[i + 1] << " " << ys[i + 2];
        }
      }
    }
  };
  test(float{}, float{});
  test(double{}, double{});
  test(Float16{}, Float16{});
  test(BFloat16{}, BFloat16{});
}

TEST_P(Epilogues, NarrowResultsRoundOnceToNearestEven) {
  const auto test = []<class T>(T) {
    // Every finite value, the tie after it, and that tie's two neighbours in f32.
    std::vector<double> xs = {std::bit_cast<float>(0x7fffffffU), std::bit_cast<float>(0xffc00001U)};
    for (std::uint16_t bits = 1; std::isfinite(value_of(T{bits})); ++bits) {
      const double value = value_of(T{bits});
      const double next = value_of(T{static_cast<std::uint16_t>(bits + 1)});
      const auto tie = static_cast<float>(
          std::isinf(next) ? 1.5 * value - value_of(T{static_cast<std::uint16_t>(bits - 1)}) / 2
                           : (value + next) / 2);
      xs.insert(xs.end(), {value, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, INFINITY)});
    }
    EXPECT_TRUE(Matrix<T>(1, std::ssize(xs)).copy_of(finish<T, T>(xs, {})).holds(xs));
  };
  test(Float16{});
  test(BFloat16{});
}

TEST_P(Epilogues, EveryF16WidensExactly) {
  const Matrix<Float16> all(1, 1 << 16);
  for (int bits = 0; bits < 1 << 16; ++bits) all(0, bits).bits = bits;
  const auto one = Matrix<Float16>(1, 1).constant(1);
  const Matrix<float> out(1, 1 << 16);
  ASSERT_OK(matmul(one.view, all.view, out.view));
  EXPECT_TRUE(out.holds(all.values()));
}

}  // namespace
}  // namespace tilewright::test
