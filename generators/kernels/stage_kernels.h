// The elementwise kernels that run before and after matmul's tile kernels.
#pragma once

#include "kernels/matmul_kernels.h"

namespace tilewright::gen {

/// Converts 16-bit floats to f32.
KernelRecipe widening_kernel(const Machine& machine, ElementType from);

/// One for each detail::Helper.
std::vector<KernelRecipe> helper_kernels(const MatmulSchedule& schedule);

/// One for each detail::Stage: the epilogues of sums that are `real`, which is f32 or f64. They can also add,
/// gate and store each of the 16-bit types in `narrow`. Their names end in `suffix`, so that a unit can have
/// its own and be linked or dropped alone.
std::vector<KernelRecipe> float_stages(const Machine& machine, ElementType real,
                                       const std::vector<ElementType>& narrow, std::string_view suffix);

/// One for each detail::Stage: the stock library's epilogues for these types.
std::vector<KernelRecipe> epilogue_kernels(const Machine& machine, const MatmulTypes& types);

}  // namespace tilewright::gen
