// The steps of MatmulRules::resolve that differ for block-quantized weights.
#pragma once

#include "rules/matmul_rules.h"

namespace tilewright::gen {

/// Those of defaults.toml's keys that suit such a rule. Users keep their own copies of that file.
MatmulKeys defaults_for_blocks(const MatmulKeys& defaults);

/// Refuses the keys that such a rule cannot have, and settles its kind and its kernels' sizes.
void settle_block_kernels(MatmulSchedule& schedule);

/// Comes after the steps that all rules share.
void settle_block_walk(MatmulSchedule& schedule);

}  // namespace tilewright::gen
