#pragma once

namespace tilewright::blas {

/// If TILEWRIGHT_SHAPE_LOG names a file, adds the shape of every later GEMM to it, as CSV.
void start_shape_log();

}  // namespace tilewright::blas
