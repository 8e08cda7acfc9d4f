// Lowers each kind of kernel of contract/move_table.h. Runs count elements.
#pragma once

#include <string>

#include "halide/lowered_kernel.h"
#include "rules/move_rules.h"
#include "rules/targets.h"

namespace tilewright::gen {

/// What every such kernel is made for.
struct MoveKernel {
  std::string symbol;
  Machine machine;
  int element_bytes;     // of what it stores
  bool streams = false;  // for a copy or a transpose

  LoweredKernel copy(int run) const;
  LoweredKernel fill(int run) const;
  LoweredKernel convert(int run, ElementType from, ElementType to) const;
  LoweredKernel transpose(const TransposeRule& rule) const;
  LoweredKernel transpose(const OddRule& rule) const;
  LoweredKernel stream() const;
};

/// As a kernel's symbol has it, such as "6x16x1_to".
std::string name_of(const detail::OddTile& tile);
std::string name_of(const detail::TransposeTile& tile);

}  // namespace tilewright::gen
