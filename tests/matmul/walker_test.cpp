// The block walker under rules that the stock schedules do not have: every pack level, layout and loop order.
#include "matmul/walker.h"

#include "contract/move_table.h"
#include "matmul/gemm.h"
#include "matmul/reference.h"
#include "matmul/request.h"

namespace tilewright::test {
namespace {

using namespace detail;

/// Counts the copies that read from one matrix or write to it.
struct Traffic {
  Address begin = 0;
  Address end = 0;
  int64_t calls = 0;
  int64_t bytes = 0;
};

std::array<Traffic, 3> traffic;

/// A kernel that moves one element at a time. Each of the small copies here is one call of it.
int counting_copy(const void* arguments) {
  const auto& move = *static_cast<const MoveArguments*>(arguments);
  int64_t count = 1;
  for (const auto& loop : move.loops) count *= loop.count;
  for (int64_t i = 0; i < count; ++i) {
    int64_t from = 0, to = 0, rest = i;
    for (const auto& loop : move.loops) {
      from += rest % loop.count * loop.from;
      to += rest % loop.count * loop.to;
      rest /= loop.count;
    }
    pointer_to<float>(move.to)[to] = pointer_to<float>(move.from)[from];
  }
  for (Traffic& matrix : traffic) {
    const auto within = [&](Address address) { return address >= matrix.begin && address < matrix.end; };
    if (!within(move.from) && !within(move.to)) continue;
    ++matrix.calls;
    matrix.bytes += count * 4;
  }
  return 0;
}

Mover counting_mover(const MatmulEntry& entry, const Movers& movers) {
  static constexpr RunKernel kCopies[] = {{1, counting_copy}};
  static constexpr WalkRule kOneBlock[] = {
      {INT64_MAX, 1, 1, INT64_MAX, Side::to, Side::to, INT64_MAX, INT32_MAX, false}};
  return {entry.isa, 4, kCopies, movers.of(ElementType::f32).fills, {}, kOneBlock};
}

Traffic watch(const Matrix<float>& matrix) {
  return {address_of(matrix.view.data), address_of(matrix.view.data + matrix.rows * matrix.columns)};
}

template <class L, class R, class O>
Contraction contraction_of(const Matrix<L>& lhs, const Matrix<R>& rhs, const Matrix<O>& out) {
  Contraction contraction;
  contraction.extent[kM] = out.rows;
  contraction.extent[kN] = out.columns;
  contraction.extent[kK] = lhs.columns;
  contraction.lhs = operand_of(lhs.view);
  contraction.rhs = operand_of(rhs.view);
  contraction.out = operand_of(out.view);
  return contraction;
}

void run(const Contraction& contraction, const Strategy& strategy, int threads) {
  const Blocking blocking(contraction, *strategy.rule, threads);
  const Guarded<std::byte> workspace(blocking.workspace_bytes);
  std::ranges::fill(workspace, std::byte{0xff});
  walk(contraction, strategy, blocking, {.threads = threads}, workspace.data());
}

TEST(Walker, EachPackLevelCopiesWhatItSays) {
  const MatmulEntry& entry = *tilewright_table_f32.find(ElementType::f32);
  Movers movers = tilewright_table_f32.usable_movers();
  const Mover counting = counting_mover(entry, movers);
  movers.by_log_bytes[2] = &counting;

  // 2, 3 and 4 blocks along m, n and k; each has 2, 2 and 5 tiles.
  MatmulRule rule = entry.rules.back();
  std::ranges::copy(std::array<int64_t, 3>{3, 16, 1}, rule.tile);
  std::ranges::copy(std::array<int64_t, 3>{6, 32, 5}, rule.block);
  std::ranges::copy(std::array{kN, kK, kM}, rule.block_order);
  Random random(13);
  const auto lhs = Matrix<float>(12, 20).whole(random);
  const auto rhs = Matrix<float>(20, 96).whole(random);
  constexpr int64_t kLhs = 12 * 20 * 4, kRhs = 20 * 96 * 4, kOut = 12 * 96 * 4;
  const struct {
    PackLevel level;
    int64_t calls[3];
    int64_t bytes[3];
  } levels[] = {{PackLevel::edges, {0, 0, 0}, {0, 0, 0}},
                // An out tile is stored after each block of k, and loaded before all but the first.
                {PackLevel::tile, {4 * 6 * 20, 4 * 6 * 20, 4 * 6 * 7}, {6 * kLhs, 4 * kRhs, 7 * kOut}},
                // The rhs's copy is hoisted out of M. The lhs's is inside N, which is outermost.
                {PackLevel::block, {2 * 3 * 4, 3 * 4, 2 * 3}, {3 * kLhs, kRhs, kOut}},
                {PackLevel::whole, {1, 1, 1}, {kLhs, kRhs, kOut}}};
  for (const auto& [level, calls, bytes] : levels) {
    for (int operand = 0; operand < 3; ++operand) {
      const Matrix<float> out(12, 96);
      traffic = {watch(lhs), watch(rhs), watch(out)};
      rule.lhs.pack = operand == 0 ? level : PackLevel::edges;
      rule.rhs.pack = operand == 1 ? level : PackLevel::edges;
      rule.out.pack = operand == 2 ? level : PackLevel::edges;
      run(contraction_of(lhs, rhs, out), {&rule, entry.kernels, movers}, 1);
      EXPECT_TRUE(out.holds(product(lhs, rhs)));
      for (int other = 0; other < 3; ++other) {
        SCOPED_TRACE(testing::Message()
                     << "level " << static_cast<int>(level) << " on " << operand << ", seen on " << other);
        EXPECT_EQ(traffic[other].calls, other == operand ? calls[other] : 0);
        EXPECT_EQ(traffic[other].bytes, other == operand ? bytes[other] : 0);
      }
    }
  }
}

/// Changes every key of a rule that needs no new kernel.
MatmulRule shuffled(MatmulRule rule, Random& random) {
  const auto coin = [&] { return random() % 2 == 0; };
  const bool any_width = rule.kind == KernelKind::rows || rule.kind == KernelKind::along_k;
  rule.tile[kM] = between(random, 1, 14);
  const int64_t unit = rule.panel != 0 ? rule.panel : any_width ? 0 : rule.columns[rule.column_sizes - 1];
  rule.tile[kN] = unit == 0 ? between(random, 1, 70) : unit * between(random, 1, 5);
  for (int64_t& block : rule.block) block = between(random, 0, 4) * between(random, 1, 20);
  for (OperandRule* operand : {&rule.lhs, &rule.rhs, &rule.out}) {
    operand->pack = static_cast<PackLevel>(between(random, 0, 3));
    operand->order.column_major_tiles = coin();
  }
  rule.out.order.column_major_inside = coin();

  if ((rule.kind == KernelKind::rows || rule.kind == KernelKind::interleaved) && rule.column_rows == 0)
    rule.lhs.order.column_major_inside = coin();
  std::ranges::shuffle(rule.block_order, random);
  rule.inner_tiles = coin() ? kM : kN;
  rule.thread_grain = 1;
  rule.thread_pieces = static_cast<int32_t>(between(random, 1, 3));
  rule.thread_share = static_cast<std::uint8_t>(between(random, 0, 2));
  rule.sums_bytes = between(random, 1, 4000);
  rule.l1_bytes_per_k = static_cast<std::uint32_t>(between(random, 0, 1) * between(random, 1, 4000));
  rule.l2_bytes_per_element = static_cast<std::uint16_t>(between(random, 0, 1) * between(random, 1, 4000));
  rule.prefetch_ahead = static_cast<int32_t>(between(random, 0, 1));
  rule.prefetch_sums = coin();
  rule.prefetch_lhs = coin();
  return rule;
}

TEST(Walker, AnyRuleGivesTheRightAnswer) {
  for_each_types([]<class T>(T) {
    const MatmulTable& table = table_for<typename T::Rhs>();
    const MatmulEntry& entry = *table.find(kElementType<typename T::Lhs>);
    Random random(14);
    for (int turn = 0; turn < 400; ++turn) {
      MatmulRule rule = shuffled(entry.rules[random() % entry.rules.size()], random);
      const bool is_long = turn % 7 == 0;  // several chains, in blocks of any depth
      const int64_t m = between(random, 1, is_long ? 9 : 30), n = between(random, 1, is_long ? 20 : 100);
      const int64_t k = is_long ? between(random, 1000, 2600) : between(random, 0, 50);
      if (is_long && turn % 3 == 0) rule.block[kK] = between(random, 100, 1500);
      const auto lhs = Matrix<typename T::Lhs>(m, k, any_order(random)).whole(random);
      const auto rhs = Matrix<typename T::Rhs>(k, n, any_order(random)).whole(random);
      const auto out = Matrix<typename T::Out>(m, n, any_order(random)).whole(random);
      Contraction contraction = contraction_of(lhs, rhs, out);
      std::vector<double> expected = product(lhs, rhs);
      if (turn % 2 == 0) {
        contraction.start = contraction.out;
        contraction.start_is_a_total = turn % 4 == 0;
        std::ranges::transform(expected, out.values(), expected.begin(), std::plus());
      }
      const Strategy strategy = {&rule, entry.kernels, table.usable_movers()};
      turn % 10 < 2 ? walk_on_stack(contraction, strategy) : run(contraction, strategy, 1 + turn % 3);
      ASSERT_TRUE(out.holds(expected)) << "turn " << turn;
    }
  });
}

TEST(Walker, NoRuleLetsThreadsChangeABit) {
  const MatmulEntry& entry = *tilewright_table_f32.find(ElementType::f32);
  Random random(17);
  for (int turn = 0; turn < 300; ++turn) {
    const MatmulRule rule = shuffled(entry.rules[random() % entry.rules.size()], random);
    const auto lhs = Matrix<float>(between(random, 1, 20), 70).fractions(random);
    const auto rhs = Matrix<float>(70, between(random, 1, 150), any_order(random)).fractions(random);
    const Strategy strategy = {&rule, entry.kernels, tilewright_table_f32.usable_movers()};
    const Matrix<float> alone(lhs.rows, rhs.columns), together(lhs.rows, rhs.columns);
    run(contraction_of(lhs, rhs, alone), strategy, 1);
    run(contraction_of(lhs, rhs, together), strategy, 2 + turn % 7);
    ASSERT_TRUE(together.holds(alone.values())) << "turn " << turn;
  }
}

TEST(Walker, PiecesAboveOneAnotherPackTheRhsOnce) {
  const MatmulEntry& entry = *tilewright_table_f32.find(ElementType::f32);
  Movers movers = tilewright_table_f32.usable_movers();
  const Mover counting = counting_mover(entry, movers);
  movers.by_log_bytes[2] = &counting;
  MatmulRule rule = entry.rules.back();
  rule.fuses_copy = false;
  rule.thread_grain = rule.thread_pieces = 1;
  rule.thread_overhead[kN] = 1 << 16;
  Random random(16);
  const auto lhs = Matrix<float>(8 * rule.tile[kM], 20).whole(random);
  const auto rhs = Matrix<float>(20, 70).whole(random);
  // One piece after another, since the counts are not atomic.
  const Context serial = {.threads = 8, .parallel_for = [](void*, int64_t count, Task task, void* closure) {
                            while (count-- > 0) task(closure, count);
                          }};
  for (const auto& [share, copies] : {std::pair{0, 8}, {9, 8}, {8, 1}}) {
    rule.thread_share = static_cast<std::uint8_t>(share);
    const Matrix<float> out(lhs.rows, rhs.columns);
    const Contraction contraction = contraction_of(lhs, rhs, out);
    const Blocking blocking(contraction, rule, serial.threads);
    const Guarded<std::byte> workspace(blocking.workspace_bytes);
    traffic = {watch(rhs)};
    walk(contraction, {&rule, entry.kernels, movers}, blocking, serial, workspace.data());
    EXPECT_TRUE(out.holds(product(lhs, rhs)));
    EXPECT_EQ(traffic[0].bytes, copies * 20 * 70 * 4) << "share = " << share;
  }
}

TEST(Walker, WithAShortKThreadsKeepToWholeRows) {
  const MatmulRule& rule = tilewright_table_f32.find(ElementType::f32)->rules.back();
  const auto pieces_across = [&](int64_t k) {
    const Matrix<float> lhs(256, k), rhs(k, 2048), out(256, 2048);
    return Blocking(contraction_of(lhs, rhs, out), rule, 2).pieces[kN];
  };
  EXPECT_EQ(pieces_across(2), 1);
  EXPECT_GT(pieces_across(256), 1);
}

/// In f32, 2^24 + 1 is 2^24. So ones that follow such a product count only if they are in another chain.
TEST(Walker, NoRuleMakesAChainTooLong) {
  const MatmulEntry& entry = *tilewright_table_f32.find(ElementType::f32);
  Random random(15);
  constexpr int64_t kDepth = 20'000;
  const auto lhs = Matrix<float>(3, kDepth).fill([](int64_t, int64_t k) { return k == 0 ? 0x1p24 : 1; });
  const auto rhs = Matrix<float>(kDepth, 5).constant(1);
  for (int turn = 0; turn < 100; ++turn) {
    const MatmulRule rule = shuffled(entry.rules[random() % entry.rules.size()], random);
    const Matrix<float> out(3, 5, any_order(random));
    run(contraction_of(lhs, rhs, out), {&rule, entry.kernels, tilewright_table_f32.usable_movers()}, 1);
    for (const double sum : out.values()) ASSERT_NEAR(sum, 0x1p24 + kDepth, 1100) << "turn " << turn;
  }
}

}  // namespace
}  // namespace tilewright::test
