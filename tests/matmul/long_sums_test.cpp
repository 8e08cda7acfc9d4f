// The accuracy of long sums, beside that of a plain loop which adds blocks of k as other BLAS libraries do.
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(LongSums);

/// All terms have one sign, so a sum grows steadily and its roundings with it.
Matrix<float> positive(int64_t rows, int64_t columns, Order order, Random& random) {
  return Matrix<float>(rows, columns, order).fill([&](int64_t, int64_t) {
    return static_cast<double>(random()) / 0x1p32;
  });
}

std::vector<double> product_in_blocks(const Matrix<float>& lhs, const Matrix<float>& rhs, int64_t block) {
  std::vector<double> out;
  for (int64_t i = 0; i < lhs.rows * rhs.columns; ++i) {
    float total = 0;
    for (int64_t first = 0; first < lhs.columns; first += block) {
      float sum = 0;
      for (int64_t k = first; k < std::min(first + block, lhs.columns); ++k)
        sum += lhs(i / rhs.columns, k) * rhs(k, i % rhs.columns);
      total += sum;
    }
    out.push_back(total);
  }
  return out;
}

/// The root of the mean square, relative to the exact values.
double error_of(const std::vector<double>& found, const std::vector<double>& exact) {
  double sum = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) sum += std::pow(found[i] / exact[i] - 1, 2);
  return std::sqrt(sum / static_cast<double>(exact.size()));
}

TEST_P(LongSums, AreWithinFourTimesTheErrorOfBlocks) {
  Random random(1);
  for (const auto [m, n, k] : {std::array{8, 8, 100'000},
                               {1, 40, 50'000},
                               {40, 1, 50'000},
                               {3, 33, 30'000},
                               {20, 20, 5000},
                               {70, 70, 3000}}) {
    for (const Order lhs_order : {Order::rows, Order::columns}) {
      const auto lhs = positive(m, k, lhs_order, random);
      const auto rhs =
          positive(k, n, (m + n) % 2 == (lhs_order == Order::rows) ? Order::rows : Order::columns, random);
      const std::vector<double> exact = product(lhs, rhs);
      const double allowed = 4 * error_of(product_in_blocks(lhs, rhs, 320), exact);
      const Matrix<float> out(m, n);
      ASSERT_OK(matmul(lhs.view, rhs.view, out.view, {.context = {.threads = 1}}));
      const std::vector<double> alone = out.values();
      EXPECT_LT(error_of(alone, exact), allowed) << m << "x" << n << "x" << k;
      // An epilogue that changes nothing keeps the sums elsewhere.
      ASSERT_OK(matmul(lhs.view, rhs.view, out.view, {.min = 0, .context = {.threads = 3}}));
      EXPECT_TRUE(out.holds(alone)) << m << "x" << n << "x" << k;
    }
  }
}

TEST_P(LongSums, MadeOfManyCallsAreAsAccurate) {
  Random random(2);
  constexpr int64_t kDepth = 40'000;
  for (const auto [m, n, part] : {std::array{8, 8, 100}, {2, 40, 200}, {9, 20, 2000}}) {
    const auto lhs = positive(m, kDepth, Order::rows, random);
    const auto rhs = positive(kDepth, n, Order::rows, random);
    const auto out = Matrix<float>(m, n).constant(0);
    for (int64_t k = 0; k < kDepth; k += part) {
      ASSERT_OK(matmul(view(&lhs(0, k), {m, part}, {kDepth, 1}), view(&rhs(k, 0), {part, n}), out.view,
                       {.beta = 1}));
    }
    const std::vector<double> exact = product(lhs, rhs);
    EXPECT_LT(error_of(out.values(), exact),
              4 * error_of(product_in_blocks(lhs, rhs, std::min(part, 320)), exact))
        << m << "x" << n << " in parts of " << part;
  }
}

/// After a product of 2^digits, a chain no longer notices a one.
TEST_P(LongSums, AreCutForEveryFloatTypeUnlessTheRhsIsPacked) {
  for_each_types([]<class T>(T) {
    using Out = typename T::Out;
    if constexpr (std::is_floating_point_v<Out>) {
      constexpr int64_t kDepth = 50'000;
      const double root = std::is_same_v<Out, float> ? 0x1p13 : 0x1p27;
      const auto lhs =
          Matrix<typename T::Lhs>(2, kDepth).fill([&](int64_t, int64_t k) { return k == 0 ? root : 1; });
      const auto rhs =
          Matrix<typename T::Rhs>(kDepth, 9).fill([&](int64_t k, int64_t) { return k == 0 ? root : 1; });
      const Matrix<Out> out(2, 9);
      ASSERT_OK(matmul(lhs.view, rhs.view, out.view));
      for (const double sum : out.values()) ASSERT_NEAR(sum - root * root, kDepth, 1500);
      ASSERT_OK(matmul(lhs.view, *pack_rhs(rhs.view), out.view));
      for (const double sum : out.values()) ASSERT_EQ(sum, root * root);
    }
  });
}

}  // namespace
}  // namespace tilewright::test
