// The kernels that matmul rules need. Listing them is cheap; each is lowered only when asked.
#pragma once

#include <Halide.h>

#include <functional>
#include <string>
#include <vector>

#include "scheduling/matmul_rules.h"

namespace tilewright::gen {

struct KernelRecipe {
  /// Says all that shapes the code, so recipes with one name are one kernel. Empty where none is needed.
  std::string name;
  /// The instruction set that it must be compiled for.
  Machine machine;
  std::function<Halide::Internal::LoweredFunc(const std::string& symbol)> lower;
};

/// The list that a rule's first_kernel points to: its tile kernels, and then one place for each Helper.
std::vector<KernelRecipe> rule_kernels(const MatmulSchedule& schedule);

}  // namespace tilewright::gen
