// The public matmul and mmt4d against the plain reference, for every type and instruction set.
#include <cfenv>

#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(Matmul);

struct Case {
  int64_t m, n, k;
  Order lhs = Order::rows, rhs = Order::rows, out = Order::rows;
  Flush flush = Flush::end;
  int threads = 1;
};

template <class T>
void check(const Case& c, Random& random) {
  SCOPED_TRACE(testing::Message() << c.m << "x" << c.n << "x" << c.k << " orders " << int(c.lhs) << int(c.rhs)
                                  << int(c.out) << " threads " << c.threads);
  const auto lhs = Matrix<typename T::Lhs>(c.m, c.k, c.lhs, c.flush).whole(random);
  const auto rhs = Matrix<typename T::Rhs>(c.k, c.n, c.rhs, c.flush).whole(random);
  const std::vector<double> expected = product(lhs, rhs);
  const auto packed = pack_rhs(rhs.view, {.threads = c.threads});
  ASSERT_OK(packed.status());
  const auto run = [&](const auto& weights) {
    const Matrix<typename T::Out> out(c.m, c.n, c.out, c.flush);
    detail::OptionsFor<typename T::Rhs> options = {.context = {.threads = c.threads}};
    const Result<std::size_t> bytes = matmul_workspace_bytes(lhs.view, weights, out.view, options);
    ASSERT_OK(bytes.status());
    const Guarded<std::byte> workspace(*bytes, c.flush);
    options.context.workspace = workspace.data();
    options.context.workspace_bytes = *bytes;
    ASSERT_OK(matmul(lhs.view, weights, out.view, options));
    ASSERT_TRUE(out.holds(expected));
  };
  run(rhs.view);
  run(*packed);
}

TEST_P(Matmul, EveryExtentUpTo65) {
  for_each_types([]<class T>(T) {
    Random random(2);
    for (int64_t size = 0; size <= 65; ++size) {
      for (const Case& c : {Case{size, 9, 5}, Case{7, size, 6}, Case{3, 17, size}})
        ASSERT_NO_FATAL_FAILURE(check<T>(c, random));
    }
  });
}

