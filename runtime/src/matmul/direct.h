// The short way through a small matmul. The general checks and the walker take longer to set up than such a
// product's kernels take to finish, so this has a tile loop of its own. It shares the choice of rule, cover()
// and the chains with the walker, and so gives the same bits.
//
// It accepts a call only if all of this holds:
//   - The operands are single f32 or f64 matrices whose shapes agree, and none is empty.
//   - No stride is negative, and no extent or stride is much above 8192.
//   - The columns of out are adjacent. A packed rhs is in panels whose width is a power of two.
//   - The bytes from the first to the last element of out hold none of an input's.
//   - The rule copies nothing that its kernels could read, and what they cannot read fits on the stack.
//   - One block holds the whole product, and one thread would run it.
//
// It keeps the plans of a few recent products, as recent_products.h describes.
//
// It refuses nothing: whatever it passes over goes the long way, which names any fault.
#pragma once

#include <algorithm>
#include <bit>

#include "contract/matmul_table.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

/// Whether a matmul with these options computes lhs * rhs, or adds that to out, and does no more. It compares
/// bits, which takes one branch for them all.
inline bool only_multiplies(const MatmulOptions& options) {
  const auto differs = [](double a, double b) {
    return std::bit_cast<std::uint64_t>(a) ^ std::bit_cast<std::uint64_t>(b);
  };
  const Context& context = options.context;
  return (differs(options.alpha, 1) | differs(options.min, -__builtin_inf()) |
          differs(options.max, __builtin_inf()) |
          std::min(differs(options.beta, 0), differs(options.beta, 1)) |
          static_cast<unsigned>(options.bias.rank | options.residual.rank | options.gate.rank |
                                static_cast<int>(options.activation) | context.threads >> 31) |
          (context.workspace == nullptr ? context.workspace_bytes : 0)) == 0;
}

// Whether it computed out = lhs * rhs, plus out if `accumulate`.
inline bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const AnyView& rhs,
                              const AnyView& out, bool accumulate, const Context& context) {
  return table.direct != nullptr && table.direct->plain(table, lhs, rhs, out, accumulate, context);
}

inline bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const PackedMatrix& rhs,
                              const AnyView& out, bool accumulate, const Context& context) {
  return table.direct != nullptr && table.direct->packed(table, lhs, rhs, out, accumulate, context);
}

struct DirectProduct;

/// For valid arguments whose data may be null: whether the short way takes them. If so, it fills in
/// `product`.
bool plan_directly(const MatmulTable& table, const AnyView& lhs, const AnyRhs& rhs, const AnyView& out,
                   bool accumulate, const Context& context, DirectProduct& product);

}  // namespace tilewright::detail
