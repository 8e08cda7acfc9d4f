// The arguments of matmul's two kinds of kernel. Strides count elements.
#pragma once

#include "contract/basics.h"
#include "contract/kernel.h"

namespace tilewright::detail {

/// A tile kernel computes sums[m, n] = start[m, n] + the sum over `steps` tiles of k of lhs[m, k] * rhs[k,
/// n], for one tile that it holds in registers. A float kernel then adds addend[m, n], if there is one. The
/// columns of start, addend and sums are adjacent.
struct TileArguments {
  Address lhs;
  Address rhs;
  Address start;  // may be sums
  Address sums;
  Address prefetch;       // need not be mapped
  int32_t prefetch_step;  // in bytes
  int32_t steps;
  int32_t columns;  // read by masked kernels only
  int32_t lhs_row;
  int32_t lhs_step;   // between tiles of k
  int32_t lhs_inner;  // within a tile of k
  int32_t rhs_step;
  int32_t rhs_inner;  // the stride that the KernelKind leaves open
  int32_t start_row;
  int32_t sums_row;
  Address copy;  // where kCopyRhs stores the rhs
  int32_t copy_step;
  int32_t addend_row;
  Address addend;  // 0 for none; may be sums
};

/// A stage is an elementwise kernel over a few rows. generators/algorithms/stages.h says what each computes
/// from these operands and numbers.
struct StageArguments {
  struct Rows {
    Address data;
    int32_t row;
    int32_t column;
  };

  Rows from;
  Rows to;  // may be any of the others
  Rows other;
  Rows addend;
  Rows row_scale;  // these two hold one value for each row
  Rows row_zero;
  int32_t rows;
  int32_t columns;
  double scale;
  double other_scale;
  double least;
  double most;
  int32_t offset;
  int32_t factor;
  int32_t lowest;  // of the quantized type
};

}  // namespace tilewright::detail
