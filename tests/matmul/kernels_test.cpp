// Every tile kernel in the generated tables, called alone, between guard pages. That includes those that also
// pack the rhs as they multiply, and those for one column.
#include <set>

#include "contract/cover.h"
#include "contract/matmul_table.h"
#include "contract/types.h"
#include "matmul/reference.h"
#include "support/each_isa.h"

namespace tilewright::test {
namespace {

/// MinGW's fma is not exact, so there this is the instruction. Only a CPU that has it gets here.
template <class S>
#if defined(_WIN32)
[[gnu::target("fma")]]
#endif
S fused(S a, S b, S sum) {
  if constexpr (std::is_same_v<S, float>) return __builtin_fmaf(a, b, sum);
  return static_cast<S>(__builtin_fma(a, b, sum));
}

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
  int repeats = 1;  // down the rows
};

/// How many kernels were checked.
struct Checked {
  int plain = 0;
  int copying = 0;
  int for_one_column = 0;
};

/// A rhs as a kernel reads it. Its panels lie one below another.
template <class R>
struct KernelRhs {
  KernelRhs(const Call& call, int k, Flush flush)
      : kind(call.rule.kind),
        group(kind == KernelKind::interleaved || kind == KernelKind::dot
                  ? static_cast<int>(call.rule.tile[kK])
                  : 1),
        width(call.rule.panel != 0 && call.columns > call.rule.panel ? call.rule.panel
              : group > 1                                            ? call.full_columns
                                                                     : call.columns),
        height(k / group),
        stored((call.columns + width - 1) / width * height, width * group,
               group > 1                  ? Order::rows
               : kind == KernelKind::rows ? Order::padded
                                          : Order::columns,
               flush) {}

  R operator()(int p, int j) const {
    return stored(j / width * height + p / group, j % width * group + p % group);
  }

  KernelKind kind;
  int group;
  int width;
  int height;
  Matrix<R> stored;
};

/// Floats that are summed in one chain must match that chain to the bit.
template <class L, class R, class S>
void check_call(const Call& call, Random& random) {
  const KernelKind kind = call.rule.kind;
  const int depth = static_cast<int>(call.rule.tile[kK]);
  const int last_depth = call.rule.masks_depth ? static_cast<int>(between(random, 0, depth - 1)) : 0;
  const int k = call.steps * depth + last_depth;
  const int rows = call.rows * call.repeats;
  const bool chained = kind == KernelKind::rows || kind == KernelKind::interleaved;
  const auto filled = [&](auto matrix) {
    return chained && !std::is_integral_v<S> ? matrix.fractions(random) : matrix.whole(random);
  };
  const Flush flush = call.steps % 2 == 0 ? Flush::start : Flush::end;
  const auto lhs =
      filled(Matrix<L>(rows, k, needs_adjacent_rows(call.rule) ? Order::columns : Order::padded, flush));
  const KernelRhs<R> rhs(call, k, flush);
  filled(rhs.stored);
  const bool is_fresh = call.steps % 3 == 1 && random() % 4 != 0;
  const Matrix<S> start(rows, call.columns, Order::rows, flush);
  is_fresh ? start.constant(0) : filled(start);
  const auto addend = filled(Matrix<S>(rows, call.columns, Order::padded, flush));
  const bool adds = !std::is_integral_v<S> && call.steps % 3 != 1;
  const Matrix<S> sums(rows, call.columns, Order::padded, flush);
  const Matrix<R> copy(call.copies ? k : 0, call.columns, Order::padded, flush);
  const auto rhs_row = static_cast<int32_t>(rhs.stored.view.strides[0]);
  const auto tile_bytes = [&](const auto& matrix) {
    return static_cast<Address>(call.rows * matrix.view.strides[0]) * sizeof *matrix.view.data;
  };
  const TileArguments arguments = {
      .at = {address_of(lhs.view.data), address_of(rhs.stored.view.data), address_of(start.view.data),
             address_of(sums.view.data), adds ? address_of(addend.view.data) : 0},
      .advance = {tile_bytes(lhs), 0, tile_bytes(start), tile_bytes(sums), adds ? tile_bytes(addend) : 0},
      .prefetch = 0,
      .prefetch_advance = 0,
      .prefetch_step = random() % 2 == 0 ? 64 : 0,
      .repeats = call.repeats,
      .steps = call.steps,
      .last_depth = last_depth,
      .columns = call.columns,
      .lhs_row = static_cast<int32_t>(lhs.view.strides[0]),
      .lhs_step = static_cast<int32_t>(depth * lhs.view.strides[1]),
      .lhs_inner = 1,
      .rhs_step = rhs_row * depth / rhs.group,
      .rhs_inner = kind == KernelKind::along_k ? k : rhs_row,
      .rhs_panel = rhs.height * rhs_row,
      .start_row = call.columns,
      .sums_row = call.columns + 3,
      .addend_row = call.columns + 3,
      .copy = address_of(copy.view.data),
      .copy_step = call.columns + 3,
      .is_fresh = is_fresh ? 1 : 0,
      .burst_prefetch_step = 64};
  ASSERT_EQ(call.kernel(&arguments), 0);

  std::vector<double> expected;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < call.columns; ++j) {
      S sum = start(i, j);
      for (int p = 0; p < k; ++p) {
        const auto a = static_cast<S>(value_of(lhs(i, p)));
        const auto b = static_cast<S>(value_of(rhs(p, j)));
        const volatile S rounded = a * b;
        sum = call.fused ? fused(a, b, sum) : sum + rounded;
      }
      expected.push_back(adds ? sum + addend(i, j) : sum);
    }
  }
  ASSERT_TRUE(sums.holds(expected)) << "k = " << k << ", kind " << static_cast<int>(kind);
  if (call.copies) {
    ASSERT_TRUE(copy.holds(rhs.stored.values())) << "the copy, with k = " << k;
  }
}

