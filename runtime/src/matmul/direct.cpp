#include "matmul/direct.h"

#include <utility>

#include "contract/blocking.h"
#include "contract/chains.h"
#include "contract/select.h"
#include "layout/move.h"
#include "matmul/direct_product.h"
#include "matmul/long_calls.h"
#include "matmul/recent_products.h"
#include "threads/parallel.h"

// Each test that passes is marked as likely. Otherwise the compiler takes code behind so many for cold.
#define TILEWRIGHT_NEEDS(condition) \
  if (!(condition)) [[unlikely]]    \
  return false

namespace tilewright::detail {
namespace {

using Size = std::uint64_t;
using Strides = DirectProduct::Strides;

/// Extents and strides below 2^this cannot overflow a kernel's index.
constexpr int kSmallBits = 13;

/// Gathers many tests into one word, so that they cost one branch. Each ORs in 0 if it holds.
class Tests {
 public:
  void equal(Size a, Size b) { failed_ |= a ^ b; }
  /// From `least` to less than 2^kSmallBits more. A value below `least` wraps round, and so fails too.
  std::uint32_t small(Size value, Size least = 0) {
    excess_ |= value - least;
    return static_cast<std::uint32_t>(value);
  }
  /// Returns its strides. As in operand_of, one that does not matter is 1.
  Strides matrix(const AnyView& view, ElementType type, Size rows, Size columns) {
    equal(static_cast<unsigned>(view.type), static_cast<unsigned>(type));
    equal(static_cast<unsigned>(view.rank), 2);
    equal(view.shape[0], 1);
    equal(view.shape[1], rows);
    equal(view.shape[2], columns);
    return {small(rows > 1 ? view.strides[1] : 1), small(columns > 1 ? view.strides[2] : 1)};
  }

  bool all_hold() const { return (failed_ | excess_ >> kSmallBits) == 0; }