TEST_P(Matmul, RandomShapesStridesAndThreads) {
  for_each_types([]<class T>(T) {
    Random random(3);
    for (int turn = 0; turn < (std::is_same_v<typename T::Rhs, float> ? 400 : 90); ++turn) {
      constexpr int64_t kMost[] = {1, 1, 4, 12, 40, 70, 150, 700, 2500};
      const auto extent = [&] { return between(random, 1, kMost[between(random, 0, 8)]); };
      const Case c = {extent(),
                      extent(),
                      extent(),
                      any_order(random),
                      any_order(random),
                      any_order(random),
                      turn % 2 == 0 ? Flush::start : Flush::end,
                      static_cast<int>(between(random, 1, 3))};
      if (c.m * c.n * c.k > 4'000'000 || std::max({c.m * c.n, c.m * c.k, c.n * c.k}) > 150'000) continue;
      ASSERT_NO_FATAL_FAILURE(check<T>(c, random));
    }
  });
}

TEST_P(Matmul, SeveralBlocksInEveryDimension) {
  Random random(4);
  for (const Case& c : {Case{4200, 20, 70}, Case{20, 1100, 1100}, Case{1, 4500, 300}, Case{9, 1, 20001},
                        Case{200, 300, 600, Order::columns, Order::columns}}) {
    check<Types<float, float, float>>(c, random);
  }
}

TEST_P(Matmul, ARowHasTheSameBitsWhateverTheBatchAndThreads) {
  for_each_types([]<class T>(T) {
    Random random(5);
    const auto lhs = Matrix<typename T::Lhs>(45, 1101).fractions(random);
    const auto packed = pack_rhs(Matrix<typename T::Rhs>(1101, 139).fractions(random).view);
    const auto bias =
        Matrix<std::conditional_t<sizeof(typename T::Out) == 8, double, float>>(1, 139).fractions(random);
    for (const Activation activation : {Activation::none, Activation::gelu_erf}) {
      const auto rows = [&](int64_t m, int threads) {
        const Matrix<std::remove_pointer_t<decltype(bias.view.data)>> out(m, 139);
        EXPECT_TRUE(matmul(view(lhs.view.data, {m, 1101}), *packed, out.view,
                           {.bias = activation == Activation::none ? AnyView() : bias.line(),
                            .activation = activation,
                            .context = {.threads = threads}})
                        .ok());
        return out.values();
      };
      const std::vector<double> all = rows(45, 1);
      for (const auto& [m, threads] : {std::pair{1, 1}, {1, 2}, {2, 1}, {7, 3}, {13, 1}, {45, 2}, {45, 7}}) {
        ASSERT_EQ(rows(m, threads), std::vector(all.begin(), all.begin() + m * 139))
            << m << " rows on " << threads;
      }
    }
  });
}

TEST_P(Matmul, APlainRhsGivesTheSameBitsAtAnyThreadCount) {
  Random random(6);
  for (const Case& c : {Case{97, 101, 103}, Case{1001, 1, 1003},
                        Case{1, 1001, 1003, Order::rows, Order::columns}, Case{3, 515, 777}}) {
    const auto lhs = Matrix<float>(c.m, c.k, c.lhs).fractions(random);
    const auto rhs = Matrix<float>(c.k, c.n, c.rhs).fractions(random);
    const Matrix<float> first(c.m, c.n);
    ASSERT_OK(matmul(lhs.view, rhs.view, first.view, {.context = {.threads = 1}}));
    for (const int threads : {2, 3, 7}) {
      const Matrix<float> out(c.m, c.n);
      ASSERT_OK(matmul(lhs.view, rhs.view, out.view, {.context = {.threads = threads}}));
      EXPECT_TRUE(out.holds(first.values())) << threads;
    }
  }
}

TEST_P(Matmul, InfinityTimesZeroIsNanInThatElementOnly) {
  for_each_types([]<class T>(T) {
    if constexpr (!std::is_integral_v<typename T::Out>) {
      const auto lhs = Matrix<typename T::Lhs>(7, 19).fill(
          [](int64_t i, int64_t p) { return i == 2 && p == 18 ? INFINITY : 1; });
      const auto rhs = Matrix<typename T::Rhs>(19, 21).fill(
          [](int64_t p, int64_t j) { return p == 18 && j == 20 ? 0 : 1; });
      const Matrix<typename T::Out> out(7, 21);
      ASSERT_OK(matmul(lhs.view, rhs.view, out.view));
      EXPECT_TRUE(out.holds(product(lhs, rhs)));
      EXPECT_EQ(std::ranges::count_if(out.values(), [](double x) { return std::isnan(x); }), 1);
    }
  });
}

/// The second call of a small shape replays the first one's plan, so each call here differs from some earlier
/// one in a single respect.
TEST_P(Matmul, ARecentProductIsNotMistakenForAnother) {
  Random random(11);
  for (int turn = 0; turn < 3000; ++turn) {
    const int64_t m = random() % 2 == 0 ? 3 : 19, n = random() % 2 == 0 ? 3 : 19,
                  k = between(random, 3, 4) * 5;
    const auto order = [&] { return static_cast<Order>(between(random, 0, 2)); };
    const auto lhs = Matrix<float>(m, k, order()).whole(random);
    const auto rhs = Matrix<float>(k, n, order()).whole(random);
    const auto packed = pack_rhs(rhs.view);
    const Order out_order = order();
    const MatmulOptions options = {.beta = static_cast<double>(random() % 2)};
    const bool is_packed = random() % 4 == 0;
    std::vector<double> expected = product(lhs, rhs);
    for (double& value : expected) value += options.beta * 7;
    const Matrix<float> out(m, n, out_order);
    for (int call = 0; call < (turn % 8 == 0 ? 20 : 1); ++call) {
      out.constant(7);
      ASSERT_OK(is_packed ? matmul(lhs.view, *packed, out.view, options)
                          : matmul(lhs.view, rhs.view, out.view, options));
      ASSERT_TRUE(out.holds(expected)) << "turn " << turn << ", call " << call;
    }
  }
}

TEST_P(Matmul, ARecentProductStillHasItsAddressesChecked) {
  std::vector<float> memory(48);
  const auto at = [&](int first) { return view(&memory[first], {4, 4}); };
  for (int call = 0; call < 40; ++call) ASSERT_OK(matmul(at(0), at(16), at(32)));
  EXPECT_FALSE(matmul(at(0), at(16), at(31)).ok());
  EXPECT_FALSE(matmul(at(15), at(32), at(0)).ok());
  EXPECT_FALSE(matmul(at(0), view(static_cast<float*>(nullptr), {4, 4}), at(32)).ok());
}

TEST_P(Matmul, SumsAreWide) {
  const auto sum = []<class L, class R, class O>(Types<L, R, O>, double a, double b, int k) {
    const Matrix<O> out(1, 1);
    EXPECT_TRUE(matmul(Matrix<L>(1, k).constant(a).view, Matrix<R>(k, 1).constant(b).view, out.view).ok());
    return value_of(out(0, 0));
  };
  using std::int32_t, std::int8_t, std::uint8_t;
  EXPECT_EQ(sum(Types<int8_t, int8_t, int32_t>{}, 127, 127, 4), 64516);
  EXPECT_EQ(sum(Types<int8_t, int8_t, int32_t>{}, -128, -128, 4), 65536);
  EXPECT_EQ(sum(Types<uint8_t, int8_t, int32_t>{}, 255, 127, 4), 129540);
  EXPECT_EQ(sum(Types<int8_t, int8_t, int32_t>{}, 127, -128, 100000), -1625600000);
  EXPECT_EQ(sum(Types<BFloat16, BFloat16, BFloat16>{}, 1, 1, 258), 258);
  EXPECT_EQ(sum(Types<Float16, Float16, Float16>{}, 1, 1, 2050), 2050);
}

TEST_P(Matmul, BatchesBroadcastWithAStrideOfZero) {
  Random random(7);
  for (int turn = 0; turn < 60; ++turn) {
    const int64_t batch = between(random, 0, 5), m = between(random, 1, 9), n = between(random, 1, 70),
                  k = between(random, 1, 40);
    const int64_t lhs_step = between(random, 0, 1) * (m + between(random, 0, 1)) * k;
    const int64_t rhs_step = between(random, 0, 1) * k * n;
    const auto lhs = Matrix<float>(5, (m + 1) * k).whole(random);
    const auto rhs = Matrix<float>(5, k * n).whole(random);
    const auto residual = Matrix<float>(m, n).whole(random);
    const Matrix<float> out(batch * m, n);
    const bool adds = turn % 3 == 0;
    ASSERT_OK(matmul(view(lhs.view.data, {batch, m, k}, {lhs_step, k, 1}),
                     view(rhs.view.data, {batch, k, n}, {rhs_step, n, 1}), view(out.view.data, {batch, m, n}),
                     {.residual = adds ? residual.view : AnyView()}));
    std::vector<double> expected;
    for (int64_t b = 0; b < batch; ++b) {
      const float* a = lhs.view.data + b * lhs_step;
      const float* w = rhs.view.data + b * rhs_step;
      const std::vector<double> one = product({a, a + m * k}, {w, w + k * n}, m, n, k);
      for (int64_t i = 0; i < m * n; ++i) expected.push_back(one[i] + (adds ? residual.view.data[i] : 0));
    }
    ASSERT_TRUE(out.holds(expected)) << turn;
  }
}

/// The matrix whose (i, j) is at [i / rows, j / columns, i % rows, j % columns].
template <class T>
std::vector<double> untiled(const View<T, 4>& tiles) {
  const auto& [data, shape, strides] = tiles;
  std::vector<double> values;
  for (int64_t i = 0; i < shape[0] * shape[2]; ++i) {
    for (int64_t j = 0; j < shape[1] * shape[3]; ++j) {
      values.push_back(value_of(data[i / shape[2] * strides[0] + j / shape[3] * strides[1] +
                                     i % shape[2] * strides[2] + j % shape[3] * strides[3]]));
    }
  }
  return values;
}

template <class L, class R, class O>
void check_mmt4d(Random& random, TileShape tile, bool accumulate) {
  const int64_t down = between(random, 1, 4), across = between(random, 1, 3), deep = between(random, 0, 9);
  const int64_t m = down * tile.m, n = across * tile.n, k = deep * tile.k;
  SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << " in " << tile.m << "x" << tile.n << "x"
                                  << tile.k);
  const auto lhs = Matrix<L>(m, k).whole(random);
  const auto rhs = Matrix<R>(n, k).whole(random);
  const auto out = Matrix<O>(m, n).whole(random);
  const auto a = view(lhs.view.data, {down, deep, tile.m, tile.k});
  const auto b = view(rhs.view.data, {across, deep, tile.n, tile.k});
  const auto c = random() % 4 == 0 ? view(out.view.data, {down, across, tile.n, tile.m}).transposed()
                                   : view(out.view.data, {down, across, tile.m, tile.n});
  const View<R, 4> b_by_k = {
      b.data, {deep, across, tile.k, tile.n}, {b.strides[1], b.strides[0], b.strides[3], b.strides[2]}};
  std::vector<double> expected = product(untiled(a), untiled(b_by_k), m, n, k);
  const std::vector<double> before = untiled(c);
  for (int64_t i = 0; i < m * n; ++i)
    expected[i] = value_of(element_of<O>(expected[i] + (accumulate ? before[i] : 0)));
  ASSERT_OK(mmt4d(a, b, c, {.accumulate = accumulate}));
  ASSERT_EQ(untiled(c), expected);
}

