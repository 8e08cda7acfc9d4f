// Matmul and the caller's floating-point state: the flags that it raises, and the rounding mode that it
// finds.
#include <cfenv>
#include <string_view>

#include "matmul/reference.h"
#include "support/each_isa.h"

// WebAssembly has neither flags nor modes.
#if defined(FE_INVALID) && defined(FE_UPWARD)

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(FloatState);

template <class Call>
int flags_of(const Call& call) {
  std::feclearexcept(FE_ALL_EXCEPT);
  const Status status = call();
  const int flags = std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
  EXPECT_TRUE(status.ok()) << status.message();
  return flags;
}

/// With RVV, the lanes past the end of a row may hold NaN, and an epilogue that compares them raises a flag.
bool epilogues_are_quiet() { return !std::string_view(instruction_set()).starts_with("rvv"); }

/// Ones, and one `special`, never make an invalid operation.
template <class T>
void expect_no_flags(double special, Random& random) {
  for (int turn = 0; turn < 150; ++turn) {
    const int64_t m = between(random, 1, turn % 3 == 0 ? 3 : 40),
                  n = between(random, 1, turn % 2 == 0 ? 9 : 80);
    const int64_t k = between(random, 1, turn % 5 == 0 ? 300 : 20);
    const auto lhs = Matrix<typename T::Lhs>(m, k, any_order(random)).constant(1);
    const auto rhs = Matrix<typename T::Rhs>(k, n, any_order(random)).constant(1);
    const auto out = Matrix<typename T::Out>(m, n, any_order(random)).constant(1);
    const int64_t at = turn % 4 == 0 ? k - 1 : between(random, 0, k - 1);
    lhs(between(random, 0, m - 1), at) = element_of<typename T::Lhs>(special);
    rhs(at, between(random, 0, n - 1)) = element_of<typename T::Rhs>(special);
    const auto packed = *pack_rhs(rhs.view);
    SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << " with " << special);
    std::vector<MatmulOptions> all = {{}, {.beta = 1}, {.alpha = 0.5, .beta = 2}, {.alpha = -2}};
    if (std::isinf(special) && epilogues_are_quiet()) {
      for (const Activation activation :
           {Activation::relu, Activation::gelu_erf, Activation::gelu_tanh, Activation::silu})
        all.push_back({.activation = activation});
    }
    for (const MatmulOptions& options : all) {
      SCOPED_TRACE(testing::Message() << "options " << &options - all.data());
      ASSERT_EQ(flags_of([&] { return matmul(lhs.view, rhs.view, out.view, options); }), 0);
      ASSERT_EQ(flags_of([&] { return matmul(lhs.view, packed, out.view, options); }), 0) << "packed";
    }
  }
}

TEST_P(FloatState, PaddingRaisesNoFlag) {
  if (std::getenv("QEMU_RUNS_AVX2") != nullptr) GTEST_SKIP() << "qemu 7.2 has Arm's rule for a NaN sum";
  for_each_types([]<class T>(T) {
    if constexpr (std::is_floating_point_v<typename T::Out>) {
      Random random(1);
      expect_no_flags<T>(INFINITY, random);
      expect_no_flags<T>(NAN, random);
    }
  });
}

TEST_P(FloatState, TrueExceptionsAreRaisedOnAnyThread) {
  const auto lhs = Matrix<float>(130, 120).constant(1);
  const auto rhs = Matrix<float>(120, 140).constant(0);
  const Matrix<float> out(130, 140);
  for (const int threads : {1, 2, 5}) {
    const auto multiply = [&] {
      return matmul(lhs.view, rhs.view, out.view, {.context = {.threads = threads}});
    };
    lhs(129, 0) = INFINITY;
    EXPECT_EQ(flags_of(multiply), FE_INVALID);
    lhs(129, 0) = rhs(0, 139) = 1e30F;
    EXPECT_EQ(flags_of(multiply), FE_OVERFLOW);
    rhs(0, 139) = 0;
    EXPECT_EQ(flags_of(multiply), 0);
  }
}

