// The knobs that a rule for block-quantized weights has in place of an ordinary rule's.
#pragma once

#include <functional>

#include "tuning/spaces/matmul_changes.h"

namespace tilewright::tuning {

struct KeyEdit {
  std::string label;
  std::function<void(gen::MatmulKeys&)> apply;
};

/// Kernels of whole panels.
std::vector<KeyEdit> block_kernel_sizes(const gen::MatmulSchedule& schedule, const MatmulSubject& subject);
/// How many kernels a tile has side by side.
std::vector<KeyEdit> block_tile_widths(const gen::MatmulSchedule& schedule, const MatmulSubject& subject);
/// Whether the kernels decode the packed matrix, or read blocks of it that were expanded.
std::vector<KeyEdit> block_expansion(const gen::MatmulSchedule& schedule, const MatmulSubject& subject);
std::vector<KeyEdit> block_prefetch_lines(const gen::MatmulSchedule& schedule, const MatmulSubject& subject);

}  // namespace tilewright::tuning