TEST_P(Matmul, Mmt4dTakesAnyTile) {
  const auto test = []<class L, class R, class O>(Types<L, R, O>) {
    Random random(8);
    for (const TileShape& tile : {*preferred_tile<L, R>(),
                                  {3, 5, 7},
                                  {8, 8, 1},
                                  {16, 16, 2},
                                  {1, 64, 4},
                                  {1, 1, 1},
                                  {12, 128, 1},
                                  {5, 80, 2}}) {
      for (int turn = 0; turn < 6; ++turn) check_mmt4d<L, R, O>(random, tile, turn % 2 == 0);
    }
  };
  for_each_types(test);
  test(Types<BFloat16, BFloat16, BFloat16>{});
}

TEST_P(Matmul, AnyPackedLayoutGivesTheResultOrARefusal) {
  for_each_types([]<class T>(T) {
    using R = typename T::Rhs;
    Random random(9);
    int multiplied = 0;
    for (int turn = 0; turn < 150; ++turn) {
      constexpr int kWidths[] = {1, 4, 5, 8, 16, 24, 64, 128};
      constexpr const char* kOrders[] = {"NKnk", "NKkn", "KNnk", "KNkn"};
      PackedLayout layout = {kElementType<R>, between(random, 0, 13), between(random, 1, 140),
                             1 << between(random, 0, 2), kWidths[between(random, 0, 7)]};
      std::memcpy(layout.order, kOrders[between(random, 0, 3)], 4);
      SCOPED_TRACE(testing::Message()
                   << layout.k << "x" << layout.n << layout.order << layout.tile_k << "x" << layout.tile_n);
      const auto lhs = Matrix<typename T::Lhs>(between(random, 1, 9), layout.k).whole(random);
      const auto rhs = Matrix<R>(layout.k, layout.n, any_order(random)).whole(random);
      const Guarded<std::byte> memory(*packed_bytes(layout));
      const auto packed = pack_rhs(rhs.view, layout, memory.data(), memory.size());
      ASSERT_OK(packed.status());
      const Matrix<R> back(layout.k, layout.n, any_order(random));
      ASSERT_OK(unpack_rhs(*packed, back.view));
      ASSERT_TRUE(back.holds(rhs.values()));
      const Matrix<typename T::Out> out(lhs.rows, layout.n);
      const Status status = matmul(lhs.view, *packed, out.view);
      multiplied += status.ok();
      ASSERT_TRUE(status.ok() ? out.holds(product(lhs, rhs))
                              : testing::AssertionResult(status.code() == StatusCode::unsupported));
    }
    EXPECT_GT(multiplied, 0);
  });
}

