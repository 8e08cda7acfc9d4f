// Matmuls on more threads than a test machine has cores.
#include <utility>

#include "matmul/reference.h"

namespace tilewright::test {
namespace {

TEST(ManyThreads, GiveTheBitsOfOne) {
  const struct {
    int64_t m, n, k;
    Order lhs, rhs;
  } cases[] = {{1, 4100, 520, Order::rows, Order::rows},    {4100, 1, 520, Order::rows, Order::rows},
               {3, 3000, 600, Order::rows, Order::columns}, {40, 300, 1100, Order::rows, Order::columns},
               {1500, 130, 300, Order::rows, Order::rows},  {300, 520, 130, Order::columns, Order::rows}};
  const auto test = [&]<class T>(T) {
    Random random(51);
    for (const auto& [m, n, k, lhs_order, rhs_order] : cases) {
      const auto lhs = Matrix<typename T::Lhs>(m, k, lhs_order).fractions(random);
      const auto rhs = Matrix<typename T::Rhs>(k, n, rhs_order).fractions(random);
      const auto compare = [&, rows = m, columns = n](const auto& weights) {
        const Matrix<typename T::Out> alone(rows, columns);
        ASSERT_OK(matmul(lhs.view, weights, alone.view, {.context = {.threads = 1}}));
        for (const int threads : {16, 64}) {
          const Matrix<typename T::Out> out(rows, columns);
          ASSERT_OK(matmul(lhs.view, weights, out.view, {.context = {.threads = threads}}));
          EXPECT_TRUE(out.holds(alone.values())) << T::name() << " on " << threads;
        }
      };
      compare(rhs.view);
      compare(*pack_rhs(rhs.view, {.threads = 64}));
    }
  };
  test(Types<float, float, float>{});
  test(Types<std::int8_t, std::int8_t, std::int32_t>{});
}

TEST(ManyThreads, AllGetAPieceOfOneRowTimesALargeMatrix) {
  const Matrix<float> lhs(1, 4096), out(1, 4096);
  int64_t tasks = 0;
  const Context counting = {
      .threads = 64,
      .parallel_for = [](void* asked, int64_t count, Task, void*) { *static_cast<int64_t*>(asked) = count; },
      .pool = &tasks};
  // No task runs, so the weights' pages are never touched.
  const Guarded<float> weights(4096 * 4096);
  const auto plain = view(weights.data(), {4096, 4096});
  const auto packed =
      view_packed<float>(*preferred_layout<float>(4096, 4096), weights.data(), 4 * weights.size());
  const auto tasks_for = [&](const auto& rhs) {
    EXPECT_TRUE(matmul(lhs.view, rhs, out.view, {.context = counting}).ok());
    return std::exchange(tasks, 0);
  };
  EXPECT_EQ(tasks_for(plain), 64);
  EXPECT_EQ(tasks_for(plain.transposed()), 64);
  EXPECT_EQ(tasks_for(*packed), 64);
}

}  // namespace
}  // namespace tilewright::test