/// `Lhs` are the types that the kernels for this rhs may read.
template <class R, class S, class... Lhs>
void check_table(Isa isa, Checked& checked) {
  Random random(1);
  std::set<Kernel> seen;
  const bool fused = isa != Isa::sse2 && isa != Isa::simd128;
  // `largest` has the kernel's most columns, and the most tiles that it is asked for.
  const auto check_kernel = [&](const Call& largest, int least_columns, int& count) {
    const MatmulRule& rule = largest.rule;
    SCOPED_TRACE(testing::Message() << name_of(rule.kernel_lhs) << " x " << name_of(kElementType<R>));
    ASSERT_NE(largest.kernel, nullptr);
    if (!seen.insert(largest.kernel).second) return;
    ++count;
    for (const int steps : {0, 1, 2, 3, 4, 9, 34}) {
      Call call = largest;
      call.steps = steps;
      call.repeats = static_cast<int>(between(random, 1, largest.repeats));
      if (steps != 2)
        call.columns =
            static_cast<int>(between(random, least_columns, steps == 1 ? least_columns : largest.columns));
      const bool known =
          ((rule.kernel_lhs == kElementType<Lhs> && (check_call<Lhs, R, S>(call, random), true)) || ...);
      ASSERT_TRUE(known);
    }
  };
  for (const MatmulEntry& entry : table_for<R>().entries) {
    if (entry.isa != isa) continue;
    for (const MatmulRule& rule : entry.rules) {
      for (int index = 0; index < rule.row_sizes * rule.column_sizes; ++index) {
        const int r = index / rule.column_sizes, c = index % rule.column_sizes;
        check_kernel({rule, entry.kernels[rule.first_kernel + index], rule.rows[r], rule.columns[c],
                      rule.columns[c], 0, fused, false, kernel_repeats(r, c) ? 3 : 1},
                     rule.least_columns[c], checked.plain);
      }
      if (const int width = rule.columns[0]; rule.fuses_copy) {
        check_kernel({rule, entry.kernels[rule.helper(kCopyRhs)], rule.rows[0], width, width, 0, fused, true},
                     width, checked.copying);
      }
      if (rule.column_rows != 0) {
        check_kernel(
            {rule, entry.kernels[rule.helper(kOneColumn)], rule.column_rows, 1, 1, 0, fused, false, 3}, 1,
            checked.for_one_column);
      }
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
    EXPECT_GT(checked.for_one_column, 0) << "and `column`";
  }
}

}  // namespace
}  // namespace tilewright::test
