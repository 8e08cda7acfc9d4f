// Matmuls with two batch dimensions.
#include "contract/matmul_table.h"
#include "matmul/reference.h"
#include "support/each_isa.h"
#include "tilewright/shape_observer.h"

namespace tilewright::test {
namespace {

TILEWRIGHT_SUITE_FOR_EACH_ISA(TwoBatches);

using Shape = std::array<int64_t, 4>;

/// Random fractions against a guard page, with the dimensions in any order in memory.
template <class T>
struct Tensor {
  Tensor(Random& random, const Shape& shape, bool is_dense)
      : memory(Matrix<T>(1, shape[0] * shape[1] * shape[2] * shape[3]).fractions(random)),
        view{memory.view.data, shape} {
    int order[] = {3, 2, 1, 0};
    if (!is_dense) std::shuffle(order + random() % 2, order + 4, random);
    int64_t stride = 1;
    for (const int d : order) view.strides[d] = std::exchange(stride, stride * shape[d]);
    if (is_dense || stride == 0 || random() % 4 != 0) return;
    view.data += (shape[0] - 1) * view.strides[0];
    view.strides[0] *= -1;
  }

  Matrix<T> memory;
  View<T, 4> view;
};

/// The batch of matrices at one index of the outer batch.
template <class T>
View<T, 3> slice(const View<T, 4>& all, int64_t index) {
  return {all.data == nullptr || all.shape[0] == 1 ? all.data : all.data + index * all.strides[0],
          {all.shape[1], all.shape[2], all.shape[3]},
          {all.strides[1], all.strides[2], all.strides[3]}};
}

template <class L, class R, class O>
void compare_with_separate_calls(Random& random, int turn) {
  SCOPED_TRACE((Types<L, R, O>::name() + ", turn " + std::to_string(turn)));
  const bool is_large = turn % 20 == 1 || turn % 20 == 2;  // for several threads, and blocks of k
  const int64_t outer = between(random, is_large ? 2 : 0, 3), inner = between(random, 1, 3);
  const int64_t m = turn % 3 == 0 ? 1 : between(random, 1, 20), n = between(random, is_large ? 60 : 1, 70);
  const int64_t k = is_large ? 1100 : between(random, 0, 20);
  const bool is_dense = random() % 2 == 0;
  const auto any_batch = [&](int64_t rows, int64_t columns) {
    return Shape{random() % 5 == 0 ? 1 : outer, random() % 5 == 0 ? 1 : inner, rows, columns};
  };
  const Tensor<L> lhs(random, any_batch(m, k), is_dense);
  Tensor<R> rhs(random, any_batch(k, n), is_dense);
  if (random() % 2 == 0) rhs.view.strides[1] = 0;
  const auto packed = pack_rhs(Matrix<R>(k, n).fractions(random).view);
  const Tensor<O> out(random, {outer, inner, m, n}, is_dense);
  const Tensor<O> residual = random() % 2 == 0 ? out : Tensor<O>(random, any_batch(m, n), is_dense);
  const Tensor<O> gate = random() % 2 == 0 ? out : Tensor<O>(random, any_batch(m, n), is_dense);
  const auto bias = Matrix<float>(1, n).fractions(random);
  const std::vector<double> before = out.memory.values();

  detail::OptionsFor<R> options = {.context = {.threads = 1}};
  if (random() % 2 == 0) options.bias = bias.line();
  if constexpr (std::is_integral_v<R>) {
    options.find_lhs_scale = true;
  } else {
    options.beta = static_cast<double>(random() % 3);
  }
  const bool adds = random() % 3 == 0, gates = random() % 3 == 0, is_packed = turn % 2 == 0;
  for (int64_t i = 0; i < outer; ++i) {
    if (adds) options.residual = slice(residual.view, i);
    if (gates) options.gate = slice(gate.view, i);
    ASSERT_OK(is_packed ? matmul(slice(lhs.view, i), *packed, slice(out.view, i), options)
                        : matmul(slice(lhs.view, i), slice(rhs.view, i), slice(out.view, i), options));
  }
  const std::vector<double> expected = out.memory.values();

  out.memory.copy_of(before);
  if (adds) options.residual = residual.view;
  if (gates) options.gate = gate.view;
  options.context.threads = static_cast<int>(between(random, 1, 8));
  const auto bytes = is_packed ? matmul_workspace_bytes(lhs.view, *packed, out.view, options)
                               : matmul_workspace_bytes(lhs.view, rhs.view, out.view, options);
  ASSERT_OK(bytes.status());
  const Guarded<std::byte> workspace(*bytes);
  options.context.workspace = workspace.data();
  options.context.workspace_bytes = *bytes;
  ASSERT_OK(is_packed ? matmul(lhs.view, *packed, out.view, options)
                      : matmul(lhs.view, rhs.view, out.view, options));
  ASSERT_TRUE(out.memory.holds(expected));
}

TEST_P(TwoBatches, HaveTheBitsOfSeparateCalls) {
  Random random(71);
  for (int turn = 0; turn < 120 && !HasFatalFailure(); ++turn) {
    compare_with_separate_calls<float, float, float>(random, turn);
    compare_with_separate_calls<float, Float16, Float16>(random, turn);
    compare_with_separate_calls<float, std::int8_t, float>(random, turn);
  }
}

/// Scores of grouped heads. The queries and the keys have a row for each token, with the heads side by side.
void check_grouped_heads(const detail::MatmulTable& table, int64_t tokens) {
  constexpr int64_t kKvHeads = 3, kGroup = 4, kDepth = 64, kLength = 150;
  Random random(72);
  const auto queries = Matrix<float>(tokens, kKvHeads * kGroup * kDepth).whole(random);
  const auto keys = Matrix<float>(kLength, kKvHeads * kDepth).whole(random);
  const Matrix<float> scores(kKvHeads * kGroup * tokens, kLength);
  ASSERT_OK(detail::nested_matmul(
      table,
      view(queries.view.data, {kKvHeads, kGroup, tokens, kDepth},
           {kGroup * kDepth, kDepth, queries.columns, 1}),
      view(keys.view.data, {kKvHeads, 1, kDepth, kLength}, {kDepth, 0, 1, keys.columns}),
      view(scores.view.data, {kKvHeads, kGroup, tokens, kLength}), MatmulOptions{.context = {.threads = 3}}));
  const auto score = [&](int64_t row, int64_t key) {
    const int64_t head = row / tokens;
    double sum = 0;
    for (int64_t d = 0; d < kDepth; ++d)
      sum += queries(row % tokens, head * kDepth + d) * keys(key, head / kGroup * kDepth + d);
    return sum;
  };
  EXPECT_TRUE(scores.holds(Matrix<float>(scores.rows, kLength).fill(score).values()));
}

TEST_P(TwoBatches, MultiplyGroupedHeads) {
  for (const int64_t tokens : {1, 33}) check_grouped_heads(detail::table_for<float>(), tokens);
}

TEST_P(TwoBatches, WorkWithARuleThatPacksWholeOperands) {
  detail::MatmulTable table = detail::table_for<float>();
  detail::MatmulEntry entry = *table.find(ElementType::f32);
  detail::MatmulRule rule = entry.rules.back();
  rule.lhs.pack = rule.rhs.pack = rule.out.pack = detail::PackLevel::whole;
  entry.rules = {&rule, 1};
  table.entries = {&entry, 1};
  check_grouped_heads(table, 33);
}

TEST(TwoBatchesOnThreads, ShareOutBothDimensions) {
  const Guarded<float> lhs(3 * 4 * 512), rhs(3 * 4 * 512 * 4096), out(3 * 4 * 4096);
  int64_t tasks = 0;
  const Context counting = {
      .threads = 12,
      .parallel_for = [](void* asked, int64_t count, Task, void*) { *static_cast<int64_t*>(asked) += count; },
      .pool = &tasks};
  ASSERT_OK(matmul(view(lhs.data(), {3, 4, 1, 512}), view(rhs.data(), {3, 4, 512, 4096}),
                   view(out.data(), {3, 4, 1, 4096}), {.context = counting}));
  EXPECT_EQ(tasks, 12);
}

TEST(TwoBatchesOfOneRow, FoldAGroupThatSharesItsRhsIntoTheRows) {
  const Guarded<float> lhs(3 * 4 * 64), rhs(3 * 64 * 100), out(3 * 4 * 100);
  int64_t rows = 0;
  const tilewright_shape_observer observer = {
      [](void* seen, const tilewright_matmul_shape* shape) { *static_cast<int64_t*>(seen) = shape->m; },
      &rows};
  tilewright_observe_shapes(&observer);
  const Status status = matmul(view(lhs.data(), {3, 4, 1, 64}), view(rhs.data(), {3, 1, 64, 100}),
                               view(out.data(), {3, 4, 1, 100}));
  tilewright_observe_shapes(nullptr);
  ASSERT_OK(status);
  EXPECT_EQ(rows, 4);
}

}  // namespace
}  // namespace tilewright::test
