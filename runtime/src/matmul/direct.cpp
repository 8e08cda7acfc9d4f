#include "matmul/direct.h"

#include <bit>

#include "contract/chains.h"
#include "contract/cover.h"
#include "contract/select.h"
#include "layout/move.h"
#include "threads/parallel.h"

// Each test that passes is marked as likely. Otherwise the compiler takes code behind so many for cold.
#define TILEWRIGHT_NEEDS(condition) \
  if (!(condition)) [[unlikely]]    \
  return false

namespace tilewright::detail {
namespace {

using Size = std::uint64_t;

/// Extents and strides below 2^this cannot overflow a kernel's index.
constexpr int kSmallBits = 13;

/// Gathers many tests into one word, so that they cost one branch. Each ORs in 0 if it holds.
class Tests {
 public:
  void equal(Size a, Size b) { failed_ |= a ^ b; }
  /// From `least` to less than 2^kSmallBits more. A value below `least` wraps round, and so fails too.
  void small(Size value, Size least = 0) { excess_ |= value - least; }
  void aligned(Address data, Size bytes) { failed_ |= data & (bytes - 1); }
  /// No app's address has the top bit, and 0 - 1 does.
  void not_null(Address data) { failed_ |= (data - 1) >> 63; }
  void one_matrix(const AnyView& view, ElementType type) {
    equal(view.shape[0], 1);
    equal(static_cast<unsigned>(view.type), static_cast<unsigned>(type));
    equal(static_cast<unsigned>(view.rank), 2);
  }

  bool all_hold() const { return (failed_ | excess_ >> kSmallBits) == 0; }

