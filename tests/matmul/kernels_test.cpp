// Every tile kernel in the generated tables, called alone, between guard pages. That includes those that also
// pack the rhs as they multiply.
#include <set>

#include "contract/matmul_arguments.h"
#include "contract/matmul_table.h"
#include "contract/types.h"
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
  bool copies = false;
};

/// How many kernels were checked.
struct Checked {
  int plain = 0;
  int copying = 0;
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
  const auto addend = filled(Matrix<S>(call.rows, call.columns, Order::padded, flush));
  const bool adds = !std::is_integral_v<S> && call.steps % 3 != 1;
  const Matrix<S> sums(call.rows, call.columns, Order::padded, flush);
  const Matrix<R> copy(call.copies ? k : 0, call.columns, Order::padded, flush);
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
                                   .copy = address_of(copy.view.data),
                                   .copy_step = call.columns + 3,
                                   .addend_row = call.columns + 3,
                                   .addend = adds ? address_of(addend.view.data) : 0};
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
      expected.push_back(adds ? sum + addend(i, j) : sum);
    }
  }
  ASSERT_TRUE(sums.holds(expected)) << "k = " << k << ", kind " << static_cast<int>(kind);
  if (call.copies) {
    ASSERT_TRUE(copy.holds(rhs.values())) << "the copy, with k = " << k;
  }
}

/// `Lhs` are the types that the kernels for this rhs may read.
template <class R, class S, class... Lhs>
void check_table(Isa isa, Checked& checked) {
  Random random(1);
  std::set<Kernel> seen;
  const auto check_kernel = [&](const MatmulRule& rule, Kernel kernel, int r, int c, bool copies) {
    SCOPED_TRACE(testing::Message() << name_of(rule.kernel_lhs) << " x " << name_of(kElementType<R>));
    ASSERT_NE(kernel, nullptr);
    if (!seen.insert(kernel).second) return;
    ++(copies ? checked.copying : checked.plain);
    for (const int steps : {0, 1, 2, 3, 4, 9, 34}) {
      const int least = rule.least_columns[c];
      const int most = rule.columns[c];
      const int columns = steps == 1   ? least
                          : steps == 2 ? most
                                       : static_cast<int>(between(random, least, most));
      const Call call = {
          rule, kernel, rule.rows[r], columns, most, steps, isa != Isa::sse2 && isa != Isa::simd128, copies};
      const bool known =
          ((rule.kernel_lhs == kElementType<Lhs> && (check_call<Lhs, R, S>(call, random), true)) || ...);
      ASSERT_TRUE(known);
    }
  };
  for (const MatmulEntry& entry : table_for<R>().entries) {
    if (entry.isa != isa) continue;
    for (const MatmulRule& rule : entry.rules) {
      for (int index = 0; index < rule.row_sizes * rule.column_sizes; ++index) {
        check_kernel(rule, entry.kernels[rule.first_kernel + index], index / rule.column_sizes,
                     index % rule.column_sizes, false);
      }
      if (rule.fuses_copy) check_kernel(rule, entry.kernels[rule.helper(kCopyRhs)], 0, 0, true);
    }
  }
  // An extension leaves to its base the types that it does not speed up.
  if (root_of(isa) == isa) {
    EXPECT_FALSE(seen.empty()) << "no kernel has a rhs of " << name_of(kElementType<R>);
  }
}

TEST_P(TileKernels, MatchAChainOfMultiplyAdds) {
  static_assert(std::size(kRhsTypes) == 5, "check the kernels of the new type too");
  const Isa isa = GetParam();
  Checked checked;
  check_table<float, float, float>(isa, checked);
  check_table<double, double, double>(isa, checked);
  check_table<Float16, float, float, Float16>(isa, checked);
  check_table<BFloat16, float, float, BFloat16>(isa, checked);
  check_table<std::int8_t, std::int32_t, std::uint8_t, std::int8_t, std::int16_t>(isa, checked);
  EXPECT_GT(checked.plain, 0);
  if (isa == Isa::avx2 || isa == Isa::avx512) {
    EXPECT_GT(checked.copying, 0) << "their stock rules have `fuse`";
  }
}

}  // namespace
}  // namespace tilewright::test
