// Matmuls that cannot fail, for callers that have no status to return.
#pragma once

#include "contract/matmul_table.h"
#include "tilewright/matmul_options.h"

namespace tilewright::detail {

/// out = alpha * lhs * rhs + beta * out, for matrices of floats whose sums have the type of out. Nothing is
/// checked, and some instruction set must be usable. Without memory for the rule's blocks it takes smaller
/// ones, on one thread.
void gemm(const MatmulTable& table, const AnyView& lhs, const AnyView& rhs, const AnyView& out, double alpha,
          double beta, const Context& context = {}) noexcept;

inline constexpr int64_t kStackWorkspaceBytes = 48 * 1024;

/// Walks on this thread, with blocks that are cut until their buffers fit on the stack.
void walk_on_stack(const Contraction& contraction, const Strategy& strategy);

}  // namespace tilewright::detail
