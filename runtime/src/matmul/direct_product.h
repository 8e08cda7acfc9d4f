// A product that needs no walker, as direct.h describes it: all that is decided about it but its addresses,
// and the loop that calls its kernels.
#pragma once

#include "contract/cover.h"
#include "contract/matmul_table.h"

namespace tilewright::detail {

struct DirectProduct {
  /// In elements.
  struct Strides {
    std::uint32_t row;
    std::uint32_t column;
  };

  /// The operands that the kernels cannot use where they lie, as bits. They go through the stack.
  enum Copies : std::uint8_t { kLhs = 1, kRhs = 2, kOut = 4 };

  const MatmulRule* rule;
  const Kernel* kernels;
  const MoveTable* movers;
  std::uint32_t m, n, k;
  Strides lhs, rhs, out;
  std::uint32_t panel;  // the width of a packed rhs's tiles, or 0
  bool is_transposed;   // the lhs and the rhs have changed places
  bool adds_first;      // the old values of out start the sums
  bool adds_last;       // or they are added at the end
  bool has_chains;      // k is longer than one
  std::uint8_t copies;
};

/// What the copies of one product may take together.
inline constexpr std::uint64_t kDirectStackBytes = 48 * 1024;

/// The row of a copy is whole cache lines.
template <std::uint32_t kBytes>
constexpr std::uint32_t copied_row(std::uint32_t elements) {
  return (elements + kCacheLine / kBytes - 1) & -(kCacheLine / kBytes);
}

using CallKernel = void (*)(const void* closure, Kernel kernel, const TileArguments& arguments);

/// `arguments` has the strides, and the addresses of the first tile.
template <Address kBytes>
void cover_product(const DirectProduct& product, TileArguments& arguments, CallKernel call,
                   const void* closure);

/// Calls call(kernel, arguments) for each kernel of out = lhs * rhs, with no copies. The addresses are those
/// after any transposing.
template <Address kBytes, class Call>
[[gnu::always_inline]] inline void for_each_call(const DirectProduct& product, Address lhs, Address rhs,
                                                 Address out, const Call& call) {
  const MatmulRule& rule = *product.rule;
  const auto narrow = [](std::uint32_t number) { return static_cast<int32_t>(number); };
  TileArguments arguments;
  arguments.prefetch = lhs;
  arguments.prefetch_advance = 0;
  arguments.prefetch_step = arguments.burst_prefetch_step = 0;
  arguments.is_fresh = product.adds_first || product.adds_last ? 0 : 1;
  arguments.lhs_row = narrow(product.lhs.row);
  arguments.start_row = product.adds_first ? narrow(product.out.row) : 0;
  arguments.sums_row = arguments.addend_row = narrow(product.out.row);
  if (rule.kind == KernelKind::along_k) {
    const auto depth = static_cast<std::uint32_t>(rule.tile[kK]);
    arguments.steps = narrow(product.k / depth);
    arguments.last_depth = narrow(product.k % depth);
    arguments.lhs_step = arguments.rhs_step = narrow(depth);
    arguments.rhs_inner = narrow(product.rhs.column);
  } else {
    arguments.steps = narrow(product.k);
    arguments.lhs_step = narrow(product.lhs.column);
    arguments.rhs_step = narrow(product.rhs.row);
  }
  arguments.at = {lhs, rhs, product.adds_first ? out : address_of(zero_sums), out,
                  product.adds_last ? out : 0};
  arguments.rhs_panel = rule.panel;
  // The smallest products are one call of one kernel.
  if (product.m <= rule.rows[0] && (product.panel == 0 || product.n <= product.panel)) {
    const int r = next_height(rule, product.m);
    const int c = next_width(rule, product.n);
    if (product.m == rule.rows[r] && product.n <= rule.columns[c]) {
      arguments.columns = narrow(product.n);
      arguments.repeats = 1;
      return call(product.kernels[rule.first_kernel + r * rule.column_sizes + c], arguments);
    }
  }
  const CallKernel erased = [](const void* closure, Kernel kernel, const TileArguments& each) {
    (*static_cast<const Call*>(closure))(kernel, each);
  };
  cover_product<kBytes>(product, arguments, erased, &call);
}

/// Computes it. The addresses are the caller's own, before any transposing.
template <int kBytes>
void run_directly(const DirectProduct& product, Address lhs, Address rhs, Address out);

}  // namespace tilewright::detail
