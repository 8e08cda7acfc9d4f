// The short way through a small matmul. The general checks and the walker take longer to set up than such a
// product's kernels take to finish, so this has a tile loop of its own. It shares the choice of rule, and
// cover(), with the walker, and so gives the same bits.
//
// It accepts a call only if all of this holds:
//   - The operands are single f32 or f64 matrices whose shapes agree, with n and k at least 2.
//   - No stride is negative, and no extent or stride is much above 8192.
//   - The columns of out are adjacent. The rhs is plain, or packed in panels, or transposed and small enough
//     to copy to the stack.
//   - Each sum is one chain, as contract/chains.h decides.
//   - The bytes from the first to the last element of out hold none of an input's.
//   - The rule copies nothing else, one block holds the whole product, and one thread would run it.
//
// It refuses nothing: whatever it passes over goes the long way, which names any fault.
#pragma once

#include "contract/matmul_table.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

// Whether it computed out = lhs * rhs, plus out if `accumulate`.
inline bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const AnyView& rhs,
                              const AnyView& out, bool accumulate, const Context& context) {
  if (table.direct == nullptr) return false;
  const auto path = rhs.strides[2] == 1 ? table.direct->plain : table.direct->transposed;
  return path(table, lhs, rhs, out, accumulate, context);
}

inline bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const PackedMatrix& rhs,
                              const AnyView& out, bool accumulate, const Context& context) {
  return table.direct != nullptr && table.direct->packed(table, lhs, rhs, out, accumulate, context);
}

}  // namespace tilewright::detail
