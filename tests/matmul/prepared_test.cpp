// A prepared call gives the bits of the ordinary one, on whatever data it is handed.
#include "matmul/reference.h"
#include "support/each_isa.h"
#include "tilewright/prepared_matmul.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(Prepared);

template <class T>
View<T, 2> without_data(View<T, 2> view) {
  view.data = nullptr;
  return view;
}

/// Float options that take the short way, and others that need the walker.
template <class R, class Bias>
detail::OptionsFor<R> any_options(int turn, const Matrix<Bias>& bias) {
  detail::OptionsFor<R> options = {.context = {.threads = 1 + turn % 2}};
  if (turn % 5 == 4) options.bias = bias.line();
  if constexpr (std::is_integral_v<R>) {
    options.lhs_zero_point = turn % 3;
  } else {
    options.beta = turn % 3;
  }
  return options;
}

TEST_P(Prepared, HasTheBitsOfAnOrdinaryCall) {
  for_each_types([]<class T>(T) {
    using L = typename T::Lhs;
    using R = typename T::Rhs;
    using O = typename T::Out;
    Random random(21);
    for (int turn = 0; turn < (std::is_floating_point_v<R> ? 250 : 30); ++turn) {
      constexpr int64_t kMost[] = {1, 4, 8, 17, 17, 70, 70, 700};
      const auto extent = [&] {
        return between(random, turn % 25 == 0 ? 0 : 1, kMost[between(random, 0, 7)]);
      };
      const int64_t m = extent(), n = extent(), k = extent();
      if (m * n * k > 1'000'000) continue;
      const Order orders[] = {any_order(random), any_order(random), any_order(random)};
      const auto bias = Matrix<O>(1, n).whole(random);
      const auto options = any_options<R>(turn, bias);
      const auto lhs = Matrix<L>(m, k, orders[0]).fractions(random);
      const auto rhs = Matrix<R>(k, n, orders[1]).fractions(random);
      const auto before = Matrix<O>(m, n, orders[2]).whole(random);
      const auto compare = [&](const auto& prepared_for, const auto& weights, const auto* pointer) {
        const auto call =
            prepare_matmul(without_data(lhs.view), prepared_for, without_data(before.view), options);
        ASSERT_OK(call.status());
        const auto expected = Matrix<O>(m, n, orders[2]).copy_of(before.values());
        ASSERT_OK(matmul(lhs.view, weights, expected.view, options));
        for (const Flush flush : {Flush::start, Flush::end}) {
          const auto out = Matrix<O>(m, n, orders[2], flush).copy_of(before.values());
          ASSERT_OK((*call)(lhs.view.data, pointer, out.view.data));
          ASSERT_TRUE(out.holds(expected.values())) << "turn " << turn << ", k = " << k;
        }
      };
      ASSERT_NO_FATAL_FAILURE(compare(without_data(rhs.view), rhs.view, rhs.view.data));
      const auto packed = pack_rhs(rhs.view);
      const auto other = pack_rhs(Matrix<R>(k, n).whole(random).view);
      ASSERT_NO_FATAL_FAILURE(compare(*other, *packed, &*packed));
    }
  });
}

TEST_P(Prepared, AResidualOrAGateThatIsOutFollowsIt) {
  Random random(22);
  const auto lhs = Matrix<float>(5, 7).whole(random);
  const auto rhs = Matrix<float>(7, 9).whole(random);
  const auto first = Matrix<float>(5, 9).constant(100);
  const auto second = Matrix<float>(5, 9).constant(3);
  const auto call = prepare_matmul(lhs.view, rhs.view, first.view, {.residual = first.view});
  ASSERT_OK(call.status());
  EXPECT_TRUE(first.holds(std::vector<double>(45, 100))) << "preparing computes nothing";
  ASSERT_OK((*call)(lhs.view.data, rhs.view.data, second.view.data));
  std::vector<double> expected = product(lhs, rhs);
  for (double& value : expected) value += 3;
  EXPECT_TRUE(second.holds(expected));

  const auto gated = prepare_matmul(lhs.view, rhs.view, first.view, {.gate = first.view});
  ASSERT_OK(gated.status());
  ASSERT_OK((*gated)(lhs.view.data, rhs.view.data, second.view.data));
  for (double& value : expected) value *= value - 3;
  EXPECT_TRUE(second.holds(expected));
}

TEST(PreparedCall, IsRefusedWhereAnOrdinaryOneWouldBe) {
  const Matrix<float> a(3, 5), b(6, 4), c(3, 4), square(3, 3);
  EXPECT_STREQ(prepare_matmul(a.view, b.view, c.view).status().message(),
               "matmul: lhs is 3x5 but rhs is 6x4");
  EXPECT_EQ(prepare_matmul(square.view, c.view, c.view).status().code(),
            matmul(square.view, c.view, c.view).code());
  EXPECT_FALSE(prepare_matmul(square.view, c.view, c.view).ok());

  const Matrix<float> large(600, 600), out(600, 600);
  std::byte little[64];
  const auto cramped = prepare_matmul(large.view, large.view.transposed(), out.view,
                                      {.context = {.workspace = little, .workspace_bytes = sizeof little}});
  EXPECT_FALSE(cramped.ok());
}

TEST(PreparedCall, RefusesToRunUntilItIsPreparedAndAfterItHasMoved) {
  const auto a = Matrix<float>(2, 2).constant(1);
  const Matrix<float> out(2, 2);
  PreparedMatmul<float, float, float> call;
  EXPECT_STREQ(call(a.view.data, a.view.data, out.view.data).message(),
               "matmul: this call has not been prepared");
  auto made = prepare_matmul(a.view, a.view, out.view);
  call = std::move(*made);
  EXPECT_FALSE((*made)(a.view.data, a.view.data, out.view.data).ok());
  ASSERT_OK(call(a.view.data, a.view.data, out.view.data));
  EXPECT_TRUE(out.holds({2, 2, 2, 2}));
}

}  // namespace
}  // namespace tilewright::test
