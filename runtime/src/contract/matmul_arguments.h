// The arguments of matmul's two kinds of kernel. Strides count elements.
#pragma once

#include "contract/basics.h"
#include "contract/kernel.h"

namespace tilewright::detail {

/// Where a tile's operands are, or the bytes from one tile's to another's.
struct TileAddresses {
  Address lhs;
  Address rhs;
  Address start;  // may be sums
  Address sums;
  Address addend;  // 0 for none; may be sums

  friend TileAddresses operator+(const TileAddresses& a, const TileAddresses& b) {
    return {a.lhs + b.lhs, a.rhs + b.rhs, a.start + b.start, a.sums + b.sums, a.addend + b.addend};
  }
  TileAddresses& operator+=(const TileAddresses& other) { return *this = *this + other; }
};

/// A tile kernel computes sums[m, n] = start[m, n] + the sum over `steps` tiles of k of lhs[m, k] * rhs[k,
/// n], for one tile that it holds in registers. A float kernel then adds addend[m, n], if there is one. The
/// columns of start, addend and sums are adjacent. It does all that for `repeats` tiles, which must be 1
/// unless it is one of its rule's tallest or widest.
struct TileArguments {
  TileAddresses at;
  TileAddresses advance;  // from each of those tiles to the next
  Address prefetch;       // need not be mapped
  Address prefetch_advance;
  int32_t prefetch_step;  // in bytes
  int32_t repeats;
  int32_t steps;
  int32_t last_depth;  // the k in one more step, if a kernel along k has masks
  int32_t columns;     // read by masked kernels only
  int32_t lhs_row;
  int32_t lhs_step;   // between tiles of k
  int32_t lhs_inner;  // within a tile of k
  int32_t rhs_step;
  int32_t rhs_inner;  // the stride that the KernelKind leaves open
  int32_t rhs_panel;  // between panels, for a kernel that reads several
  int32_t start_row;
  int32_t sums_row;
  int32_t addend_row;
  Address copy;  // where kCopyRhs stores the rhs
  int32_t copy_step;
  int32_t is_fresh;  // 1 promises a start of zeros and no addend, which a shallow kernel then skips
  /// A kernel takes bursts only if prefetch_step is 0. It then prefetches once in each, this many bytes on.
  int32_t burst_prefetch_step;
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
