// The arguments of a program's elementwise kernels, and a call that keeps them within a kernel's reach.
#pragma once

#include "support/basics.h"
#include "support/kernel.h"
#include "tilewright/dynamic_view.h"

namespace tilewright::detail {

inline constexpr int kMaxMapOperands = 40;
inline constexpr int kMaxMapScalars = 64;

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

/// One operand, from its first element.
struct MapRows {
  Address data;
  int64_t row;
  int64_t column;
  int64_t element_bytes;
};

/// Calls the kernel once, or in parts if an offset would not fit in 32 bits. Neither extent may be 0.
void call_map_kernel(Kernel kernel, MapArguments& arguments, const MapRows* operands, int count, int64_t rows,
                     int64_t columns);

}  // namespace tilewright::detail