 private:
  Size failed_ = 0;
  Size excess_ = 0;
};

/// The most of a transposed rhs that is packed on the stack.
constexpr Size kStackBytes = 16 * 1024;

/// c = a * b, with strides in elements.
struct Product {
  Address a, b, c;
  Size m, n, k;
  Size lhs_row, lhs_step, rhs_row, out_row;
  Size panel;  // the columns that are adjacent in the rhs
};

/// The old values of c start the sums, or are added to them at the end, or neither.
template <int64_t kBytes>
[[gnu::always_inline]] inline void call_kernels(const MatmulRule& rule, const Kernel* kernels,
                                                const Product& product, bool adds_first, bool adds_last) {
  const auto [a, b, c, m, n, k, lhs_row, lhs_step, rhs_row, out_row, panel] = product;
  TileArguments arguments;
  arguments.prefetch = a;
  arguments.prefetch_step = 0;
  arguments.steps = static_cast<int32_t>(k);
  arguments.lhs_row = static_cast<int32_t>(lhs_row);
  arguments.lhs_step = static_cast<int32_t>(lhs_step);
  arguments.rhs_step = static_cast<int32_t>(rhs_row);
  arguments.start_row = adds_first ? static_cast<int32_t>(out_row) : 0;
  arguments.sums_row = arguments.addend_row = static_cast<int32_t>(out_row);
  // The smallest products are one call of one kernel.
  if (m <= rule.rows[0] && n <= panel && n <= rule.columns[0] && has_every_height(rule)) {
    int width = 0;
    while (rule.least_columns[width] > n) ++width;
    if (n <= rule.columns[width]) {
      arguments.lhs = a;
      arguments.rhs = b;
      arguments.start = adds_first ? c : address_of(kZeros);
      arguments.addend = adds_last ? c : 0;
      arguments.sums = c;
      arguments.columns = static_cast<int32_t>(n);
      kernels[rule.first_kernel + (rule.rows[0] - m) * rule.column_sizes + width](&arguments);
      return;
    }
  }
  const TileSteps steps = {.lhs_row = arguments.lhs_row * kBytes,
                           .rhs_column = kBytes,
                           .start_row = arguments.start_row * kBytes,
                           .start_column = adds_first ? kBytes : 0,
                           .sums_row = arguments.sums_row * kBytes,
                           .sums_column = kBytes,
                           .addend_row = adds_last ? arguments.sums_row * kBytes : 0,
                           .addend_column = adds_last ? kBytes : 0};
  for (Size first = 0; first < n; first += panel) {
    arguments.lhs = a;
    arguments.rhs = b + first * k * kBytes;
    arguments.sums = c + first * kBytes;
    arguments.start = adds_first ? arguments.sums : address_of(kZeros);
    arguments.addend = adds_last ? arguments.sums : 0;
    cover(rule, kernels, arguments, steps, static_cast<int64_t>(m), std::min(panel, n - first),
          [](Kernel kernel, const TileArguments& call) { kernel(&call); });
  }
}

/// `RhsForm` is one bit, and says what `Rhs` is.
template <ElementType Type, Form RhsForm, class Rhs>
[[gnu::hot]] bool multiply(const MatmulTable& table, const AnyView& lhs, const Rhs& rhs, const AnyView& out,
                           bool accumulate, const Context& context) {
  constexpr bool kIsPacked = RhsForm == kPacked;
  constexpr int64_t kBytes = size_of(Type);
  const Size m = out.shape[1];
  const Size n = out.shape[2];
  const Size k = lhs.shape[2];
  const Size lhs_row = lhs.strides[1];
  const Size out_row = out.strides[1];
  const Size lhs_step = lhs.strides[2];
  Tests tests;
  tests.one_matrix(lhs, Type);
  tests.one_matrix(out, Type);
  tests.equal(lhs.shape[1], m);
  tests.equal(out.strides[2], 1);
  Size rhs_row = 0;   // the stride along k that the kernels get
  Size rhs_size = 0;  // at least the elements from its first to its last
  if constexpr (kIsPacked) {
    const PackedLayout& layout = rhs.layout;
    TILEWRIGHT_NEEDS(layout.type == Type && layout.tile_k == 1 && layout.tile_n > 0 &&
                     layout.order[0] == 'N');
    tests.equal(layout.k, k);
    tests.equal(layout.n, n);
    rhs_row = layout.tile_n;
    rhs_size = k * (n + rhs_row - 1);
  } else {
    tests.one_matrix(rhs, Type);
    tests.equal(rhs.shape[1], k);
    tests.equal(rhs.shape[2], n);
    tests.equal((k - 1) / kLongestChain, 0);
    if constexpr (RhsForm == kTransposed) {
      tests.equal(rhs.strides[1], 1);
      tests.small(rhs.strides[2]);
      rhs_row = (n + kCacheLine / kBytes - 1) & -(kCacheLine / kBytes);
      rhs_size = (n - 1) * rhs.strides[2] + k;
      TILEWRIGHT_NEEDS(k * rhs_row <= kStackBytes / kBytes);
    } else {
      rhs_row = rhs.strides[1];
      rhs_size = (k - 1) * rhs_row + n;
    }
  }
  const Address a = address_of(lhs.data);
  Address b = address_of(rhs.data);
  const Address c = address_of(out.data);
  tests.small(m, 1);
  tests.small(n, 2);  // with one column or one k, an operand is a vector, which has other rules
  tests.small(k, 2);
  tests.small(lhs_row);
  tests.small(lhs_step);
  tests.small(rhs_row);
  tests.small(out_row, n);  // so the rows of out do not overlap
  tests.aligned(a | b | c, kBytes);
  tests.not_null(a);
  tests.not_null(b);
  tests.not_null(c);
  TILEWRIGHT_NEEDS(tests.all_hold());
  const Size out_bytes = ((m - 1) * out_row + n) * kBytes;
  const auto apart = [&](Address first, Size elements) {
    return first - c >= out_bytes && c - first >= elements * kBytes;
  };
  TILEWRIGHT_NEEDS(apart(a, (m - 1) * lhs_row + (k - 1) * lhs_step + 1) && apart(b, rhs_size));

  const MatmulEntry* entry = table.find(Type);
  TILEWRIGHT_NEEDS(entry != nullptr);

  const int64_t extent[3] = {out.shape[1], out.shape[2], lhs.shape[2]};
  const MatmulRule* rule = entry->rules.data();
  const unsigned lhs_form = form_of(extent[kM], extent[kK], lhs.strides[1], lhs.strides[2]);
  while (!matches(*rule, extent, lhs_form, RhsForm)) ++rule;
  TILEWRIGHT_NEEDS((rule->direct_forms & RhsForm) != 0 &&
                   (m * n * k < 2 * static_cast<Size>(rule->thread_grain) || thread_limit(context) == 1));
  // A block of 0 has no limit, and wraps round to the largest.
  TILEWRIGHT_NEEDS(m - 1 <= rule->block[kM] - Size{1} && n - 1 <= rule->block[kN] - Size{1} &&
                   k - 1 <= rule->block[kK] - Size{1});

  alignas(RhsForm == kTransposed ? kCacheLine : 1) std::byte packed[RhsForm == kTransposed ? kStackBytes : 1];
  if constexpr (RhsForm == kTransposed) {
    Dim dims[] = {{extent[kN], rhs.strides[2], 1}, {extent[kK], 1, static_cast<int64_t>(rhs_row)}};
    copy(*select_mover(*table.movers[std::countr_zero(Size{kBytes})], usable_isas()), rhs.data, packed, dims,
         2);
    b = address_of(packed);
  }

  const Size panel = kIsPacked ? rhs_row : n;
  const bool adds_last = accumulate && !kIsPacked && k > kMostProductsOntoOut;
  call_kernels<kBytes>(*rule, entry->kernels, {a, b, c, m, n, k, lhs_row, lhs_step, rhs_row, out_row, panel},
                       accumulate && !adds_last, adds_last);
  return true;
}

template <ElementType Type>
constexpr DirectPaths kPathsOf = {multiply<Type, kPlain>, multiply<Type, kTransposed>,
                                  multiply<Type, kPacked>};

}  // namespace

constinit const DirectPaths kDirectF32 = kPathsOf<ElementType::f32>;
constinit const DirectPaths kDirectF64 = kPathsOf<ElementType::f64>;

}  // namespace tilewright::detail
