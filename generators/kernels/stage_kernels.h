// The elementwise kernels that run before and after matmul's tile kernels.
#pragma once

#include "kernels/matmul_kernels.h"

namespace tilewright::gen {

/// One for each detail::Helper.
std::vector<KernelRecipe> helper_kernels(const MatmulSchedule& schedule);

/// One for each detail::Stage: the stock library's epilogues for these types.
std::vector<KernelRecipe> epilogue_kernels(const Machine& machine, const MatmulTypes& types);

}  // namespace tilewright::gen
