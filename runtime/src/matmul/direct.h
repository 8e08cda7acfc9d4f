// The short way through a small matmul, which the general checks and the walker would take longer to set up
// than the kernels take to finish.
//
// It takes only what is plainly valid, and only where the rule asks for one block and one thread would run
// it. It refuses nothing: whatever it passes over goes the long way, and gets the same bits there.
#pragma once

#include "contract/matmul_table.h"
#include "tilewright/matmul.h"

namespace tilewright::detail {

// Whether it computed out = lhs * rhs, plus out if `accumulate`.
bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const AnyView& rhs, const AnyView& out,
                       bool accumulate, const Context& context);
bool multiply_directly(const MatmulTable& table, const AnyView& lhs, const PackedMatrix& rhs,
                       const AnyView& out, bool accumulate, const Context& context);

}  // namespace tilewright::detail
