// Makes a repeating kernel of one row and several panels read its rhs in long streams.
//
// One row is bound by memory, which a CPU reads fastest in a few long streams. Neighbouring panels make short
// ones where k is small. So when the kernel repeats across the columns, it cuts them into one stretch for
// each of its panels, and each turn takes the next panel of every stretch.
#pragma once

#include "contract/matmul_arguments.h"
#include "halide/lowered_kernel.h"

namespace tilewright::gen {

// The offsets of two more fields that its tile reads: the floats from one of its panels to the next, in the
// start and in the sums. They are in no struct, and `in_streams` works them out.
inline constexpr std::size_t kStartPanel = sizeof(detail::TileArguments);
inline constexpr std::size_t kSumsPanel = kStartPanel + sizeof(std::int32_t);

/// In place of `repeating`.
LoweredKernel in_streams(const LoweredKernel& tile, int panels);

}  // namespace tilewright::gen
