#pragma once

namespace tilewright::blas {

/// If TILEWRIGHT_SHAPE_LOG names a file, adds the shape of every later GEMM to it, as CSV. If
/// TILEWRIGHT_RULE_LOG names one, adds the rule that each new shape takes to that.
void start_shape_log();

}  // namespace tilewright::blas