/// Whether `call` leaves the same values in `out` under every rounding mode, and leaves the mode alone.
template <class T, class Call>
void expect_mode_not_to_matter(const Matrix<T>& out, const Call& call) {
  ASSERT_OK(call());
  const std::vector<double> nearest = out.values();
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    out.constant(0);
    std::fesetround(mode);
    const Status status = call();
    const volatile float one = 1, tiny = mode == FE_UPWARD ? 1e-20F : -1e-20F;
    const volatile float sum = one + tiny;
    std::fesetround(FE_TONEAREST);
    ASSERT_OK(status);
    EXPECT_NE(sum, 1) << "the mode was not restored";
    EXPECT_TRUE(out.holds(nearest)) << "mode " << mode;
  }
}

TEST_P(FloatState, QuantizingRoundsToNearestInAnyMode) {
  Random random(2);
  const auto lhs = Matrix<float>(70, 90).fractions(random);
  const auto rhs = Matrix<std::int8_t>(90, 80).whole(random);
  const Matrix<std::uint8_t> bytes(70, 80);
  const Matrix<std::int32_t> sums(70, 80);
  const Context context = {.threads = 2};
  expect_mode_not_to_matter(sums, [&] {
    return matmul(lhs.view, rhs.view, sums.view,
                  {.lhs_scale = 0.01F, .lhs_zero_point = 128, .context = context});
  });
  expect_mode_not_to_matter(bytes, [&] {
    return matmul(lhs.view, rhs.view, bytes.view,
                  {.find_lhs_scale = true, .out_scale = 7, .out_zero_point = 128, .context = context});
  });
}

TEST_P(FloatState, NarrowResultsAndActivationsRoundToNearestInAnyMode) {
  Random random(3);
  const auto lhs = Matrix<float>(20, 30).fractions(random);
  const auto halves = Matrix<Float16>(30, 40).fractions(random);
  const auto rhs = Matrix<float>(30, 40).fractions(random);
  const Matrix<Float16> narrow(20, 40);
  const Matrix<float> out(20, 40);
  expect_mode_not_to_matter(narrow, [&] { return matmul(lhs.view, halves.view, narrow.view); });
  for (const Activation activation : {Activation::gelu_erf, Activation::gelu_tanh, Activation::silu})
    expect_mode_not_to_matter(
        out, [&] { return matmul(lhs.view, rhs.view, out.view, {.activation = activation}); });
}

TEST_P(FloatState, OtherSumsFollowTheMode) {
  Random random(4);
  const auto lhs = Matrix<float>(9, 3000).fractions(random);
  const auto rhs = Matrix<float>(3000, 21).fractions(random);
  const Matrix<float> below(9, 21), above(9, 21);
  std::fesetround(FE_DOWNWARD);
  const bool ok = matmul(lhs.view, rhs.view, below.view).ok() && std::fesetround(FE_UPWARD) == 0 &&
                  matmul(lhs.view, rhs.view, above.view).ok();
  std::fesetround(FE_TONEAREST);
  ASSERT_TRUE(ok);
  const std::vector<double> exact = product(lhs, rhs);
  EXPECT_TRUE(std::ranges::equal(below.values(), exact, std::less()));
  EXPECT_TRUE(std::ranges::equal(above.values(), exact, std::greater()));
}

TEST_P(FloatState, AFoundScaleCoversAnyFiniteRow) {
  const std::vector<double> rows = {1e38, -1e38, 2e38, -2e38, 3.4e38, -3.4e38, -3.4e38, 1e38, 3.4e38, 0};
  const auto lhs = Matrix<float>(5, 2).copy_of(rows);
  const auto rhs = Matrix<std::int8_t>(2, 2).copy_of({1, 0, 0, 1});
  const Matrix<float> out(5, 2);
  for (const ElementType type : {ElementType::u8, ElementType::i8}) {
    const QuantizedOptions options = {.quantize_to = type, .find_lhs_scale = true, .rhs_scale = 0.5F};
    const int flags = flags_of([&] { return matmul(lhs.view, rhs.view, out.view, options); });
    EXPECT_EQ(flags & (epilogues_are_quiet() ? FE_ALL_EXCEPT : FE_OVERFLOW), 0);
    for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_NEAR(out.values()[i], rows[i] / 2, 1.4e36) << i;
  }
}

}  // namespace
}  // namespace tilewright::test

#endif