 private:
  Size failed_ = 0;
  Size excess_ = 0;
};

/// Fills in the sizes and the strides. `Rhs` is a view or a packed matrix.
template <ElementType Type, class Rhs>
[[gnu::always_inline]] inline bool describe(const AnyView& lhs, const Rhs& rhs, const AnyView& out,
                                            DirectProduct& product) {
  Tests tests;
  const std::uint32_t m = product.m = tests.small(out.shape[1], 1);
  const std::uint32_t n = product.n = tests.small(out.shape[2], 1);
  const std::uint32_t k = product.k = tests.small(lhs.shape[2], 1);
  product.lhs = tests.matrix(lhs, Type, m, k);
  product.out = tests.matrix(out, Type, m, n);
  tests.equal(product.out.column, 1);
  if constexpr (std::is_same_v<Rhs, PackedMatrix>) {
    const PackedLayout& layout = rhs.layout;
    TILEWRIGHT_NEEDS(layout.type == Type && layout.tile_k == 1 && layout.order[0] == 'N');
    tests.equal(layout.k, k);
    tests.equal(layout.n, n);
    product.panel = tests.small(layout.tile_n, 1);
    tests.equal(product.panel & (product.panel - 1), 0);
    product.rhs = {product.panel, 1};
  } else {
    product.panel = 0;
    product.rhs = tests.matrix(rhs, Type, k, n);
  }
  // The rows of out must not overlap.
  return tests.all_hold() && (product.out.row >= n || m == 1);
}

/// As in RecentProducts::Plan. Call it before any transposing.
template <Size kBytes>
[[gnu::always_inline]] inline std::array<Size, 3> bytes_of(const DirectProduct& product) {
  const auto bytes = [](Size rows, Size columns, Strides strides) {
    return ((rows - 1) * strides.row + (columns - 1) * strides.column + 1) * kBytes;
  };
  const auto [m, n, k] = std::array{product.m, product.n, product.k};
  return {bytes(m, k, product.lhs),
          product.panel != 0 ? Size{k} * (n + product.panel - 1) * kBytes : bytes(k, n, product.rhs),
          bytes(m, n, product.out)};
}

[[gnu::always_inline]] inline bool are_apart(const std::array<Size, 3>& bytes, Address lhs, Address rhs,
                                             Address out) {
  const auto is_apart = [&](Address first, Size length) {
    return first - out >= bytes[2] && out - first >= length;
  };
  return is_apart(lhs, bytes[0]) && is_apart(rhs, bytes[1]);
}

[[gnu::always_inline]] inline void transpose(DirectProduct& product) {
  const auto turned = [](Strides strides) { return Strides{strides.column, strides.row}; };
  std::swap(product.m, product.n);
  product.lhs = turned(std::exchange(product.rhs, turned(product.lhs)));
  product.out = turned(product.out);
  product.is_transposed = !product.is_transposed;
}

/// The elements of the stack that each copy takes.
template <std::uint32_t kBytes>
std::array<std::uint32_t, 3> copy_sizes(const DirectProduct& product) {
  const auto [m, n, k] = std::array{product.m, product.n, product.k};
  const auto size = [&](int operand, std::uint32_t rows, std::uint32_t length) {
    return (product.copies & operand) != 0 ? rows * copied_row<kBytes>(length) : 0;
  };
  return {size(DirectProduct::kLhs, m, k),
          product.rule->kind == KernelKind::along_k ? size(DirectProduct::kRhs, n, k)
                                                    : size(DirectProduct::kRhs, k, n),
          size(DirectProduct::kOut, m, n)};
}

bool is_for_one_thread(const DirectProduct& product) {
  return int64_t{product.m} * product.n * product.k < 2 * product.rule->thread_grain;
}

/// Finds the rule, as Epilogue::attach and select_rule would, and what follows from it.
template <ElementType Type>
[[gnu::noinline]] bool choose(const MatmulTable& table, bool accumulate, const Context& context,
                              DirectProduct& product) {
  constexpr int kBytes = size_of(Type);
  const MatmulEntry* entry = table.find(Type);
  TILEWRIGHT_NEEDS(entry != nullptr);
  const bool is_packed = product.panel != 0;
  product.is_transposed = false;
  if (!is_packed && product.n == 1 && product.m > 1 && runs_down_columns(product.lhs.row, product.lhs.column))
    transpose(product);

  const int64_t extent[3] = {product.m, product.n, product.k};
  const unsigned lhs_form = form_of(product.m, product.k, product.lhs.row, product.lhs.column);
  const unsigned rhs_form =
      is_packed ? unsigned{kPacked} : form_of(product.k, product.n, product.rhs.row, product.rhs.column);
  const MatmulRule* rule = entry->rules.data();
  const auto aliased = [&] {
    return (is_aliased(product.lhs.row, product.lhs.column, kBytes) ? kAliasedLhs : 0) |
           (!is_packed && is_aliased(product.rhs.row, product.rhs.column, kBytes) ? kAliasedRhs : 0);
  };
  while (!matches(*rule, extent, lhs_form, rhs_form, aliased)) ++rule;
  TILEWRIGHT_NEEDS(rule->is_direct && (!is_packed || (may_take_prepacked(*rule) && !rule->transposes)));
  if (rule->transposes) transpose(product);

  const int64_t m = product.m;
  const int64_t n = product.n;
  const int64_t k = product.k;
  const bool is_along_k = rule->kind == KernelKind::along_k;
  const int64_t depth = is_along_k ? round_up(k, rule->tile[kK]) : k;
  // A block of 0 has no limit, and wraps round to the largest.
  const auto in_block = [&](int64_t size, Loop loop) {
    return size - Size{1} <= rule->block[loop] - Size{1};
  };
  TILEWRIGHT_NEEDS(in_block(m, kM) && in_block(n, kN) && in_block(depth, kK) &&
                   fits_caches(*rule, cpu_caches(), m, n, depth));
  product.rule = rule;
  TILEWRIGHT_NEEDS(is_for_one_thread(product) || thread_limit(context) == 1);

  product.kernels = entry->kernels;
  product.movers = table.movers[std::countr_zero(Size{kBytes})];
  product.adds_last = accumulate && !is_packed && k > kMostProductsOntoOut;
  product.adds_first = accumulate && !product.adds_last;
  product.has_chains = !is_packed && k > kLongestChain;
  product.copies = (is_along_k && product.lhs.column != 1 ? DirectProduct::kLhs : 0) |
                   ((is_along_k ? product.rhs.row : product.rhs.column) != 1 ? DirectProduct::kRhs : 0) |
                   (product.out.column != 1 ? DirectProduct::kOut : 0);
  TILEWRIGHT_NEEDS(is_packed || rule->rhs.pack == PackLevel::edges ||
                   (product.copies & DirectProduct::kRhs) != 0);
  if (product.copies == 0) return true;
  // The walker would cut k for a deeper copy, and must give the same bits.
  const auto has_room = [&](Loop input) {
    return depth * rule->tile[input] * kBytes <= forced_room(*rule, input);
  };
  const auto [lhs, rhs, out] = copy_sizes<kBytes>(product);
  return (lhs == 0 || has_room(kM)) && (rhs == 0 || has_room(kN)) &&
         lhs + rhs + out <= kDirectStackBytes / kBytes;
}

constexpr auto call_kernel = [](Kernel kernel, const TileArguments& arguments) { kernel(&arguments); };

/// For a product that needs copies or chains.
template <int kBytes>
[[gnu::noinline]] void run_with_stack(DirectProduct product, Address lhs, Address rhs, Address out) {
  alignas(kCacheLine) std::byte stack[kDirectStackBytes];
  const auto [lhs_size, rhs_size, out_size] = copy_sizes<kBytes>(product);
  const Mover& mover = *select_mover(*product.movers, usable_isas());
  // Points an operand at `place`, in rows of `length` adjacent elements. The strides are those of the rows
  // and within a row.
  const auto move = [&](Address& data, std::uint32_t place, std::uint32_t rows, std::uint32_t& row_stride,
                        std::uint32_t length, std::uint32_t& stride, bool copies) {
    const Address from = std::exchange(data, address_of(stack) + place * kBytes);
    if (copies)
      copy_matrix(mover, from, data, {length, stride, 1}, {rows, row_stride, copied_row<kBytes>(length)});
    row_stride = copied_row<kBytes>(length);
    stride = 1;
  };
  const auto [m, n, k] = std::array{product.m, product.n, product.k};
  const Address result = out;
  const Strides result_strides = product.out;
  if (lhs_size != 0) move(lhs, 0, m, product.lhs.row, k, product.lhs.column, true);
  if (rhs_size != 0) {
    product.rule->kind == KernelKind::along_k
        ? move(rhs, lhs_size, n, product.rhs.column, k, product.rhs.row, true)
        : move(rhs, lhs_size, k, product.rhs.row, n, product.rhs.column, true);
  }
  if (out_size != 0) {
    move(out, lhs_size + rhs_size, m, product.out.row, n, product.out.column,
         product.adds_first || product.adds_last);
  }
  const int64_t chain = product.has_chains ? longest_chain_steps(*product.rule) : INT64_MAX;
  for_each_call<kBytes>(product, lhs, rhs, out, [&](Kernel kernel, const TileArguments& arguments) {
    arguments.steps > chain ? call_in_chains(kernel, arguments, chain, 1, kBytes, kBytes)
                            : call_kernel(kernel, arguments);
  });
  if (out_size != 0)
    copy_matrix(mover, out, result, {m, product.out.row, result_strides.row}, {n, 1, result_strides.column});
}

template <int kBytes>
[[gnu::always_inline]] inline void run(const DirectProduct& product, Address lhs, Address rhs, Address out) {
  if (product.is_transposed) std::swap(lhs, rhs);
  if (product.copies != 0 || product.has_chains) return run_with_stack<kBytes>(product, lhs, rhs, out);
  for_each_call<kBytes>(product, lhs, rhs, out, call_kernel);
}

template <int kBytes, class Rhs>
[[gnu::noinline]] void remember(const RecentProducts::Key<Rhs>& key, const DirectProduct& product,
                                const std::array<Size, 3>& bytes) {
  RecentProducts::Plan plan = {bytes, {}};
  if (plan.calls.record<kBytes>(product)) recent_products.keep(key, plan);
}

/// For a product that is not a recent one. Its addresses have been checked.
template <ElementType Type, class Rhs>
[[gnu::noinline]] bool plan_and_multiply(const MatmulTable& table, const AnyView& lhs, const Rhs& rhs,
                                         const AnyView& out, bool accumulate, const Context& context) {
  constexpr int kBytes = size_of(Type);
  const Address a = address_of(lhs.data);
  const Address b = address_of(rhs.data);
  const Address c = address_of(out.data);
  DirectProduct product;
  TILEWRIGHT_NEEDS(describe<Type>(lhs, rhs, out, product));
  const std::array<Size, 3> bytes = bytes_of<kBytes>(product);
  TILEWRIGHT_NEEDS(are_apart(bytes, a, b, c) && choose<Type>(table, accumulate, context, product));
  // The number of threads is not in the key.
  const RecentProducts::Key<Rhs> key = {table, lhs, rhs, out, accumulate};
  if (product.copies == 0 && is_for_one_thread(product) && recent_products.wants(key)) [[unlikely]]
    remember<kBytes>(key, product, bytes);
  run<kBytes>(product, a, b, c);
  return true;
}

template <ElementType Type, class Rhs>
[[gnu::hot]] bool multiply(const MatmulTable& table, const AnyView& lhs, const Rhs& rhs, const AnyView& out,
                           bool accumulate, const Context& context) {
  const Address a = address_of(lhs.data);
  const Address b = address_of(rhs.data);
  const Address c = address_of(out.data);
  // No app's address has the top bit, and 0 - 1 does.
  TILEWRIGHT_NEEDS((((a | b | c) & (size_of(Type) - 1)) | ((a - 1) | (b - 1) | (c - 1)) >> 63) == 0);
  RecentProducts::Plan plan;
  if (!recent_products.find<Rhs>({table, lhs, rhs, out, accumulate}, plan)) [[unlikely]]
    return plan_and_multiply<Type>(table, lhs, rhs, out, accumulate, context);
  TILEWRIGHT_NEEDS(are_apart(plan.bytes, a, b, c));
  plan.calls.replay(a, b, c);
  return true;
}

template <ElementType Type>
bool plan(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
          bool accumulate, const Context& context, DirectProduct& product) {
  const bool is_described = rhs.packed != nullptr ? describe<Type>(lhs, *rhs.packed, out, product)
                                                  : describe<Type>(lhs, rhs.plain, out, product);
  return is_described && choose<Type>(table, accumulate, context, product);
}

template <ElementType Type>
constexpr DirectPaths kPathsOf = {multiply<Type, AnyView>, multiply<Type, PackedMatrix>};

}  // namespace

constinit const DirectPaths kDirectF32 = kPathsOf<ElementType::f32>;
constinit const DirectPaths kDirectF64 = kPathsOf<ElementType::f64>;

bool plan_directly(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                   bool accumulate, const Context& context, DirectProduct& product) {
  if (table.direct == nullptr) return false;
  return (table.rhs == ElementType::f32 ? plan<ElementType::f32> : plan<ElementType::f64>)(table, lhs, rhs,
                                                                                           out, accumulate,
                                                                                           context, product);
}

template <int kBytes>
void run_directly(const DirectProduct& product, Address lhs, Address rhs, Address out) {
  if (product.is_transposed) std::swap(lhs, rhs);
  run_with_stack<kBytes>(product, lhs, rhs, out);
}
template void run_directly<4>(const DirectProduct&, Address, Address, Address);
template void run_directly<8>(const DirectProduct&, Address, Address, Address);

}  // namespace tilewright::detail
