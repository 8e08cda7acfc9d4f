// Decides which passes a lowered tile kernel gets, and where each of them is sure to find its work.
#pragma once

#include <cstdint>
#include <optional>

#include "halide/lowered_kernel.h"
#include "rules/targets.h"
#include "scheduling/tile_schedule.h"

namespace tilewright::gen {

/// What the passes need to know of one kernel, besides its shape. Each Expr is as in TileArguments.
struct TileInputs {
  Halide::ImageParam lhs;
  Halide::ImageParam rhs;
  // These two must be fields of the kernel, and not constants.
  Halide::Expr lhs_step;
  Halide::Expr lhs_row;

  /// The number of steps, if it is compiled in. Such a kernel may neither prefetch nor copy.
  std::optional<std::int64_t> steps = {};
  /// Whether `out` is a program's own function of the sums.
  bool has_epilogue = false;

  /// For a masked shape whose k is so short that storing is much of its work: the lanes of its last vector.
  Halide::Expr last_lanes = {};

  /// For a shape that masks its depth.
  Halide::Expr last_depth = {};

  // For a shape that prefetches.
  Halide::Expr prefetch = {};
  Halide::Expr prefetch_step = {};
  Halide::Expr burst_prefetch_step = {};

  // For a shape that copies its rhs.
  Halide::Expr rhs_step = {};
  Halide::Expr copy = {};
  Halide::Expr copy_step = {};
};

/// `kernel` is `matmul`, lowered for `machine` after schedule_tile with the same shape.
void run_tile_passes(LoweredKernel& kernel, const MatmulAlgorithm& matmul, const TileShape& shape,
                     const Machine& machine, const TileInputs& inputs);

}  // namespace tilewright::gen
