// The kernels that rules for block-quantized weights need.
#pragma once

#include "kernels/matmul_kernels.h"

namespace tilewright::gen {

/// Is in the names of the kernels that know no format, and so serve all of them.
inline constexpr std::string_view kSharedByFormats = "blocks";

/// As rule_kernels, which calls this for such a rule.
std::vector<KernelRecipe> block_rule_kernels(const MatmulSchedule& schedule);

}  // namespace tilewright::gen