#if !defined(__wasm__)
TEST_P(Matmul, StridesBeyond32Bits) {
  Random random(10);
  for (const int64_t stride : {int64_t{1} << 29, (int64_t{1} << 31) + 16}) {
    const Guarded<float> sparse(2 * stride + 200);
    const auto a = Matrix<float>(3, 3).whole(random);
    const auto b = Matrix<float>(3, 40).whole(random);
    for (int64_t i = 0; i < 3; ++i) {
      std::copy_n(&a(i, 0), 3, &sparse[i * stride]);
      std::copy_n(&b(i, 0), 40, &sparse[i * stride + 10]);
    }
    const std::vector<double> expected = product(a, b);
    for (const double alpha : {1, 2}) {
      ASSERT_OK(matmul(view(&sparse[0], {3, 3}, {stride, 1}), view(&sparse[10], {3, 40}, {stride, 1}),
                       view(&sparse[100], {3, 40}, {stride, 1}), {.alpha = alpha}));
      for (int64_t i = 0; i < 120; ++i)
        ASSERT_EQ(sparse[i / 40 * stride + 100 + i % 40], alpha * expected[i]);
    }
  }
}

TEST_P(Matmul, VeryLongRowsTimesAVectorAreNotCopied) {
  constexpr float* kNone = nullptr;
  const auto bytes = matmul_workspace_bytes(view(kNone, {8192, 1 << 17}), view(kNone, {1 << 17, 1}),
                                            view(kNone, {8192, 1}), {.context = {.threads = 1}});
  ASSERT_OK(bytes.status());
  EXPECT_LE(*bytes, 100'000U);
}

TEST_P(Matmul, TheWorkspaceIsBoundedByTheBlocks) {
  const auto test = []<class T>(T) {
    for (const int64_t size : {2048, 46341, 1 << 22}) {
      for (int turned = 0; turned < 8; ++turned) {
        const auto matrix = [&]<class E>(E* data, int bit) {
          return (turned & bit) != 0 ? view(data, {size, size}).transposed() : view(data, {size, size});
        };
        detail::OptionsFor<typename T::Rhs> options = {.context = {.threads = 2}};
        if constexpr (!std::is_integral_v<typename T::Rhs>) options.beta = size % 2 * 0.5;
        const auto bytes = matmul_workspace_bytes(matrix(static_cast<typename T::Lhs*>(nullptr), 1),
                                                  matrix(static_cast<typename T::Rhs*>(nullptr), 2),
                                                  matrix(static_cast<typename T::Out*>(nullptr), 4), options);
        ASSERT_OK(bytes.status());
        EXPECT_LE(*bytes, 2 * 4'000'000U) << size << " " << turned;
      }
    }
  };
  for_each_types(test);
  test(Types<float, std::int8_t, float>{});
  test(Types<std::uint8_t, std::int8_t, std::uint8_t>{});
  test(Types<BFloat16, BFloat16, BFloat16>{});
}

TEST_P(Matmul, TheWorkspaceIsBoundedWhereRowsAreTooFarApartForAKernel) {
  for_each_types([]<class T>(T) {
    constexpr int64_t kLong = 1 << 23;
    for (const int64_t n : {1, 4, 16, 1000}) {
      const auto bytes = matmul_workspace_bytes(view(static_cast<typename T::Lhs*>(nullptr), {4224, kLong}),
                                                view(static_cast<typename T::Rhs*>(nullptr), {kLong, n}),
                                                view(static_cast<typename T::Out*>(nullptr), {4224, n}),
                                                {.context = {.threads = 1}});
      ASSERT_OK(bytes.status());
      EXPECT_LE(*bytes, 4'000'000U) << n;
    }
  });
}

TEST_P(Matmul, StaleWorkspaceRaisesNoFloatException) {
  constexpr int64_t kM = 11;
  constexpr int64_t kK = 301;
  const std::vector<float> lhs(kM * kK, 2);
  const auto test = [&]<class Rhs>(Rhs one) {
    for (const int64_t n : {1, 18, 67}) {
      const std::vector<Rhs> rhs(kK * n, one);
      std::vector<float> out(kM * n);
      std::vector<std::uint8_t> workspace(1 << 20, 0x7F);  // near the largest f32 and bf16
      std::feclearexcept(FE_ALL_EXCEPT);
      ASSERT_OK(matmul(
          view(lhs.data(), {kM, kK}), view(rhs.data(), {kK, n}), view(out.data(), {kM, n}),
          {.alpha = 4,
           .context = {.threads = 1, .workspace = workspace.data(), .workspace_bytes = workspace.size()}}));
      // RVV may fill the lanes that a mask leaves out with NaN, which is invalid to compare.
      const bool is_rvv = detail::row_of(GetParam()).features.has(detail::feature::vector);
      EXPECT_EQ(std::fetestexcept(FE_OVERFLOW | (is_rvv ? 0 : FE_INVALID)), 0) << n;
      EXPECT_EQ(out.back(), 8 * kK);
    }
  };
  test(1.0F);
  test(BFloat16{0x3F80});
}
#endif

}  // namespace
}  // namespace tilewright::test
