// Calls an elementwise kernel of a program on operands that may be beyond what a kernel can index.
#pragma once

#include "contract/map_arguments.h"

namespace tilewright::detail {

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
