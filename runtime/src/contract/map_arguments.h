// The arguments of a compiled program's elementwise kernels.
#pragma once

#include "contract/basics.h"
#include "contract/kernel.h"
#include "tilewright/dynamic_view.h"

namespace tilewright::detail {

inline constexpr int kMaxMapOperands = 40;
inline constexpr int kMaxMapScalars = 64;
/// How far apart, in elements, those that one element of a reduction reads may be.
inline constexpr int64_t kMaxReducedReach = kMaxKernelOffset / 2;

/// A kernel runs the last two loops of its operation. Strides count elements.
struct MapArguments {
  struct Rows {
    Address data;
    int32_t row;
    int32_t column;
  };

  int32_t rows;
  int32_t columns;
  int64_t zero = 0;         // which the compiler of the kernel does not know
  int64_t first[kMaxRank];  // the position along each loop, from the innermost out
  int64_t scalars[kMaxMapScalars];
  Rows operands[kMaxMapOperands];  // the result first
};

}  // namespace tilewright::detail
