// Every tile kernel in the generated tables, called alone, between guard pages.
#include <set>

#include "contract/matmul_arguments.h"
#include "contract/matmul_table.h"
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

using namespace detail;

TILEWRIGHT_SUITE_FOR_EACH_ISA(TileKernels);

struct Call {
  const MatmulRule& rule;
  Kernel kernel;
  int rows;
  int columns;
  int full_columns;
  int steps;
  bool fused;  // whether the instruction set has a fused multiply-add
};

/// Floats that are summed in one chain must match that chain to the bit.
template <class L, class R, class S>
void check_call(const Call& call, Random& random) {
  const KernelKind kind = call.rule.kind;
  const int group = static_cast<int>(call.rule.tile[kK]);
  const int k = call.steps * group;
  const bool interleaved = kind == KernelKind::interleaved || kind == KernelKind::dot;
  const bool chained = kind == KernelKind::rows || kind == KernelKind::interleaved;
  const auto filled = [&](auto matrix) {
    return chained && !std::is_integral_v<S> ? matrix.fractions(random) : matrix.whole(random);
  };
  const Flush flush = call.steps % 2 == 0 ? Flush::start : Flush::end;
  const auto lhs = filled(Matrix<L>(call.rows, k, Order::padded, flush));
  const auto rhs =
      filled(interleaved ? Matrix<R>(call.steps, call.full_columns * group, Order::rows, flush)
                         : Matrix<R>(k, call.columns,
                                     kind == KernelKind::rows ? Order::padded : Order::columns, flush));
  const auto start = filled(Matrix<S>(call.rows, call.columns, Order::rows, flush));
  const Matrix<S> sums(call.rows, call.columns, Order::padded, flush);
  const auto rhs_row = static_cast<int32_t>(rhs.view.strides[0]);
  const TileArguments arguments = {.lhs = address_of(lhs.view.data),
                                   .rhs = address_of(rhs.view.data),
                                   .start = address_of(start.view.data),
                                   .sums = address_of(sums.view.data),
                                   .prefetch = 0,
                                   .prefetch_step = 64,
                                   .steps = call.steps,
                                   .columns = call.columns,
                                   .lhs_row = k + 3,
                                   .lhs_step = group,
                                   .lhs_inner = 1,
                                   .rhs_step = interleaved ? rhs_row : rhs_row * group,
                                   .rhs_inner = kind == KernelKind::along_k ? k : rhs_row,
                                   .start_row = call.columns,
                                   .sums_row = call.columns + 3,
                                   .copy = 0,
                                   .copy_step = 0};
  ASSERT_EQ(call.kernel(&arguments), 0);

  std::vector<double> expected;
  for (int i = 0; i < call.rows; ++i) {
    for (int j = 0; j < call.columns; ++j) {
      S sum = start(i, j);
      for (int p = 0; p < k; ++p) {
        const auto a = static_cast<S>(value_of(lhs(i, p)));
        const auto b =
            static_cast<S>(value_of(interleaved ? rhs(p / group, j * group + p % group) : rhs(p, j)));
        const volatile S rounded = a * b;
        sum = call.fused ? static_cast<S>(std::fma(a, b, sum)) : sum + rounded;
      }
      expected.push_back(sum);
    }
  }
  ASSERT_TRUE(sums.holds(expected)) << "k = " << k << ", kind " << static_cast<int>(kind);
}

template <class R, class S, class... Lhs>
void check_table(Isa isa) {
  Random random(1);
  std::set<Kernel> seen;
  for (const MatmulEntry& entry : table_for<R>().entries) {
    if (entry.isa != isa) continue;
    for (const MatmulRule& rule : entry.rules) {
      for (int index = 0; index < rule.row_sizes * rule.column_sizes; ++index) {
        const Kernel kernel = entry.kernels[rule.first_kernel + index];
        const int c = index % rule.column_sizes;
        if (!seen.insert(kernel).second) continue;
        for (const int steps : {0, 1, 2, 3, 4, 9, 34}) {
          const int least = rule.least_columns[c];
          const int most = rule.columns[c];
          const int columns = steps == 1   ? least
                              : steps == 2 ? most
                                           : static_cast<int>(between(random, least, most));
          const Call call = {rule, kernel, rule.rows[index / rule.column_sizes],   columns,
                             most, steps,  isa != Isa::sse2 && isa != Isa::simd128};
          SCOPED_TRACE(testing::Message() << name_of(rule.kernel_lhs) << " x " << name_of(kElementType<R>));
          const bool known =
              ((rule.kernel_lhs == kElementType<Lhs> && (check_call<Lhs, R, S>(call, random), true)) || ...);
          ASSERT_TRUE(known);
        }
      }
    }
  }
}

TEST_P(TileKernels, MatchAChainOfMultiplyAdds) {
  check_table<float, float, float>(GetParam());
  check_table<double, double, double>(GetParam());
  check_table<Float16, float, float, Float16>(GetParam());
  check_table<BFloat16, float, float, BFloat16>(GetParam());
  check_table<std::int8_t, std::int32_t, std::uint8_t, std::int8_t, std::int16_t>(GetParam());
}

}  // namespace
}  // namespace tilewright::test
